import json

import pytest

from tests.support.models.agreement import save_tensors


@pytest.fixture
def check(farm, tmp_path):
    """Returns the report of a model's first output."""

    def run(model, inputs, *flags, expected=None):
        if inputs:
            flags += ("--input", save_tensors(tmp_path / "inputs.npz", inputs))
        if expected is not None:
            flags += ("--expect", save_tensors(tmp_path / "expected.npz", expected))
        result = farm.call("check", model, *flags, "--json")
        [case] = json.loads(result.stdout)["cases"]
        assert result.returncode == (case["status"] != "passed"), result.stderr
        return case["outputs"][0]

    return run
