"""ONNX models at the edges of the specification. Tenon may refuse one, but may never be wrong."""

import json
import os
from pathlib import Path

import pytest


def edge_cases():
    if not (folder := os.environ.get("TENON_CONFORMANCE")):
        return [pytest.param(None, marks=pytest.mark.skip(reason="TENON_CONFORMANCE is not set"))]
    cases = sorted(Path(folder, "onnx_edges").iterdir())
    return [pytest.param(case, id=case.name) for case in cases]


@pytest.mark.parametrize("case", edge_cases())
def test_onnx_edge(farm, case):
    result = farm.call("check", case, "--json")
    (report,) = json.loads(result.stdout)["cases"]
    if (report["status"], result.returncode) == ("unsupported", 2):
        pytest.skip("refused as unsupported")
    assert (report["status"], result.returncode) == ("passed", 0), result.stdout
