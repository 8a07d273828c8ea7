"""Sweeps, and suites beside a baseline. A planted slowdown is manyfold, so no test is timed."""

import csv
import io
import json
import shutil
from xml.etree import ElementTree

import onnx
import pytest

import tenon
from tests.support.farm import start_farm
from tests.support.models.builder import GraphBuilder

BRIEF = "--min-time", "1ms"


def write_case(folder, *, inner=8, batch=16, seed=0):
    graph = GraphBuilder(seed=seed)
    x = graph.node("MatMul", graph.input("x", [batch, 64]), graph.weight(64, inner, spread=0.1))
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(graph.model(graph.node("ReduceSum", x, keepdims=0)), folder / "model.onnx")
    return folder / "model.onnx"


def night(farm, suite, *flags):
    result = farm.call("bench", suite, *BRIEF, "--threads", "1", "--json", *flags)
    return result.returncode, json.loads(result.stdout)


def test_a_sweep_has_every_combination(farm, client, tmp_path):
    model = write_case(tmp_path, batch="batch")
    lists = "--threads", "1,2", "--dim", "batch=1,8", "--precision", "float32,bfloat16"
    results = farm.json("bench", model, *lists, *BRIEF)["results"]
    expected = [(t, b, p) for t in (1, 2) for b in (1, 8) for p in ("float32", "bfloat16")]
    assert [(r["threads"], r["dims"]["batch"], r["precision"]) for r in results] == expected
    assert all(each["median_ms"] > 0 and each["checked"] for each in results)
    assert len({each["artifact"] for each in results}) == 4

    report = client.bench(
        model,
        threads=[1, 2],
        dims={"batch": [1, 8]},
        precision=["float32", "bfloat16"],
        min_time=0.001,
    )
    assert [case.settings for case in report.cases] == [each["settings"] for each in results]
    assert report.passed
    compiled = client.bench(client.compile(model), dims={"batch": [2, 3]}, min_time=0.001)
    assert [case.status for case in compiled.cases] == ["passed"] * 2
    with pytest.raises(tenon.InputError, match=r"threads must be .* Client\.bench"):
        client.compile(model).bench(threads=[1, 2])


def test_a_check_sweeps_too(farm, client, tmp_path):
    model = write_case(tmp_path, batch="batch")
    targets = "llvm,llvm -mcpu=x86-64-v2 -mattr=+avx,+fma"
    cases = farm.json("check", model, "--dim", "batch=1,3", "--each-target", targets)["cases"]
    assert [(each["name"], each["target"][-4:]) for each in cases] == [
        (f"{model} (batch={size})", target) for target in ("llvm", "+fma") for size in (1, 3)
    ]
    report = client.check(model, dims={"batch": [1, 3]})
    assert [case.name for case in report.cases] == [each["name"] for each in cases[:2]]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["compile", "--dim", "batch=1,8"], "only check and bench take a list"),
        (["bench", "--threads", "1,,2"], "not a positive integer"),
        (["bench", "--dim", "batch=1,x"], '"batch=x" is not of the form'),
        (["bench", "--threads", "1,2", "--detach"], "--detach is for one job"),
        (["bench", "--threads", ",".join(map(str, range(1, 1002)))], "at most 1000 combinations"),
    ],
)
def test_bad_lists_are_refused(farm, tmp_path, flags, message):
    result = farm.call(flags[0], write_case(tmp_path), *flags[1:])
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr


def test_names_stay_text(farm, client, tmp_path):
    names = ['=HYPERLINK("x"), a', "two\nlines <b>"]
    for name in names:
        write_case(tmp_path / "suite" / name)
    text = farm.call("bench", tmp_path / "suite", *BRIEF, "--csv").stdout
    report = client.bench(tmp_path / "suite", min_time=0.001, junit=tmp_path / "junit.xml")
    report.save(tmp_path / "times.csv")
    for each in text, (tmp_path / "times.csv").read_text():
        rows = list(csv.DictReader(io.StringIO(each)))
        assert [row["name"] for row in rows] == ["'" + names[0], names[1]]
        assert all(float(row["median_ms"]) > 0 for row in rows)
    assert [
        c.get("name") for c in ElementTree.parse(tmp_path / "junit.xml").iter("testcase")
    ] == names
    assert "two\\nlines" in farm.call("bench", tmp_path / "suite", *BRIEF).stdout


