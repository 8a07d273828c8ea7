"""A mismatch says what it means."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime.quantization import quantize_dynamic

from tests.support.models.agreement import run_onnxruntime
from tests.support.models.builder import GraphBuilder
from tests.support.models.inputs import normal, tokens
from tests.support.models.seeded_bert import VOCABULARY, seeded_bert
from tests.support.models.seeded_resnet import seeded_resnet


def test_a_long_sum_that_cancels_is_rounding(check, save):
    graph = GraphBuilder()
    model = save(
        graph.model(graph.node("ReduceSum", graph.input("x", [16, 100_000]), graph.constant([1])))
    )
    half = normal(16, 50_000) + 100
    inputs = {"x": np.concatenate([half, 1e-3 - half], axis=1)}
    output = check(model, inputs)
    assert (output["passed"], output["verdict"]) == (True, "rounding")
    assert 0 < output["max_abs_error"] < 4 * output["plain_error"] + output["atol"]
    # A tolerance that the user sets is kept.
    output = check(model, inputs, "--rtol=1e-6", "--atol=0")
    assert (output["passed"], output["verdict"]) == (False, "rounding")


@pytest.mark.parametrize("flags", [[], ["--precision=tf32", "--target=cuda", "--emulate"]], ids=str)
def test_a_result_may_round_more_than_the_plain_model(check, save, flags):
    """By Winograd's method, or in TF32. Some channels are nearly dead, and err no less for it."""
    graph = GraphBuilder()
    weights = graph.weight(64, 64, 3, 3, spread=0.07), graph.weight(64, spread=2.5)
    y = graph.node("Conv", graph.input("x", [1, 64, 28, 28]), *weights, pads=[1] * 4)
    model = save(graph.model(graph.node("Relu", y)))
    assert check(model, {"x": normal(1, 64, 28, 28)}, *flags)["passed"]


def test_a_flipped_rounding_is_explained_where_the_inputs_are_tokens(check, save, tmp_path):
    model = tmp_path / "int8.onnx"
    original = save(seeded_bert(opset=17, heads=4, head_size=32))
    quantize_dynamic(original, model, op_types_to_quantize=["MatMul"])
    for seed in range(16):
        assert check(model, {}, "--dim=batch=1", "--dim=sequence=64", f"--seed={seed}")["passed"]

    inputs = tokens(1, 64, vocabulary=VOCABULARY)
    ((name, right),) = run_onnxruntime(model, inputs).items()
    for wrong in 1.05 * right, right + 0.1 * normal(*right.shape):
        assert not check(model, inputs, expected={name: wrong})["passed"]


def test_a_near_tie_in_argmax_is_a_tie(check, save):
    graph = GraphBuilder()
    total = graph.node("Add", graph.input("a", [100, 2]), graph.input("b", [100, 2]))
    model = save(graph.model(graph.node("ArgMax", total, axis=1, output="y")))
    a, b = normal(100, 2), np.zeros((100, 2), np.float32)
    a[7], b[7, 1] = 1, 1e-9
    output = check(model, {"a": a, "b": b})
    assert (output["passed"], output["verdict"], output["mismatches"]) == (True, "tie", 1)

    expected = np.argmax(a, axis=1, keepdims=True)
    expected[3] ^= 1
    assert check(model, {"a": a, "b": b}, expected={"y": expected})["verdict"] == "suspect_expected"


def test_a_wrong_expected_file_is_suspect(check, client, save):
    graph = GraphBuilder()
    model = save(graph.model(graph.node("Exp", graph.input("x", [1000]), output="y")))
    x = np.linspace(0, 1, 1000, dtype=np.float32)
    expected = np.exp(x)
    expected[10:20] += np.arange(1, 11, dtype=np.float32) / 100
    output = check(model, {"x": x}, expected={"y": expected})
    assert (output["passed"], output["verdict"]) == (False, "suspect_expected")
    # The reference shares the importer, so it cannot tell which of the two is wrong.
    assert "file is wrong" in output["explanation"]
    assert "importer" in output["explanation"]
    assert [each["index"] for each in output["worst"]] == [[19], [18], [17], [16], [15]]
    assert (sum(output["histogram"]), sum(output["histogram"][7:])) == (1000, 10)
    report = client.compile(model).check({"x": x}, expected={"y": expected})
    assert report.outputs[0].verdict == "suspect_expected"


def test_one_percent_in_any_layer_does_not_pass(check, save):
    network = seeded_resnet(bottleneck=False, width=8, image=(32, 32))
    inputs = {"image": normal(1, 3, 32, 32)}
    expected = run_onnxruntime(save(network), inputs)
    assert check(save(network), inputs, expected=expected)["passed"]
    layers = [i for i, weight in enumerate(network.graph.initializer) if len(weight.dims) >= 2]
    assert len(layers) > 8
    for layer in layers:
        changed = onnx.ModelProto.FromString(network.SerializeToString())
        weight = changed.graph.initializer[layer]
        weight.raw_data = (numpy_helper.to_array(weight) * np.float32(1.01)).tobytes()
        assert not check(save(changed), inputs, expected=expected)["passed"], weight.name
