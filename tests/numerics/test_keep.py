"""`--keep`, which holds nodes in float32."""

import json
import shlex

import numpy as np
import onnx
import pytest

import tenon
from tests.support.models.builder import GraphBuilder
from tests.support.models.planted import overflow_sites, with_overflow

HALF = "--precision", "float16"


def convolutions(count=5):
    graph = GraphBuilder()
    x = graph.input("x", [1, 16, 8, 8])
    for _ in range(count):
        weights = graph.weight(16, 16, 3, 3, spread=0.2), graph.weight(16, spread=0.1)
        x = graph.node("Relu", graph.node("Conv", x, *weights, pads=[1] * 4))
    return graph.model(x)


def planted(*places):
    model = convolutions()
    sites = [overflow_sites(model)[place] for place in places]
    for site in sites:
        model = with_overflow(model, site)
    return model, [node.name for site in sites for node in site]


def case_of(farm, *arguments):
    return json.loads(farm.call("check", *arguments, "--json").stdout)["cases"][0]


@pytest.mark.parametrize("places", [(1,), (0, 3)])
def test_auto_keeps_the_nodes_that_overflow(farm, save, places):
    model, nodes = planted(*places)
    path = save(model)
    assert case_of(farm, path)["status"] == "passed"
    before = case_of(farm, path, *HALF, "--layers")
    assert (before["status"], before["worst_layer"]) == ("failed", nodes[0])
    assert before["worst_cause"] == "overflow"

    case = case_of(farm, path, *HALF, "--keep", "auto")
    assert (case["status"], case["keep"]["nodes"]) == ("passed", nodes)
    assert case["keep"]["ratio"] > 0
    flags = shlex.split(case["keep"]["flags"])
    assert case_of(farm, path, *HALF, *flags)["status"] == "passed"
    assert case_of(farm, path, *HALF, *flags[2:])["status"] == "failed"


def there_and_back(gain, offset, dtype=np.float32):
    """Two products, which give a positive input back, with a ReLU between them."""
    graph = GraphBuilder()
    one = np.eye(32, dtype=dtype)
    x = graph.input("x", [1, 32], dtype)
    x = graph.node(
        "Gemm", x, graph.constant(one * gain), graph.constant(np.full(32, offset, dtype))
    )
    back = graph.constant(one / gain), graph.constant(np.full(32, -offset / gain, dtype))
    return graph.model(graph.node("Neg", graph.node("Gemm", graph.node("Relu", x), *back)))


BETWEEN = ["/Gemm_0", "/Relu_1", "/Gemm_2"]


def test_auto_finds_a_loss_of_precision(farm, save):
    case = case_of(farm, save(there_and_back(1, 4001)), *HALF, "--keep", "auto")
    assert case["status"] == "passed"
    assert "/Gemm_0" in case["keep"]["nodes"]
    assert set(case["keep"]["nodes"]) <= set(BETWEEN)


def test_auto_serves_every_data_set(farm, tmp_path):
    for number, size in enumerate([1, 1000]):
        (data := tmp_path / f"test_data_set_{number}").mkdir()
        x = np.linspace(0.5, 1, 32, dtype=np.float32)[None] * size
        onnx.save_tensor(onnx.numpy_helper.from_array(x), data / "input_0.pb")
        onnx.save_tensor(onnx.numpy_helper.from_array(-x), data / "output_0.pb")
    onnx.save(there_and_back(1024, 1), tmp_path / "model.onnx")
    case = case_of(farm, tmp_path, *HALF, "--keep", "auto")
    assert (case["status"], case["keep"]["nodes"]) == ("passed", BETWEEN)


def test_auto_mends_a_model_of_float16(farm, save, tmp_path):
    np.save(tmp_path / "x.npy", np.linspace(500, 1000, 32, dtype=np.float16)[None])
    given = "--input", tmp_path / "x.npy"
    path = save(there_and_back(1024, 1, np.float16))
    case = case_of(farm, path, *given, "--keep", "auto", "--layers")
    assert (case["worst_layer"], case["worst_cause"]) == ("/Gemm_0", "overflow")
    assert case["status"] == "passed"
    assert "/Gemm_0" in case["keep"]["nodes"]
    assert set(case["keep"]["nodes"]) <= set(BETWEEN)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_layers_show_no_overflow_that_the_model_lacks(farm, save, tmp_path, dtype):
    """A processor passes this square to the product in float32."""
    graph = GraphBuilder()
    x = graph.input("x", [1, 32], dtype)
    weights = graph.constant(np.eye(32, dtype=dtype) / 1024)
    path = save(graph.model(graph.node("MatMul", graph.node("Mul", x, x), weights)))
    np.save(tmp_path / "x.npy", np.linspace(500, 1000, 32, dtype=dtype)[None])
    case = case_of(farm, path, "--input", tmp_path / "x.npy", *HALF, "--layers")
    assert (case["status"], case["worst_cause"]) == ("passed", None)


def test_auto_says_when_no_nodes_help_or_none_are_needed(farm, save, tmp_path):
    path = save(convolutions(1))
    assert case_of(farm, path, *HALF, "--keep", "auto")["keep"]["nodes"] == []
    np.save(tmp_path / "wrong.npy", np.ones((1, 16, 8, 8), np.float32))
    case = case_of(farm, path, *HALF, "--keep", "auto", "--expect", tmp_path / "wrong.npy")
    assert (case["status"], case["keep"]["nodes"]) == ("failed", [])
    assert "even with all nodes" in case["keep"]["message"]


def test_other_commands_and_python_take_auto(farm, client, save, tmp_path):
    model, nodes = planted(2)
    path = save(model)
    result = farm.call("compile", path, *HALF, "--keep", "auto", "-o", tmp_path / "kept.tenon")
    assert all(f"--keep '{node}'" in result.stderr for node in nodes)
    assert case_of(farm, tmp_path / "kept.tenon", "--against", path)["status"] == "passed"

    half = client.compile(path, precision="float16")
    assert not half.check(no_divergence=True)
    assert half.check(keep="auto").keep.nodes == tuple(nodes)
    mended = client.compile(path, precision="float16", keep="auto")
    assert mended.keep == tuple(nodes)
    assert mended.check()


def test_a_pattern_must_match(client):
    with pytest.raises(tenon.InputError, match=r'keep="conv\*" matches no operator'):
        client.compile(convolutions(1), precision="float16", keep="conv*")
    with pytest.raises(tenon.UnsupportedError, match="tf32"):
        client.compile(convolutions(1), precision="tf32", keep="*")
