"""`tenon check` over a folder of cases, night after night."""

import json
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.support.models.builder import GraphBuilder

X = np.array([-1, 2, 3], np.float32)


class Suite:
    def __init__(self, farm, folder):
        self.farm, self.folder = farm, folder

    def add(self, name, ops=("Neg",), expected=-X, shape=(3,), **settings):
        graph = GraphBuilder()
        value = graph.input("x", shape)
        for op in ops:
            value = graph.node(op, value)
        case = self.folder / name
        case.mkdir(parents=True, exist_ok=True)
        onnx.save(graph.model(value), case / "model.onnx")
        if expected is not None:
            (case / "test_data_set_0").mkdir(exist_ok=True)
            for file, array in (("input_0.pb", X), ("output_0.pb", np.float32(expected))):
                onnx.save_tensor(numpy_helper.from_array(array), case / "test_data_set_0" / file)
        if settings:
            (case / "tenon.json").write_text(json.dumps(settings))
        return case

    def check(self, *flags):
        result = self.farm.call("check", self.folder, *flags, "--json")
        return result.returncode, json.loads(result.stdout)


@pytest.fixture
def suite(farm, tmp_path):
    return Suite(farm, tmp_path / "suite")


def test_a_baseline_fails_only_on_what_is_new(suite, tmp_path):
    suite.add("good")
    suite.add("old", expected=X)
    suite.add("mended", expected=X)
    suite.add("lacking", ops=["TfIdfVectorizer"])
    status, first = suite.check()
    assert (status, first["passed"], first["failed"], first["unsupported"]) == (1, 1, 2, 1)
    (tmp_path / "last.json").write_text(json.dumps(first))
    baseline = ("--baseline", tmp_path / "last.json")

    suite.add("mended")
    status, second = suite.check(*baseline)
    assert (status, second["new"], second["fixed"], second["unchanged"]) == (0, 0, 1, 2)

    for name in ("good", "added", "added too"):
        suite.add(name, expected=2 * X)
    status, third = suite.check(*baseline)
    assert (status, third["causes"][0]["cases"]) == (1, ["added", "added too", "good"])
    assert (
        "3 new, with 1 cause; 1 fixed" in suite.farm.call("check", suite.folder, *baseline).stdout
    )


def test_unsupported_operators_are_ranked_by_the_models_that_they_block(suite):
    suite.add("a", ops=["TfIdfVectorizer", "StringNormalizer"])
    suite.add("b", ops=["StringNormalizer", "StringNormalizer"])
    status, report = suite.check("--each-target", "llvm", "--each-target", "llvm -mcpu=x86-64")
    assert (status, report["unsupported"]) == (2, 4)
    assert [(cause["cause"], cause["cases"]) for cause in report["causes"]] == [
        ("the operator StringNormalizer", ["a", "b"]),
        ("the operator TfIdfVectorizer", ["a"]),
    ]


def test_settings_are_for_all_targets_or_for_one(suite):
    suite.add("loose", expected=-1.05 * X, rtol=0.1, targets={"cuda": {"rtol": 0.01}})
    suite.add("known", expected=X, targets={"llvm": {"known_failure": "its file is stale"}})
    suite.add("open", expected=None, shape=["n"], dims={"n": 5}, timeout="5m")
    status, report = suite.check("--each-target", "llvm", "--each-target", "cuda", "--emulate")
    found = {(c["name"], c["target"]): (c["status"], "known_failure" in c) for c in report["cases"]}
    assert found == {
        ("known", "llvm"): ("failed", True),
        ("known", "cuda"): ("failed", False),
        ("loose", "llvm"): ("passed", False),
        ("loose", "cuda"): ("failed", False),
        ("open", "llvm"): ("passed", False),
        ("open", "cuda"): ("passed", False),
    }
    assert (status, suite.check()[0], suite.check("--rtol", "0.001")[0]) == (1, 0, 1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"rtoll": 1}', "rtoll: there is no such setting"),
        ('{"rtol": -1}', "rtol: "),
        ('{"dims": 3}', "dims: it must be an object"),
        ("[]", "array"),
        ("{", "line 1, column 2"),
    ],
)
def test_bad_settings_cost_one_case(suite, text, cause):
    (suite.add("bad") / "tenon.json").write_text(text)
    (suite.add("good") / "tenon.json").write_bytes(b'\xef\xbb\xbf{\r\n\t"rtol": 1e-3}')
    status, report = suite.check()
    assert (status, report["passed"], report["error"]) == (2, 1, 1)
    assert "bad/tenon.json: " in report["cases"][0]["message"]
    assert cause in report["cases"][0]["message"]


def test_recording_writes_inputs_and_the_references_outputs(suite):
    fresh, stale = suite.add("fresh", ["Exp"], expected=None), suite.add("stale", ["Exp"])
    assert suite.check("--record")[0] == suite.check()[0] == 0

    def read(case, name):
        return numpy_helper.to_array(onnx.load_tensor(case / f"test_data_set_0/{name}_0.pb"))

    np.testing.assert_array_equal(read(stale, "input"), X)
    for case in (fresh, stale):
        exact = np.exp(read(case, "input").astype(np.float64)).astype(np.float32)
        np.testing.assert_array_equal(read(case, "output"), exact, strict=True)


def test_junit_keeps_any_name_as_text(suite, tmp_path):
    suite.add('a"<b>&größe', expected=X)
    suite.add("control\x01", ops=["TfIdfVectorizer"])
    suite.add("known", expected=X, known_failure="<soon>")
    suite.add("plain")
    suite.check("--junit", tmp_path / "junit.xml")
    [results] = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert [results.get(key) for key in ("tests", "failures", "errors", "skipped")] == list("4111")
    assert {case.get("name"): [each.tag for each in case] for case in results} == {
        'a"<b>&größe': ["failure"],
        "control?": ["error"],
        "known": ["skipped"],
        "plain": [],
    }


