"""Real models as other projects' tools quantised them, which ./dev test --models downloads."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.support.models.agreement import REAL_MODEL_TOLERANCE, require_agreement, run_onnxruntime
from tests.support.models.catalog import QUANTIZED_MINILM, SMOLLM2
from tests.support.models.genai import decoder_inputs, without_accuracy_levels
from tests.support.models.inputs import tokens

pytestmark = pytest.mark.skipif("TENON_MODELS" not in os.environ, reason="needs --models")


def path_of(name):
    return Path(os.environ["TENON_MODELS"], name, "model.onnx")


def test_quantized_minilm_is_as_near_its_floats_as_in_onnxruntime(client):
    """Each layer rounds to bytes anew, so two engines soon differ by as much as that rounding."""
    model = client.compile(path_of(QUANTIZED_MINILM))
    for inputs in (tokens(1, 128, vocabulary=30522), tokens(3, 17, vocabulary=30522)):
        (exact,) = run_onnxruntime(path_of("minilm-xenova"), inputs).values()
        (theirs,) = run_onnxruntime(path_of(QUANTIZED_MINILM), inputs).values()
        (ours,) = model.run(inputs).values()
        rounding = np.linalg.norm(theirs - exact)
        assert np.linalg.norm(ours - exact) < 1.2 * rounding
        assert np.linalg.norm(ours - theirs) < rounding


def test_smollm2_reads_a_prompt_and_goes_on_from_its_cache(client, save):
    path = path_of(SMOLLM2)
    in_floats = save(without_accuracy_levels(onnx.load(path)))
    model = client.compile(in_floats)
    inputs = decoder_inputs(path, batch=2, length=9, past=0, features=64)
    for total in range(10, 13):
        found = model.run(inputs)
        require_agreement(found, run_onnxruntime(in_floats, inputs), REAL_MODEL_TOLERANCE)
        inputs = {
            "input_ids": found.pop("logits")[:, -1:].argmax(-1),
            "attention_mask": np.ones((2, total), np.int64),
            **{name.replace("present", "past_key_values"): cache for name, cache in found.items()},
        }


@pytest.mark.parametrize("name", [QUANTIZED_MINILM, SMOLLM2])
def test_prepared_weights_are_about_as_large_as_the_file(farm, name):
    stored = sum(each.stat().st_size for each in path_of(name).parent.glob("model.onnx*"))
    assert farm.json("compile", path_of(name))["prepared_bytes"] < 1.25 * stored
