"""Kernels in CUDA C++, PTX or Triton, as modules."""

import importlib
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np

from tenon._api import v1
from tenon._errors import InputError
from tenon._module import FORMAT_VERSION, Module
from tenon.te._nodes import Node, Table, refuse
from tenon.te._schedule import create_schedule
from tenon.te._tensor import Tensor

# None is a null pointer. Python's own numbers are int32 and float32.
Argument: TypeAlias = Tensor | np.generic | int | float | None
Sizes: TypeAlias = int | Sequence[int]
# For an output that the kernel also reads: 0, or the input that it starts as a copy of.
Initial: TypeAlias = Mapping[Tensor, Tensor | Literal[0]]

_TRITON_KINDS = {"bfloat": "bf", "float": "fp", "int": "i", "uint": "u"}
_TRITON_ALIGNMENT = 16


def cuda_kernel(
    source: str | Path,
    entry: str,
    arguments: Sequence[Argument],
    grid: Sizes,
    block: Sizes,
    *,
    shared_bytes: int = 0,
    outputs: Sequence[Tensor] = (),
    initial: Initial | None = None,
) -> Module:
    """Makes a module of one launch of a CUDA C++ kernel. `source` is its text, or a Path.

    The placeholders among `arguments` are the inputs. The other tensors are the outputs, and their
    formulas say what the kernel should compute. A placeholder in `outputs` is an output with none.
    """
    code = {"language": "LANGUAGE_CUDA", **_text(source, "kernel.cu"), "entry": entry}
    return _module(code | _launch(grid, block, shared_bytes), arguments, outputs, initial or {})


def ptx_kernel(
    source: str | Path,
    entry: str,
    arguments: Sequence[Argument],
    grid: Sizes,
    block: Sizes,
    *,
    shared_bytes: int = 0,
    outputs: Sequence[Tensor] = (),
    initial: Initial | None = None,
) -> Module:
    """As `cuda_kernel`, for an entry of a module of PTX."""
    code = {"language": "LANGUAGE_PTX", **_text(source, "kernel.ptx"), "entry": entry}
    return _module(code | _launch(grid, block, shared_bytes), arguments, outputs, initial or {})


def triton_kernel(
    function: Any,
    arguments: Sequence[Argument],
    grid: Sizes,
    *,
    constants: Mapping[str, object] | None = None,
    arch: str = "sm_90",
    outputs: Sequence[Tensor] = (),
    initial: Initial | None = None,
    **options: object,
) -> Module:
    """As `cuda_kernel`, for a function under `triton.jit`, which is compiled here for `arch`.

    `arguments` are for its parameters other than `constants`. The options are Triton's own, such as
    `num_warps` and `num_stages`. It needs the package triton, and no GPU.
    """
    compiled = _compile_triton(function, arguments, dict(constants or {}), arch, options)
    facts = compiled.metadata
    if facts.num_ctas != 1:
        raise refuse("a Triton kernel must have num_ctas=1")
    launch = _launch(grid, 32 * facts.num_warps, facts.shared)
    code = {"language": "LANGUAGE_PTX", "source": compiled.asm["ptx"], "entry": facts.name}
    # Triton adds a pointer for each kind of scratch memory that its version has.
    scratch = getattr(facts, "global_scratch_size", None)
    hidden: list[Argument | _Workspace] = []
    if scratch is not None:
        code["workspace_bytes"] = scratch * math.prod(launch["grid"])
        hidden.append(_Workspace() if scratch else None)
    hidden += [None] * hasattr(facts, "profile_scratch_size")
    module = _module(code | launch, [*arguments, *hidden], outputs, initial or {})
    passed = module.message.loop_globals[0].function.foreign.arguments
    for argument, dtype in zip(passed, _dtypes(arguments), strict=False):
        argument.dtype = dtype
    return module


class _Workspace:
    """Stands for the buffer after the outputs."""


def _compile_triton(
    function: Any,
    arguments: Sequence[Argument],
    constants: dict[str, object],
    arch: str,
    options: Mapping[str, object],
) -> Any:
    triton = importlib.import_module("triton")
    if not isinstance(function, triton.JITFunction):
        raise refuse("triton_kernel takes a function under triton.jit, with no autotuner around it")
    if not (capability := re.fullmatch(r"sm_(\d+)a?", arch)):
        raise refuse(f'arch must be such as "sm_90", and is {arch!r}')
    if unknown := constants.keys() - set(function.arg_names):
        raise refuse(f"{function.__name__} has no parameter {min(unknown)}")
    names = [name for name in function.arg_names if name not in constants]
    if len(names) != len(arguments):
        raise refuse(
            f"{function.__name__} needs an argument or a constant for each of {', '.join(names)}, "
            f"and is given {len(arguments)} arguments"
        )
    given = dict(zip(names, arguments, strict=True))
    types = dict(zip(names, map(_triton_type, arguments, _dtypes(arguments)), strict=True))
    signature = {name: types.get(name, "constexpr") for name in function.arg_names}
    # As in a launch by Triton itself, the compiler is told what is aligned.
    aligned = {
        (function.arg_names.index(name),): [["tt.divisibility", _TRITON_ALIGNMENT]]
        for name, value in given.items()
        if isinstance(value, Tensor)
        or (isinstance(value, int | np.integer) and value % _TRITON_ALIGNMENT == 0)
    }
    target = importlib.import_module("triton.backends.compiler").GPUTarget
    return triton.compile(
        triton.compiler.ASTSource(function, signature, constants, aligned),
        target=target("cuda", int(capability[1]), 32),
        options=dict(options),
    )


