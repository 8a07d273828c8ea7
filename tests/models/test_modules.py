"""A tenon.v1.Module, in each of the forms that the command takes."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support.models.agreement import require_agreement, run_onnxruntime, run_tenon
from tests.support.models.inputs import normal

ROOT = Path(__file__).parents[2]
MODULE = ROOT / "examples/dense_relu.txtpb"
INPUTS = {"x": normal(2, 3, seed=1), "w": normal(3, 4, seed=2), "b": normal(4, seed=3)}
EXPECTED = {"y": np.maximum(INPUTS["x"] @ INPUTS["w"] + INPUTS["b"], 0)}


def test_text(farm):
    require_agreement(run_tenon(farm, MODULE, INPUTS), EXPECTED, 1e-6)


def test_binary(farm, tmp_path):
    encode = [Path(sys.prefix, "bin/protoc"), "--encode=tenon.v1.Module", "tenon/v1/module.proto"]
    module = tmp_path / "module.pb"
    module.write_bytes(
        subprocess.check_output(encode, input=MODULE.read_bytes(), cwd=ROOT / "proto")
    )
    require_agreement(run_tenon(farm, module, INPUTS), EXPECTED, 1e-6)


def test_a_saved_artifact_runs_on_a_farm_that_never_saw_it(farm, cold_farm, tmp_path):
    farm.json("compile", MODULE, "-o", tmp_path / "module.tenon")
    require_agreement(run_tenon(cold_farm, tmp_path / "module.tenon", INPUTS), EXPECTED, 1e-6)


def test_an_onnx_model_emitted_as_a_module_computes_the_same(farm, tmp_path):
    model, module = ROOT / "examples/tiny_resnet.onnx", tmp_path / "module.txtpb"
    module.write_text(farm.call("compile", model, "--emit", "proto").stdout)
    inputs = {"image": normal(1, 3, 128, 128)}
    require_agreement(run_tenon(farm, module, inputs), run_onnxruntime(model, inputs), 1e-4)


@pytest.mark.parametrize(
    ("stage", "landmark"),
    [("graph", "matmul("), ("fused", "nn.relu("), ("llvm", "define "), ("asm", "ret")],
)
def test_emit(farm, stage, landmark):
    result = farm.call("compile", MODULE, "--emit", stage)
    assert result.returncode == 0, result.stderr
    assert landmark in result.stdout
