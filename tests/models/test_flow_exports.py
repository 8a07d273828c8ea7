"""PyTorch's loops, branches, lists and recurrent layers, each compiled once.

tests/support/models/export_flow.py writes the archive.
"""

import tarfile
from pathlib import Path

import pytest

from tests.support.models.inputs import normal
from tests.support.models.onnx_text import require_agreement_on

with tarfile.open(Path(__file__).with_name("flow.tar.xz")) as archive:
    EXPORTS = {each.name: archive.extractfile(each).read() for each in archive}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_matches_onnxruntime(client, tmp_path, name):
    path = tmp_path / name
    path.write_bytes(EXPORTS[name])
    sizes = [(1, 1, 1), (2, 1, -1), (6, 9, 1), (6, 9, -1)]
    inputs = [{"x": sign * normal(rows, columns, 5)} for rows, columns, sign in sizes]
    require_agreement_on(client.compile(path), path, inputs)
