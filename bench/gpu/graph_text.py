"""Writes a model as graph text, so that Tenon and PyTorch run one description of it."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.gpu.workloads import Model

_SAFETENSORS_NAMES = {"float32": "F32", "float16": "F16", "bfloat16": "BF16", "int64": "I64"}
_LITERAL_SUFFIXES = {"float32": "f", "float16": "f16"}


@dataclass(frozen=True)
class _Value:
    """A tensor of the graph."""

    text: str
    shape: list[int]
    dtype: str

    def __str__(self) -> str:
        return self.text

    def widened(self) -> str:
        return self.text if self.dtype == "float32" else f'cast({self.text}, dtype="float32")'

    def narrow(self, text: str) -> str:
        """Spells a float32 expression in this value's dtype."""
        return text if self.dtype == "float32" else f'cast({text}, dtype="{self.dtype}")'


def _attention(q: _Value, k: _Value, v: _Value, mask: _Value | None = None) -> str:
    # The scores have the operands' dtype: a product of widened operands would leave tensor cores.
    scale = f"{q.shape[3] ** -0.5}{_LITERAL_SUFFIXES[q.dtype]}"
    scores = f"matmul({q}, transpose({k}, axes=[0, 1, 3, 2])) * {scale}"
    return (
        f"matmul(nn.softmax({scores} + {mask}), {v})"
        if mask
        else f"matmul(nn.softmax({scores}), {v})"
    )


def _gelu(x: _Value) -> str:
    return x.narrow(f"{x.widened()} * (erf({x.widened()} * 0.70710678f) + 1f) * 0.5f")


def _rms_norm(x: _Value, _: object, weight: _Value, eps: float) -> str:
    mean = f"mean({x.widened()} * {x.widened()}, axis=[-1], keepdims=True)"
    return x.narrow(f"{x.widened()} * rsqrt({mean} + {eps:.9f}f) * {weight.widened()}")


# For each function of PyTorch. Parameters have PyTorch's names where it passes them by name.
_SPELLINGS: dict[str, Callable[..., str]] = {
    "add": lambda a, b: f"{a} + {b}",
    "batch_norm": lambda x, mean, variance, weight, bias, **_: (
        f"nn.batch_norm({x}, {weight}, {bias}, {mean}, {variance}).0"
    ),
    "cat": lambda parts, axis: f"concatenate({', '.join(map(str, parts))}, axis={axis})",
    "conv2d": lambda x, weight, _bias, stride, padding, *_: (
        f"nn.conv2d({x}, {weight}, strides={stride}, padding={padding})"
    ),
    "embedding": lambda ids, table, **_: f"take({table}, {ids}, axis=0)",
    "gelu": _gelu,
    "layer_norm": lambda x, _shape, weight, bias, **_: f"nn.layer_norm({x}, {weight}, {bias})",
    "linear": lambda x, weight, bias=None: (
        f"matmul({x}, transpose({weight}))" + (f" + {bias}" if bias else "")
    ),
    "matmul": lambda a, b: f"matmul({a}, {b})",
    "max_pool2d": lambda x, size, stride, padding, **_: (
        f"nn.max_pool2d({x}, pool_size={[size] * 2}, strides={[stride] * 2}, padding=[{padding}])"
    ),
    "mean": lambda x, axes: f"mean({x}, axis={axes})",
    "mul": lambda a, b: f"{a} * {b}",
    "narrow": lambda x, axis, start, length: (
        f"strided_slice({x}, begin=[{start}], end=[{start + length}], axes=[{axis}])"
    ),
    "neg": lambda x: f"-{x}",
    "permute": lambda x, *axes: f"transpose({x}, axes={list(axes)})",
    "relu": lambda x, **_: f"nn.relu({x})",
    "reshape": lambda x, *shape: f"reshape({x}, newshape={list(shape)})",
    "rms_norm": _rms_norm,
    "scaled_dot_product_attention": _attention,
    "silu": lambda x, **_: f"{x} * sigmoid({x})",
    "softmax": lambda x, dim, **_: f"nn.softmax({x}, axis={dim})",
    "sum": lambda x, axes: f"sum({x}, axis={axes})",
}


def _dtype(tensor: Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _save(path: Path, tensors: Mapping[str, Tensor]) -> None:
    entries, end = {}, 0
    for name, each in tensors.items():
        entries[name] = {
            "dtype": _SAFETENSORS_NAMES[_dtype(each)],
            "shape": list(each.shape),
            "data_offsets": [end, end + each.nbytes],
        }
        end += each.nbytes
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)
    with path.open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        for each in tensors.values():
            file.write(each.contiguous().flatten().cpu().view(torch.uint8).numpy())


class _Recorder(torch.overrides.TorchFunctionMode):
    """Spells a float32 run in `dtype`. A tensor that it has not seen before is a constant."""

    def __init__(self, inputs: Sequence[Tensor], dtype: str) -> None:
        super().__init__()
        self.names = {tensor: f"%x{number}" for number, tensor in enumerate(inputs)}
        self.constants: list[Tensor] = []
        self.lines: list[str] = []
        self._dtype = dtype

    def __torch_function__(
        self,
        function: Callable[..., Any],
        _: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        if isinstance(result, Tensor):  # The others are shapes and ranks.
            named = {name: self._spell(value) for name, value in (kwargs or {}).items()}
            text = _SPELLINGS[function.__name__](*map(self._spell, args), **named)
            self.names[result] = f"%{len(self.lines)}"
            self.lines.append(f"  {self.names[result]} = {text};\n")
        return result

    def _spell(self, value: Any) -> object:
        if isinstance(value, tuple | list):
            return [self._spell(each) for each in value]
        if not isinstance(value, Tensor):
            return value
        if value not in self.names:
            self.names[value] = f"meta[relay.Constant][{len(self.constants)}]"
            self.constants.append(value)
        dtype = self._dtype if value.is_floating_point() else _dtype(value)
        return _Value(self.names[value], list(value.shape), dtype)


def as_tuple(outputs: Tensor | tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return outputs if isinstance(outputs, tuple) else (outputs,)


def write(model: Model, dtype: str, folder: Path) -> tuple[Tensor, ...]:
    """Runs a float32 model, writes it in `dtype`, and returns its float32 outputs.

    The files are model.rly, meta.json with its constants, inputs.safetensors and
    expected.safetensors. Constants are NumPy's files, which cannot hold bfloat16.
    """

    def narrow(tensor: Tensor) -> Tensor:
        return tensor.to(getattr(torch, dtype)) if tensor.is_floating_point() else tensor

    module, inputs = model
    with _Recorder(inputs, dtype) as recorder:
        outputs = as_tuple(module(*inputs))
    given = {f"x{number}": narrow(each) for number, each in enumerate(inputs)}
    parameters = ", ".join(
        f"%{name}: Tensor[({', '.join(map(str, each.shape))}), {_dtype(each)}]"
        for name, each in given.items()
    )
    results = ", ".join(recorder.names[each] for each in outputs)
    (folder / "model.rly").write_text(
        f"def @main({parameters}) {{\n{''.join(recorder.lines)}  ({results})\n}}\n"
    )
    files = [f"constant{number}.npy" for number in range(len(recorder.constants))]
    for file, constant in zip(files, recorder.constants, strict=True):
        np.save(folder / file, narrow(constant).detach().cpu().numpy())
    (folder / "meta.json").write_text(json.dumps({"relay.Constant": files}))
    _save(folder / "inputs.safetensors", given)
    expected = {f"output{number}": narrow(each) for number, each in enumerate(outputs)}
    _save(folder / "expected.safetensors", expected)
    return outputs
