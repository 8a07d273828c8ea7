"""Exports PyTorch's loops, branches, lists and recurrent layers, with open extents.

    python -m tests.support.models.export_flow tests/models/flow.tar.xz

It runs in the models environment, which the tests do without. Each model has one input, x.
"""

import io
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import onnx
import torch

from tests.support.models.export_functions import strip_notes


def collatz(x: torch.Tensor) -> torch.Tensor:
    numbers = (x.abs() * 10).long() + 1
    rows = [numbers]
    while bool((numbers != 1).any()):
        odd = torch.where(numbers == 1, numbers, 3 * numbers + 1)
        numbers = torch.where(numbers % 2 == 0, numbers // 2, odd)
        rows.append(numbers)
    return torch.stack(rows)


def running_means(x: torch.Tensor) -> torch.Tensor:
    means = x[:0]
    for i in range(x.size(0)):
        means = torch.cat([means, x[: i + 1].mean(0, keepdim=True)])
    return means


def positive_rows(x: torch.Tensor) -> torch.Tensor:
    parts = [x[0, 0]]
    for row in x.unbind(0):
        if bool(row.sum() > 0):
            parts.append(row[row > 0])
    return torch.cat(parts)


def squeezed(x: torch.Tensor) -> torch.Tensor:
    return x.squeeze(1).softmax(-1).reshape(-1, 5)


def branch(x: torch.Tensor) -> Any:
    return torch.cond(x.sum() > 0, lambda y: y.sin(), lambda y: y.cos() * 2, (x,))


class _Function(torch.nn.Module):
    def __init__(self, function: Callable[[torch.Tensor], Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: torch.Tensor) -> Any:
        return self.function(x)


class _Tagger(torch.nn.Module):
    def __init__(self, kind: Callable[..., torch.nn.Module]) -> None:
        super().__init__()
        self.layers = kind(5, 6, num_layers=2, bidirectional=True, batch_first=True)

    def forward(self, x: torch.Tensor) -> Any:
        return self.layers(x)[0]


def _export(model: Any, *, dynamo: bool, axes: tuple[int, ...] = (0, 1)) -> bytes:
    names = {axis: f"axis{axis}" for axis in axes}
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.onnx")
        torch.onnx.export(
            model,
            (torch.randn(3, 4, 5),),
            path,
            input_names=["x"],
            dynamo=dynamo,
            dynamic_shapes=(names,) if dynamo else None,
            dynamic_axes=None if dynamo else {"x": names},
            verbose=False,
        )
        proto = onnx.load(path)
    strip_notes(proto.graph)
    return bytes(proto.SerializeToString())


def _exports() -> Iterator[tuple[str, bytes]]:
    torch.manual_seed(0)
    for function in (collatz, running_means, positive_rows):
        yield function.__name__, _export(torch.jit.script(function), dynamo=False)
    yield "squeezed", _export(_Function(squeezed).eval(), dynamo=False)
    yield "branch", _export(_Function(branch).eval(), dynamo=True)
    for kind in (torch.nn.LSTM, torch.nn.GRU, torch.nn.RNN):
        yield kind.__name__.lower(), _export(_Tagger(kind).eval(), dynamo=False)
    for kind in (torch.nn.LSTM, torch.nn.GRU):
        yield f"{kind.__name__.lower()}_dynamo", _export(_Tagger(kind).eval(), dynamo=True)


def main() -> None:
    with tarfile.open(sys.argv[1], "w:xz") as archive:
        for name, data in _exports():
            entry = tarfile.TarInfo(f"{name}.onnx")
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))


if __name__ == "__main__":
    main()
