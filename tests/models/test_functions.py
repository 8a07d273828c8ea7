"""PyTorch functions whose data decides their shapes, each compiled once and run at three sizes.

tests/support/models/export_functions.py writes the archive, with what PyTorch itself gives.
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

RUNS = 3


@functools.cache
def files():
    with tarfile.open(Path(__file__).with_name("functions.tar.xz")) as archive:
        return {each.name: archive.extractfile(each).read() for each in archive}


EXPORTS = [name.removesuffix(".onnx") for name in files() if name.endswith(".onnx")]
# An odd stride takes both exporters' files.
ON_A_GPU = EXPORTS if "TENON_MODELS" in os.environ else EXPORTS[::7]


def assert_matches_pytorch(client, export, **options):
    proto = onnx.load_from_string(files()[f"{export}.onnx"])
    model = client.compile(proto, **options)
    arrays = np.load(io.BytesIO(files()[f"{export.partition('/')[0]}/runs.npz"]))
    for run in range(RUNS):
        found = model.run({port.name: arrays[f"{run}/in/{port.name}"] for port in model.inputs})
        expected = {
            output.name: arrays[f"{run}/out/{index}"]
            for index, output in enumerate(proto.graph.output)
        }
        require_agreement(found, expected, 1e-5)


def test_there_are_forty_functions_by_both_exporters():
    for exporter in ("torchscript", "dynamo"):
        assert sum(name.endswith(exporter) for name in EXPORTS) >= 40


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_matches_pytorch(client, export):
    assert_matches_pytorch(client, export)


@pytest.mark.parametrize("export", ON_A_GPU)
def test_an_export_matches_pytorch_as_ptx(client, export):
    assert_matches_pytorch(client, export, target="cuda", emulate=True)
