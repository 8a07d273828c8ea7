"""Small networks as ONNX Runtime's optimisers and quantisers, and GenAI's builder, write them.

tests/support/models/export_tool_forms.py writes the archive, with what ONNX Runtime gives.
"""

import functools
import io
import os
import tarfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.support.models.agreement import require_agreement
from tests.support.models.genai import without_accuracy_levels

# By the first word of a form, as a share of the largest output. A value that lies between two
# steps may round either way, and each later layer passes that on. A wide form has 16 bits.
TOLERANCES = {"float": 1e-5, "wide": 1e-3, "half": 4e-3, "dynamic": 2e-2, "static": 4e-2}


@functools.cache
def files():
    with tarfile.open(Path(__file__).with_name("tool_forms.tar.xz")) as archive:
        return {each.name: archive.extractfile(each).read() for each in archive}


FORMS = [name.removesuffix(".onnx") for name in files() if name.endswith(".onnx")]
ON_A_GPU = [
    *("cnn/static-qoperator", "encoder/dynamic-fused", "lstm/dynamic", "decoder/float-4-bits"),
]


def assert_matches_onnxruntime(client, form, **options):
    # The expected values were made so too.
    proto = without_accuracy_levels(onnx.load_from_string(files()[f"{form}.onnx"]))
    model = client.compile(proto, **options)
    arrays = np.load(io.BytesIO(files()[f"{form}.npz"]))
    tolerance = TOLERANCES[form.partition("/")[2].partition("-")[0]]
    for run in sorted({name.partition("/")[0] for name in arrays}):
        found = model.run({port.name: arrays[f"{run}/{port.name}"] for port in model.inputs})
        expected = {port.name: arrays[f"{run}/{port.name}"] for port in proto.graph.output}
        require_agreement(found, expected, tolerance)


def test_the_tools_wrote_their_own_operators():
    models = (onnx.load_from_string(files()[f"{form}.onnx"]) for form in FORMS)
    assert {node.op_type for model in models for node in model.graph.node} >= {
        *("Attention", "MultiHeadAttention", "GroupQueryAttention", "QAttention"),
        *("EmbedLayerNormalization", "SkipLayerNormalization", "SimplifiedLayerNormalization"),
        *("FusedConv", "FusedGemm", "FusedMatMul", "BiasGelu", "QGemm", "QLinearAdd"),
        *("DynamicQuantizeMatMul", "DynamicQuantizeLSTM", "MatMulIntegerToFloat"),
        *("MatMulNBits", "GatherBlockQuantized"),
    }


@pytest.mark.parametrize("form", FORMS)
def test_a_form_matches_onnxruntime(client, form):
    assert_matches_onnxruntime(client, form)


@pytest.mark.parametrize("form", FORMS if "TENON_MODELS" in os.environ else ON_A_GPU)
def test_a_form_matches_onnxruntime_as_ptx(client, form):
    assert_matches_onnxruntime(client, form, target="cuda", emulate=True)
