"""The real models, each compiled once for every size."""

import os
from pathlib import Path

import numpy as np
import pytest

from tests.support.models.agreement import require_agreement, run_onnxruntime, tolerance_for
from tests.support.models.catalog import DATA_DECIDED, MODELS, ZOO
from tests.support.models.inputs import inputs_for

pytestmark = pytest.mark.skipif("TENON_MODELS" not in os.environ, reason="needs --models")


def folder_of(name):
    return Path(os.environ["TENON_MODELS"], name)


@pytest.mark.parametrize("name", [*MODELS, *ZOO, *DATA_DECIDED.values()])
def test_an_open_artifact_agrees_with_onnxruntime(client, name):
    path = folder_of(name) / "model.onnx"
    inputs = (
        inputs_for(MODELS[name]) if name in MODELS else dict(np.load(path.with_name("inputs.npz")))
    )
    found = client.compile(path).run(**inputs)
    require_agreement(dict(found), run_onnxruntime(path, inputs), tolerance_for(name))


def test_the_whole_of_kokoro_is_as_loud_as_in_onnxruntime(client):
    path = folder_of("kokoro") / "whole.onnx"
    inputs = dict(np.load(path.with_name("inputs.npz")))
    found, expected = (
        np.sqrt(np.mean(outputs["waveform"].reshape(-1, 600) ** 2, axis=1))
        for outputs in (client.compile(path).run(**inputs), run_onnxruntime(path, inputs))
    )
    np.testing.assert_allclose(found, expected, rtol=0, atol=0.1 * expected.max())
