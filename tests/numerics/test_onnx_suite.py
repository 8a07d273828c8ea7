"""ONNX's backend tests, through `tenon check`. TENON_UPDATE_DOCS=1 rewrites their table."""

import os
import re
from pathlib import Path

import onnx
import pytest

from tests.support.models.onnx_suite import (
    DATA,
    DISPUTED,
    DRAWN_BY_NUMPY,
    check_suite,
    operator_table,
)

PAGE = Path(__file__).parents[2] / "docs/onnx.md"
TABLE = re.compile(r"(?<=<!-- generated -->\n).*(?=<!-- end -->)", re.S)


def inputs_of(name):
    files = sorted((DATA / "node" / name).glob("test_data_set_0/input_*.pb"))
    return {each.name: onnx.numpy_helper.to_array(each) for each in map(onnx.load_tensor, files)}


def is_inexact(output):
    """These expected files are exact, so a verdict excuses only float32's last places, such as
    those that are left where the terms of a Fourier transform cancel."""
    return "verdict" in output and not (
        output["passed"] and output["max_abs_error"] <= 2e-7 * output["max_abs_expected"]
    )


def wrong(cases, allowed):
    return {
        case["name"]: case.get("message", case["outputs"])
        for case in cases
        if case["status"] not in allowed or any(map(is_inexact, case["outputs"]))
    }


def assert_only_the_disputed_are_wrong(cases):
    found = wrong(cases, ("passed", "unsupported"))
    known = sorted([*DISPUTED, *DRAWN_BY_NUMPY])
    assert {name: why for name, why in found.items() if name not in known} == {}
    assert sorted(case["name"] for case in cases if case["status"] == "failed") == known


@pytest.mark.parametrize("name", DISPUTED)
def test_a_disputed_node_test_agrees_with_onnx_runtime(assert_agrees, name):
    assert_agrees(DATA / "node" / name / "model.onnx", inputs_of(name))
    assert f"`{name}`" in PAGE.read_text()


@pytest.mark.parametrize("name", DRAWN_BY_NUMPY)
def test_a_random_node_test_agrees_with_the_reference(check, name):
    assert check(DATA / "node" / name / "model.onnx", inputs_of(name))["passed"]


def test_node_tests_pass_or_are_refused(farm):
    cases = check_suite(farm, "node")
    assert_only_the_disputed_are_wrong(cases)
    assert sum(case["status"] == "passed" for case in cases) >= 1650
    table = operator_table(cases)
    if os.environ.get("TENON_UPDATE_DOCS"):
        PAGE.write_text(TABLE.sub(table, PAGE.read_text()))
    assert TABLE.findall(PAGE.read_text()) == [table]


@pytest.mark.skipif("TENON_MODELS" not in os.environ, reason="slow, so it comes with --models")
def test_node_tests_pass_as_ptx(farm):
    cases = check_suite(farm, "node", "--target=cuda", "--emulate")
    assert_only_the_disputed_are_wrong(cases)
    assert sum(case["status"] == "passed" for case in cases) >= 1650


@pytest.mark.parametrize("suite", ["pytorch-converted", "pytorch-operator"])
def test_pytorch_suites_pass(farm, suite):
    assert wrong(check_suite(farm, suite), ("passed",)) == {}
