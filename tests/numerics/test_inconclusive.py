"""Where a check cannot tell right from wrong, it says so, and fails."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

import tenon
from tests.support.models.agreement import run_onnxruntime, save_tensors
from tests.support.models.builder import GraphBuilder
from tests.support.models.inputs import normal
from tests.support.models.quantized import write_quantized
from tests.support.models.seeded_resnet import seeded_resnet


@pytest.fixture
def all_nan(save):
    """On generated inputs, half of which are negative."""
    graph = GraphBuilder()
    x = graph.node("MatMul", graph.input("x", [32, 64]), graph.weight(64, 64, spread=1))
    return save(graph.model(graph.node("Softmax", graph.node("Log", x), output="y")))


def verdict(output):
    return output["passed"], output.get("verdict")


def test_nans_show_nothing_unless_they_are_expected(check, all_nan):
    assert verdict(check(all_nan, {})) == (False, "inconclusive")
    assert verdict(check(all_nan, {}, "--atol=1")) == (False, "inconclusive")
    on_purpose = {"y": np.full((32, 64), np.nan, np.float32)}
    assert verdict(check(all_nan, {}, expected=on_purpose)) == (True, None)


@pytest.mark.parametrize(
    ("body", "passes"),
    [
        ("log(%x)", True),
        ("strided_slice(%x, begin=[0], end=[0])", True),
        ("%x / 0f", False),
        ("nn.relu(log(%x))", False),
    ],
)
def test_some_numbers_are_enough(check, tmp_path, body, passes):
    (tmp_path / "model.rly").write_text(f"fn (%x: Tensor[(8), float32]) {{ {body} }}")
    output = check(tmp_path / "model.rly", {"x": np.linspace(-1, 0.75, 8, dtype=np.float32)})
    assert verdict(output) == (passes, None if passes else "inconclusive")


def test_every_report_has_the_verdict(farm, client, all_nan, tmp_path):
    result = farm.call("check", all_nan, "--junit", tmp_path / "junit.xml")
    assert "inconclusive: " in result.stdout
    assert "(against the float64 reference)" in result.stdout
    failure = ElementTree.parse(tmp_path / "junit.xml").find(".//failure")
    assert failure.get("message").startswith("inconclusive")

    report = client.compile(all_nan).check()
    assert (report.passed, report.compared_with) == (False, "reference")
    assert report.outputs[0].verdict == "inconclusive"


def test_nans_are_not_recorded(farm, all_nan):
    assert farm.call("check", all_nan.parent, "--record").returncode == 1
    assert not (all_nan.parent / "test_data_set_0").exists()


def test_a_benchmark_does_not_say_that_nans_agree(farm, client, all_nan):
    result = farm.call("bench", all_nan, "--min-time=10ms", "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["outputs"][0]["verdict"]) == (1, "inconclusive")
    assert "inconclusive" in report["message"]
    assert "median_ms" not in report

    model = client.compile(all_nan)
    with pytest.raises(tenon.Error, match="no time counts"):
        model.bench(min_time=0.01)
    comparison = model.bench(against=model, min_time=0.01, no_check=True).comparison
    assert (comparison.outputs_differ, comparison.outputs_inconclusive) == (False, True)


def test_no_schedule_is_accepted_on_nans(farm, client, save):
    graph = GraphBuilder()
    x = graph.node("Log", graph.input("x", [256, 256]))
    model = save(graph.model(graph.node("MatMul", x, x)))
    result = farm.call("tune", model, "--budget=5m")
    assert (result.returncode, "inconclusive" in result.stdout) == (1, True)
    # NaN that is expected passes the first check, so only the trials can refuse it.
    with pytest.raises(tenon.InputError, match="every check of a schedule would be inconclusive"):
        client.compile(model).tune(expected=[np.full((256, 256), np.nan, np.float32)], budget=300)


@pytest.mark.parametrize("size", [1, 4, 1000])
def test_a_model_that_rounds_its_signal_away_excuses_nothing(check, save, size):
    graph = GraphBuilder()
    large = graph.constant(np.float16(4000))
    x = graph.node("Add", graph.input("x", [size], np.float16), large)
    model = save(graph.model(graph.node("Sub", x, large, output="y")))
    inputs = {"x": np.linspace(0.7, -0.9, size).astype(np.float16)}
    output = check(model, inputs, expected={"y": np.zeros(size, np.float16)})
    assert verdict(output) == (False, "inconclusive")


@pytest.mark.parametrize("overflowing", [1, 100])
def test_an_overflow_is_no_rounding_and_blames_no_file(check, save, overflowing):
    graph = GraphBuilder()
    x = graph.input("x", [100, 2], np.float16)
    large = graph.node("MatMul", x, graph.constant(np.float16([[150], [150]])))
    # The product is a kernel's result, so it is rounded to float16, and 1 / inf is 0.
    root = graph.node("Sqrt", graph.node("ReduceSum", large, graph.constant([1])))
    model = save(graph.model(graph.node("Reciprocal", root, output="y")))
    values = np.repeat(np.linspace(100, 200, 100)[:, None], 2, axis=1).astype(np.float16)
    values[:overflowing] += 200
    inputs = {"x": values}
    exact = {"y": np.float16((300 * values[:, :1].astype(float)) ** -0.5)}
    assert verdict(check(model, inputs)) == (False, "inconclusive")
    assert verdict(check(model, inputs, expected=exact)) == (False, "inconclusive")


def test_a_file_with_the_models_own_overflow_is_not_suspect(check, save):
    graph = GraphBuilder()
    x = graph.input("x", [3], np.float16)
    model = save(graph.model(graph.node("Sqrt", graph.node("Mul", x, x), output="y")))
    expected = {"y": np.float16([1, 2, np.inf])}
    output = check(model, {"x": np.float16([1, 2, 300])}, expected=expected)
    assert verdict(output) == (False, "inconclusive")


def test_the_noise_of_int8_excuses_no_gain(check, save, tmp_path):
    blocks = [(1, 1)] * 4
    network = seeded_resnet(bottleneck=False, width=8, image=(32, 32), batch=8, blocks=blocks)
    inputs = {"image": normal(8, 3, 32, 32)}
    model = write_quantized(save(network), [inputs], tmp_path / "int8.onnx")
    right = run_onnxruntime(model, inputs)["logits"]
    assert check(model, inputs, expected={"logits": right})["passed"]
    output = check(model, inputs, expected={"logits": 0.85 * right})
    assert not output["passed"]
    assert output["gain"] == pytest.approx(1 / 0.85 - 1, abs=0.02)


def test_an_output_that_was_not_compared_is_named(farm, save, tmp_path):
    graph = GraphBuilder()
    x = graph.input("x", [3])
    model = save(graph.model(graph.node("Neg", x, output="a"), graph.node("Abs", x, output="b")))
    given = save_tensors(tmp_path / "x.npz", {"x": normal(3)})
    expected = save_tensors(tmp_path / "a.npz", {"a": -normal(3)})
    [case] = farm.json("check", model, "--input", given, "--expect", expected)["cases"]
    assert (case["compared_with"], case["unchecked"]) == ("expected", ["b"])
