"""Exports the functions of functions.py by both exporters, with what PyTorch gives at three sizes.

    python -m tests.support.models.export_functions tests/models/functions.tar.xz

It runs in the models environment, which the tests do without. The archive has NAME/EXPORTER.onnx
and NAME/runs.npz, whose arrays are RUN/in/INPUT and RUN/out/POSITION.
"""

import inspect
import io
import sys
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from tests.support.models.functions import AXES, FUNCTIONS, TORCHSCRIPT_ONLY, examples

# Rows and columns.
_TRACED = (23, 5)
_RUN = ((19, 11), (4, 2), (1, 6))


class _Module(torch.nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.function(*inputs)


def _inputs(function: Callable[..., Any], sizes: tuple[int, int]) -> dict[str, torch.Tensor]:
    made = examples(*sizes)
    return {name: made[name] for name in inspect.signature(function).parameters}


def strip_notes(graph: onnx.GraphProto) -> None:
    """Drops the exporter's notes, which hold stack traces with this machine's paths."""
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                strip_notes(attribute.g)


def export(function: Callable[..., Any], *, dynamo: bool) -> bytes:
    torch.manual_seed(0)
    traced = _inputs(function, _TRACED)
    axes = {name: AXES[name] for name in traced}
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.onnx")
        torch.onnx.export(
            _Module(function).eval(),
            tuple(traced.values()),
            path,
            input_names=list(traced),
            dynamo=dynamo,
            dynamic_shapes=(tuple(axes.values()),) if dynamo else None,
            dynamic_axes=None if dynamo else axes,
            verbose=False,
        )
        model = onnx.load(path)
    strip_notes(model.graph)
    return bytes(model.SerializeToString())


def runs(function: Callable[..., Any]) -> bytes:
    torch.manual_seed(1)
    arrays: dict[str, Any] = {}
    for run, sizes in enumerate(_RUN):
        inputs = _inputs(function, sizes)
        result = function(*inputs.values())
        outputs = result if isinstance(result, tuple) else (result,)
        arrays |= {f"{run}/in/{name}": value.numpy() for name, value in inputs.items()}
        arrays |= {f"{run}/out/{index}": value.numpy() for index, value in enumerate(outputs)}
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    return file.getvalue()


def main() -> None:
    with tarfile.open(sys.argv[1], "w:xz") as archive:

        def add(name: str, data: bytes) -> None:
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))

        for name, function in FUNCTIONS.items():
            add(f"{name}/runs.npz", runs(function))
            add(f"{name}/torchscript.onnx", export(function, dynamo=False))
            if name not in TORCHSCRIPT_ONLY:
                add(f"{name}/dynamo.onnx", export(function, dynamo=True))


if __name__ == "__main__":
    main()