@pytest.mark.parametrize(
    ("removed", "named"),
    [
        ("output_1", "output_1"),
        ("output_0", "output_0"),
        ("output_*", "output_0"),
        ("in*", "input_0"),
    ],
)
def test_a_data_set_that_lacks_a_file_is_an_input_error(suite, removed, named):
    case, graph = suite.add("two"), GraphBuilder()
    x = graph.input("x", [3])
    onnx.save(graph.model(graph.node("Neg", x), graph.node("Neg", x)), case / "model.onnx")
    assert suite.check("--record")[0] == suite.check()[0] == 0
    for file in (case / "test_data_set_0").glob(f"{removed}.pb"):
        file.unlink()
    status, report = suite.check()
    assert (status, report["cases"][0]["status"]) == (2, "error")
    assert f"{named}.pb is missing" in report["cases"][0]["message"]


def test_an_output_that_is_listed_twice_has_two_files(suite):
    case, graph = suite.add("twice"), GraphBuilder()
    y = graph.node("Neg", graph.input("x", [3]), output="y")
    onnx.save(graph.model(y, y), case / "model.onnx")
    assert suite.check("--record")[0] == suite.check()[0] == 0
    for name, second, status in [("y", -X, 0), ("", -X, 0), ("y", X, 2), ("", X, 2)]:
        for number, array in enumerate([-X, second]):
            file = case / f"test_data_set_0/output_{number}.pb"
            onnx.save_tensor(numpy_helper.from_array(array, name), file)
        assert suite.check()[0] == status


def test_a_case_says_what_it_was_compared_with(suite):
    suite.add("bare", expected=None)
    suite.add("recorded")
    status, report = suite.check()
    assert (status, [case["compared_with"] for case in report["cases"]]) == (
        0,
        ["reference", "expected"],
    )


def test_nothing_excuses_a_fault_of_the_farm(suite, tmp_path):
    suite.add("known", expected=X, known_failure="its file is stale")
    status, report = suite.check("--runner=absent", "--junit", tmp_path / "junit.xml")
    assert (status, report["known"]) == (3, 0)
    assert ElementTree.parse(tmp_path / "junit.xml").find(".//testcase/error") is not None

    (suite.folder / "known/tenon.json").unlink()
    (tmp_path / "last.json").write_text(json.dumps(report))
    status, report = suite.check("--runner=absent", "--baseline", tmp_path / "last.json")
    assert (status, report["unchanged"]) == (3, 0)


def test_python_gives_a_suite_the_commands_verdicts(suite, client, tmp_path):
    suite.add("good")
    suite.add("deep/<wrong> & \x01", expected=X)
    suite.add("lacking", ops=["TfIdfVectorizer"])
    suite.add("loose", expected=-1.05 * X, rtol=0.1, targets={"cuda": {"rtol": 0.01}})
    suite.add("known", expected=X, targets={"llvm": {"known_failure": "its file is stale"}})
    suite.add("open", expected=None, shape=["n"], dims={"n": 5}, timeout="1h30m")
    (suite.add("partial") / "test_data_set_0/output_0.pb").unlink()
    (suite.add("corrupt") / "test_data_set_0/input_0.pb").write_bytes(b"\xff\xff")
    (suite.add("misspelt") / "tenon.json").write_text('{"rtoll": 1}')
    (suite.add("typed") / "tenon.json").write_bytes(
        b'\xef\xbb\xbf{ // Why.\r\n\t"rtol": "1e-3", /* "x" */ "timeout": 90}'
    )
    targets = ["llvm", "cuda"]
    flags = [f"--each-target={target}" for target in targets] + ["--emulate"]
    _, command = suite.check(*flags, "--junit", tmp_path / "command.xml")
    report = client.check(
        suite.folder, each_target=targets, emulate=True, junit=tmp_path / "py.xml"
    )
    assert not report
    assert [(c.name, c.target, c.status) for c in report.cases] == [
        (c["name"], c["target"], c["status"]) for c in command["cases"]
    ]

    def outline(name):
        root = ElementTree.parse(tmp_path / name).getroot()
        cases = [(c.get("name"), [each.tag for each in c]) for c in root.iter("testcase")]
        return [each.attrib for each in root], cases

    assert outline("py.xml") == outline("command.xml")

    # Each takes the other's report as its baseline.
    report.save(tmp_path / "py.json")
    assert suite.check(*flags, "--baseline", tmp_path / "py.json")[0] == 0
    (tmp_path / "command.json").write_text(json.dumps(command))
    assert client.check(suite.folder, baseline=tmp_path / "command.json")
    suite.add("good", expected=X)
    again = client.check(suite.folder, baseline=report)
    assert [case.name for case in again.cases if case.change == "new"] == ["good"]
    assert not again


def test_nothing_excuses_a_fault_of_the_farm_in_python(suite, client):
    suite.add("known", known_failure="it is slow")
    first = client.check(suite.folder, runner="absent", timeout=0.2)
    assert not first
    assert not client.check(suite.folder, runner="absent", timeout=0.2, baseline=first)


def test_python_and_the_command_name_an_artifacts_target_alike(suite, client, tmp_path):
    artifact = tmp_path / "model.tenon"
    client.compile(suite.add("good") / "model.onnx").save(artifact)
    [case] = json.loads(suite.farm.call("check", artifact, "--json").stdout)["cases"]
    assert [each.target for each in client.check(artifact).cases] == [case["target"]]
