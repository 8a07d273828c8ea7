"""scikit-learn's pipelines as skl2onnx writes them, which ./dev test --models trains."""

import os
from pathlib import Path

import numpy as np
import pytest

from tests.support.models.agreement import (
    REAL_MODEL_TOLERANCE,
    require_agreement,
    run_onnxruntime,
)
from tests.support.models.catalog import PIPELINES

pytestmark = pytest.mark.skipif("TENON_PIPELINES" not in os.environ, reason="needs --models")


def load(name, batch):
    path = Path(os.environ["TENON_PIPELINES"], name, "model.onnx")
    return path, {"X": np.load(path.with_name("inputs.npz"))["X"][:batch]}


def as_tensor(output):
    is_maps = isinstance(output, list)
    return np.array([list(row.values()) for row in output], np.float32) if is_maps else output


@pytest.mark.parametrize(("target", "batch"), [("llvm", 1000), ("cuda", 10)])
@pytest.mark.parametrize("name", PIPELINES)
def test_agrees_with_onnxruntime(client, name, target, batch):
    path, inputs = load(name, batch)
    model = client.compile(path, target=target, emulate=target == "cuda")
    expected = {key: as_tensor(each) for key, each in run_onnxruntime(path, inputs).items()}
    # Rounding may decide in which sweep the search for a machine's probabilities stops.
    tolerance = REAL_MODEL_TOLERANCE if name == "svm" else 1e-5
    require_agreement(dict(model.run(inputs)), expected, tolerance)


@pytest.mark.parametrize("name", ["logistic-5", "forest-regressor", "boosted", "svm"])
def test_agrees_with_the_reference(client, name):
    path, inputs = load(name, 100)
    assert client.compile(path).check(inputs)
