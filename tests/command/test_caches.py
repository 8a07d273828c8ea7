"""What a second compile costs, and that no cache changes a byte."""

from pathlib import Path

import pytest

from tests.support.farm import Client, client_variables, start_farm
from tests.support.models.agreement import require_agreement, run_onnxruntime, run_tenon
from tests.support.models.inputs import normal, tokens
from tests.support.models.retrained import write_with_other_weights
from tests.support.models.seeded_bert import VOCABULARY, seeded_bert

MODEL = Path(__file__).parents[2] / "examples/tiny_resnet.onnx"
INPUTS = {"image": normal(1, 3, 128, 128)}


def test_a_second_compile_compiles_no_kernel(cold_farm):
    first, second = (cold_farm.json("compile", MODEL) for _ in range(2))
    assert first["kernels_compiled"] == first["kernels"] > 0
    assert second["kernels_compiled"] == 0
    assert second["artifact"] == first["artifact"]


@pytest.mark.parametrize("network", ["resnet", "bert"])
def test_other_weights_compile_no_kernel(farm, assert_agrees, save, tmp_path, network):
    model, inputs, flags = MODEL, INPUTS, []
    if network == "bert":
        model = save(seeded_bert(opset=11, heads=2, head_size=8))
        inputs = tokens(1, 12, vocabulary=VOCABULARY)
        flags = ["--dim", "batch=1", "--dim", "sequence=12"]
    retrained = write_with_other_weights(model, tmp_path / "retrained.onnx")
    first, second = (farm.json("compile", path, *flags) for path in (model, retrained))
    assert second["kernels_compiled"] == 0
    assert second["artifact"] != first["artifact"]
    assert_agrees(model, inputs)
    assert_agrees(retrained, inputs)


def test_no_cache_gives_the_same_bytes(farm, cold_farm, tmp_path):
    cached, afresh, elsewhere = (tmp_path / f"{name}.tenon" for name in "abc")
    farm.json("compile", MODEL)
    farm.json("compile", MODEL, "-o", cached)
    report = farm.json("compile", MODEL, "--no-cache", "-o", afresh)
    cold_farm.json("compile", MODEL, "-o", elsewhere)
    assert report["kernels_compiled"] == report["kernels"]
    assert cached.read_bytes() == afresh.read_bytes() == elsewhere.read_bytes()


def test_another_target_compiles_its_own_kernels(cold_farm):
    cold_farm.json("compile", MODEL, "--target", "llvm -mcpu=x86-64-v3")
    report = cold_farm.json("compile", MODEL, "--target", "llvm -mtriple=aarch64-linux-gnu")
    assert report["kernels_compiled"] == report["kernels"] > 0


def test_the_cache_outlasts_the_server(programs, tmp_path):
    with start_farm(programs, tmp_path) as farm:
        assert farm.json("compile", MODEL)["kernels_compiled"] > 0
    with start_farm(programs, tmp_path) as farm:
        assert farm.json("compile", MODEL)["kernels_compiled"] == 0


def test_private_farms_share_a_cache(programs, tmp_path):
    client = Client(programs / "tenon", client_variables(TENON_HOME=str(tmp_path)))
    require_agreement(run_tenon(client, MODEL, INPUTS), run_onnxruntime(MODEL, INPUTS), 1e-4)
    assert client.json("compile", MODEL)["kernels_compiled"] == 0