def _dtypes(arguments: Sequence[Argument]) -> list[str]:
    """Only the server works out a formula's dtype. This guesses it, and the server checks."""
    tensors = (each.dtype for each in arguments if isinstance(each, Tensor))
    guess = next((each for each in tensors if isinstance(each, str)), "float32")
    dtypes = (
        each.dtype if isinstance(each, Tensor) else _number(each).dtype.name for each in arguments
    )
    return [each if isinstance(each, str) else guess for each in dtypes]


def _triton_type(argument: Argument, dtype: str) -> str:
    kind = dtype.rstrip("0123456789")
    name = "i1" if dtype == "bool" else _TRITON_KINDS.get(kind, kind) + dtype.removeprefix(kind)
    return "*" + name if isinstance(argument, Tensor) else name


def _text(source: str | Path, name: str) -> dict[str, Any]:
    if isinstance(source, str):
        return {"source": source.removeprefix("\ufeff"), "file": name}
    try:
        return {"source": source.read_text(encoding="utf-8-sig"), "file": source.name}
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read {source} as UTF-8: {error}") from None


def _launch(grid: Sizes, block: Sizes, shared_bytes: int) -> dict[str, Any]:
    def padded(name: str, sizes: Sizes) -> list[int]:
        listed = np.atleast_1d(sizes)
        if listed.dtype.kind not in "iu" or listed.ndim > 1 or listed.size > 3 or min(listed) < 1:
            raise refuse(f"{name} must be one to three positive integers, and is {sizes!r}")
        return [*map(int, listed), 1, 1][:3]

    return {
        "grid": padded("grid", grid),
        "block": padded("block", block),
        "shared_bytes": shared_bytes,
    }


def _number(value: object) -> np.generic:
    if isinstance(value, np.bool_ | np.integer | np.floating):
        return value
    if value is None:
        return np.uint64(0)
    if isinstance(value, bool):
        return np.bool_(value)
    if isinstance(value, int):
        return np.int32(value) if -(2**31) <= value < 2**31 else np.int64(value)
    if isinstance(value, float):
        return np.float32(value)
    raise refuse(f"an argument is a tensor of tenon.te or a number, and not {type(value).__name__}")


def _module(
    code: dict[str, Any],
    arguments: Sequence[Argument | _Workspace],
    undefined: Sequence[Tensor],
    initial: Initial,
) -> Module:
    passed = list(dict.fromkeys(each for each in arguments if isinstance(each, Tensor)))
    outputs = [each for each in passed if not each.is_placeholder or each in undefined]
    if not outputs:
        raise refuse(
            "no argument is an output: pass a te.compute, or name a placeholder in outputs"
        )
    for each in (*undefined, *initial):
        if each not in outputs:
            raise refuse(f"{each} is not an output among the arguments")
    copied = [each for each in initial.values() if isinstance(each, Tensor)]
    if any(not isinstance(each, Tensor) and each != 0 for each in initial.values()):
        raise refuse("an output may start as 0 or as a copy of an input")
    inputs = [each for each in dict.fromkeys(passed + copied) if each not in outputs]
    buffers = inputs + outputs

    def encoded(argument: Argument | _Workspace) -> dict[str, object]:
        if isinstance(argument, Tensor | _Workspace):
            return {"buffer": buffers.index(argument) if argument in buffers else len(buffers)}
        number = _number(argument)
        return {"bits": int.from_bytes(number.tobytes(), "little"), "dtype": number.dtype.name}

    code["arguments"] = list(map(encoded, arguments))
    code["starts"] = [
        {"output": buffers.index(output)}
        | ({"input": buffers.index(start)} if isinstance(start, Tensor) else {})
        for output, start in initial.items()
    ]
    table = Table(scalars=[])
    defined = [each for each in outputs if not each.is_placeholder]
    body = create_schedule(defined).add_to(table) if defined else table.add(Node(sequence={}))
    function = {
        "name": re.sub(r"\W+", "_", code["entry"], flags=re.ASCII).strip("_"),
        "inputs": list(map(table.add, inputs)),
        "outputs": list(map(table.add, outputs)),
        "nodes": table.nodes,
        "body": body,
        "foreign": code,
    }
    try:
        kernels = [{"name": "main", "function": function}]
        return Module(v1.Module(format_version=FORMAT_VERSION, loop_globals=kernels))
    except (TypeError, ValueError) as error:
        raise refuse(f"an argument is of the wrong type, or out of range: {error}") from None
