"""Writes a workload as graph text, so that Tenon and PyTorch run one description of it."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from bench.gpu.workloads import Workload

_SAFETENSORS_NAMES = {"float32": "F32", "bfloat16": "BF16", "int64": "I64"}

# For each function of PyTorch: {0}, {1}, ... are its arguments, and {shape} is its result's.
_SPELLINGS = {
    "add": "{0} + {1}",
    "batch_norm": "nn.batch_norm({0}, {weight}, {bias}, {1}, {2}).0",
    "conv2d": "nn.conv2d({0}, {1}, strides=[{3}, {3}], padding=[{4}])",
    "embedding": "take({1}, {0}, axis=0)",
    "gelu": "{0} * (erf({0} * 0.70710678f) + 1f) * 0.5f",
    "layer_norm": "nn.layer_norm({0}, {weight}, {bias})",
    "linear": "matmul({0}, transpose({1})) + {2}",
    "matmul": "matmul({0}, {1})",
    "max_pool2d": (
        "nn.max_pool2d({0}, pool_size=[{1}, {1}], strides=[{stride}, {stride}], "
        "padding=[{padding}])"
    ),
    "mean": "mean({0}, axis={1})",
    "permute": "transpose({0}, axes=[{1}, {2}, {3}, {4}])",
    "relu": "nn.relu({0})",
    "reshape": "reshape({0}, newshape={shape})",
    "scaled_dot_product_attention": (
        "matmul(nn.softmax(matmul({0}, transpose({1}, axes=[0, 1, 3, 2])) "
        "* rsqrt({shape[3]}f) + {3}), {2})"
    ),
    "softmax": "nn.softmax({0})",
}


def _dtype(tensor: Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _save(path: Path, name: str, tensor: Tensor) -> Path:
    data = tensor.cpu().contiguous().view(torch.uint8).numpy()
    entry = {
        "dtype": _SAFETENSORS_NAMES[_dtype(tensor)],
        "shape": list(tensor.shape),
        "data_offsets": [0, data.size],
    }
    header = json.dumps({name: entry}).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + data.tobytes())
    return path


class _Recorder(torch.overrides.TorchFunctionMode):
    """A tensor that it has not seen before is a constant."""

    def __init__(self, inputs: Sequence[Tensor]) -> None:
        super().__init__()
        self.names = {tensor: f"%x{number}" for number, tensor in enumerate(inputs)}
        self.constants: list[Tensor] = []
        self.lines: list[str] = []

    def __torch_function__(
        self,
        function: Callable[..., Any],
        _: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        named = {name: self._spell(value) for name, value in (kwargs or {}).items()}
        text = _SPELLINGS[function.__name__].format(
            *map(self._spell, args), **named, shape=list(result.shape)
        )
        self.names[result] = f"%{len(self.lines)}"
        self.lines.append(f"  {self.names[result]} = {text};\n")
        return result

    def _spell(self, value: object) -> object:
        if not isinstance(value, Tensor):
            return list(value) if isinstance(value, tuple) else value
        if value not in self.names:
            self.names[value] = f"meta[relay.Constant][{len(self.constants)}]"
            self.constants.append(value)
        return self.names[value]


def write(workload: Workload, folder: Path) -> tuple[list[object], Path]:
    """Returns the arguments that give `tenon` the model and its inputs, and PyTorch's output."""
    with _Recorder(workload.inputs) as recorder:
        output = workload.function(*workload.inputs)
    parameters = ", ".join(
        f"%x{number}: Tensor[{tuple(each.shape)}, {_dtype(each)}]"
        for number, each in enumerate(workload.inputs)
    )
    (folder / "model.rly").write_text(
        f"def @main({parameters}) {{\n{''.join(recorder.lines)}  {recorder.names[output]}\n}}\n"
    )
    constants = [
        _save(folder / f"constant{number}.safetensors", "value", each).name
        for number, each in enumerate(recorder.constants)
    ]
    (folder / "meta.json").write_text(json.dumps({"relay.Constant": constants}))

    arguments: list[object] = [folder / "model.rly", "--meta", folder / "meta.json"]
    for number, each in enumerate(workload.inputs):
        arguments += ["--input", _save(folder / f"x{number}.safetensors", f"x{number}", each)]
    return arguments, _save(folder / "expected.safetensors", "output0", output)
