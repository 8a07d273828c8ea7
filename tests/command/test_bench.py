"""`tenon bench`. No test here depends on how long something takes."""

import json

import numpy as np
import pytest

import tenon
from tests.support.models.agreement import run_onnxruntime, save_tensors
from tests.support.models.builder import GraphBuilder
from tests.support.models.inputs import normal

QUICKLY = ["--min-time", "20ms", "--threads", 1]


def products(count, *, seed=0):
    graph = GraphBuilder(seed=seed)
    x = graph.input("x", [48, 64])
    for _ in range(count):
        x = graph.node("MatMul", x, graph.weight(64, 64, spread=0.2))
    return graph.model(graph.node("Relu", x, output="y"))


def test_a_report_has_its_circumstances(farm, save):
    report = farm.json("bench", save(products(1)), *QUICKLY, "--cold")
    assert (report["checked"], report["cold_caches"]) == (True, True)
    assert all(report["environment"][key] for key in ("host", "system", "processor", "build"))
    assert not farm.json("bench", save(products(1)), *QUICKLY, "--no-check")["checked"]


def test_a_profile_counts_the_work(farm, save):
    first, _ = farm.json("bench", save(products(2)), *QUICKLY, "--profile")["profile"]
    assert first["flops"] == 2 * 48 * 64 * 64
    assert first["bytes"] == 4 * (2 * 48 * 64 + 64 * 64)
    assert first["flops_per_second"] == pytest.approx(first["flops"] / first["median_ms"] * 1e3)


def test_a_trace_has_each_launch_in_order(farm, save, tmp_path):
    report = farm.json("bench", save(products(3)), *QUICKLY, "--trace", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert ["relu" in span["name"] for span in spans] == [False, False, True]
    assert [span["ts"] for span in spans] == sorted(span["ts"] for span in spans)
    assert not report.get("profile")


def test_wrong_outputs_get_no_time(farm, save, tmp_path):
    model, inputs = save(products(1)), {"x": normal(48, 64)}
    expected = run_onnxruntime(model, inputs)
    job = ["bench", model, *QUICKLY, "--input", save_tensors(tmp_path / "in.npz", inputs)]
    assert farm.json(*job, "--expect", save_tensors(tmp_path / "right.npz", expected))["checked"]

    expected["y"][3, 5] += 1
    result = farm.call(*job, "--expect", save_tensors(tmp_path / "wrong.npz", expected), "--json")
    assert result.returncode == 1
    assert "median_ms" not in json.loads(result.stdout)


@pytest.mark.parametrize(("seed", "outputs_differ"), [(0, False), (1, True)])
def test_a_comparison_agrees_with_its_own_interval(farm, save, tmp_path, seed, outputs_differ):
    farm.json("compile", save(products(2, seed=seed)), "-o", tmp_path / "old.tenon")
    job = ["bench", save(products(2)), "--against", tmp_path / "old.tenon", *QUICKLY, "--json"]
    result = farm.call(*job)
    report = json.loads(result.stdout)
    low, high = report["ratio_ci95"]
    assert low <= report["ratio"] <= high
    assert report["outputs_differ"] == outputs_differ
    assert result.returncode == (report["verdict"] == "slower")
    assert {"faster": high < 1, "slower": low > 1, "no difference": True}[report["verdict"]]


def test_a_given_input_must_fit_both_models(farm, save, tmp_path):
    graph = GraphBuilder()
    other = save(graph.model(graph.node("Relu", graph.input("x", [3]))), "other.onnx")
    inputs = save_tensors(tmp_path / "x.npz", {"x": normal(48, 64)})
    result = farm.call("bench", save(products(1)), "--against", other, "--input", inputs)
    assert result.returncode == 2
    assert "[48, 64]" in result.stderr


def test_the_python_client_compares(client, save):
    first, second = (client.compile(save(products(count))) for count in (1, 2))
    timing = first.bench(against=second, min_time=0.02, threads=1)
    assert timing.checked
    assert timing.comparison.outputs_differ
    with pytest.raises(tenon.Error, match="wrong"):
        first.bench(expected={"y": np.ones((48, 64), np.float32)})


def test_a_profile_has_a_row_for_each_kernel(farm, client, save):
    model = save(products(6))
    printed = farm.call("bench", model, *QUICKLY, "--profile").stdout
    for table in (printed, str(client.compile(model).bench(min_time=0.02, profile=True))):
        rows = [line for line in table.splitlines() if " matmul_" in line]
        assert sorted(row.partition(" matmul_")[0].split()[-1] for row in rows) == ["1", "5"]
        assert sum(row.endswith("; and 3 more") for row in rows) == 1