def test_a_slowdown_is_confirmed_and_its_kernel_named(farm, client, tmp_path):
    suite, last, junit = tmp_path / "suite", tmp_path / "last.json", tmp_path / "junit.xml"
    write_case(suite / "same")
    write_case(suite / "slowed")
    status, first = night(farm, suite)
    assert status == 0
    last.write_text(json.dumps(first), encoding="utf-8-sig")

    write_case(suite / "slowed", inner=8192)
    write_case(suite / "added")
    status, second = night(farm, suite, "--baseline", last, "--junit", junit)
    added, same, slowed = second["cases"]
    assert (status, second["slower"], second["passed"]) == (1, 1, 2)
    assert (added["verdict"], same["verdict"], same["same_artifact"]) == (
        "new",
        "no difference",
        True,
    )
    assert (slowed["status"], slowed["paired"]) == ("slower", True)
    assert [each["verdict"] for each in slowed["comparisons"]] == ["slower"] * 2
    assert "/MatMul_0" in slowed["kernels"][0]["origin"]
    (failure,) = ElementTree.parse(junit).iter("failure")
    assert slowed["kernels"][0]["kernel"] in failure.text
    listed = {job["job"]: job for job in farm.json("jobs")["jobs"]}[slowed["job"]]
    assert (listed["median_ms"], listed["target"][:4]) == (slowed["median_ms"], "llvm")

    # Each client reads the other's baseline.
    report = client.bench(suite, threads=1, baseline=last, min_time=0.001)
    assert [case.status for case in report.cases] == ["passed", "passed", "slower"]
    assert not report
    assert report.cases[2].timing.baseline.kernels[0].symbol == slowed["kernels"][0]["kernel"]
    report.save(last)
    write_case(suite / "slowed")
    status, third = night(farm, suite, "--baseline", last)
    assert (status, third["cases"][2]["verdict"]) == (0, "faster")


def test_without_the_artifact_the_verdict_is_unpaired(farm, tmp_path):
    write_case(tmp_path / "suite/case")
    _, report = night(farm, tmp_path / "suite")
    for median_ms, expected in (1e3, 0), (1e-6, 1):
        report["cases"][0] |= {"artifact": "0" * 64, "median_ms": median_ms}
        (tmp_path / "last.json").write_text(json.dumps(report))
        result = farm.call(
            "bench", tmp_path / "suite", *BRIEF, "--baseline", tmp_path / "last.json"
        )
        assert result.returncode == expected
        assert "unpaired, since the server no longer has the baseline's artifact" in result.stdout


def test_a_baseline_outlasts_eviction(programs, tmp_path):
    flags = "--store-size", "4MiB", "--store-grace", "100ms"
    with start_farm(programs, tmp_path / "farm", server_flags=flags) as farm:
        unkept = farm.json("compile", write_case(tmp_path / "other", seed=1))["artifact"]
        write_case(tmp_path / "suite/case")
        _, report = night(farm, tmp_path / "suite")
        for seed in range(30):
            farm.call("compile", write_case(tmp_path / "other", inner=1024, seed=seed))
        blobs = tmp_path / "farm/server/blobs"
        assert not (blobs / unkept).exists()
        assert (blobs / report["cases"][0]["artifact"]).exists()


def test_wrong_outputs_and_bad_baselines_fail(farm, tmp_path):
    suite = tmp_path / "suite"
    write_case(suite / "case")
    checked = farm.json("check", suite, "--record")
    write_case(suite / "case", seed=1)
    status, report = night(farm, suite)
    assert (status, report["cases"][0]["status"]) == (1, "failed")

    shutil.rmtree(suite / "case/test_data_set_0")
    (tmp_path / "last.json").write_text(json.dumps(checked))
    result = farm.call("bench", suite, "--baseline", tmp_path / "last.json")
    assert (result.returncode, "is no report of `tenon bench" in result.stderr) == (2, True)
