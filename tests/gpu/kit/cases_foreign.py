"""The kit's cases of users' own kernels, in CUDA C++ and in Triton."""

import importlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import tenon
from tenon import Module, te
from tests.gpu.kit.case import Case

_cuda = partial(tenon.cuda_kernel, Path(__file__).with_name("case_kernels.cu"))


def _triton(name: str, *arguments: Any, **options: Any) -> Module:
    kernels = importlib.import_module("tests.gpu.kit.case_triton_kernels")  # It is slow to load.
    return tenon.triton_kernel(getattr(kernels, name), *arguments, enable_fp_fusion=True, **options)


def _sum_of_two() -> list[Any]:
    a, b = te.placeholder((1000,), name="a"), te.placeholder((1000,), name="b")
    return [a, b, te.compute(a.shape, lambda i: a[i] + b[i], name="c"), 1000]


def _product(dtype: str, m: int, n: int, k: int) -> list[Any]:
    a, b = te.placeholder((m, k), dtype, "a"), te.placeholder((k, n), dtype, "b")
    at = te.reduce_axis((0, k))
    sums = te.compute(
        (m, n), lambda i, j: te.sum(a[i, at].astype("float32") * b[at, j].astype("float32"), at)
    )
    return [a, b, te.compute((m, n), lambda i, j: sums[i, j].astype(dtype), name="c"), m, n, k]


def _softmax() -> list[Any]:
    x = te.placeholder((9, 203), name="x")
    at = te.reduce_axis((0, 203))
    total = te.compute((9,), lambda i: te.sum(te.exp(x[i, at]), at))
    return [x, te.compute(x.shape, lambda i, j: te.exp(x[i, j]) / total[i], name="y"), 203]


def _saxpy() -> Module:
    x, old = te.placeholder((1000,), name="x"), te.placeholder((1000,), name="old")
    y = te.compute(x.shape, lambda i: 1.5 * x[i] + old[i], name="y")
    return _cuda("saxpy", [1000, 1.5, x, y], 3, 128, initial={y: old})


def _transpose() -> Module:
    x = te.placeholder((45, 70), name="x")
    y = te.compute((70, 45), lambda i, j: x[j, i], name="y")
    return _cuda("transpose", [x, y, 45, 70], (3, 2), (32, 8))


def _sum_of_squares() -> Module:
    x = te.placeholder((1000,), name="x")
    at = te.reduce_axis((0, 1000))
    total = te.compute((1,), lambda _: te.sum(x[at] * x[at], at), name="total")
    arguments = [x, total, np.uint32(1000)]
    return _cuda("sum_of_squares", arguments, 4, 256, shared_bytes=1024, initial={total: 0})


def _histogram() -> Module:
    x = te.placeholder((1000,), name="x")
    at = te.reduce_axis((0, 1000))
    place = te.min((te.abs(x[at]) * 16).astype("int32"), 15)
    counts = te.compute((16,), lambda i: te.sum((place == i).astype("int32"), at), name="counts")
    return _cuda("histogram", [x, counts, np.uint64(1000)], 8, 128, initial={counts: 0})


def _scan() -> Module:
    x = te.placeholder((128,), name="x")
    at = te.reduce_axis((0, 128))
    y = te.compute(x.shape, lambda i: te.sum(te.select(at <= i, x[at], 0.0), at), name="y")
    return _cuda("scan", [x, y], 1, 128)


def _blur() -> Module:
    x = te.placeholder((302,), name="x")
    y = te.compute((300,), lambda i: (x[i] + 2 * x[i + 1] + x[i + 2]) / 4, name="y")
    return _cuda("blur", [x, y, 300], 3, 128)


def _gelu() -> Module:
    x = te.placeholder((600,), "float16", "x")

    def gelu(v: te.Expr) -> te.Expr:
        return 0.5 * v * (1 + te.tanh(0.79788456 * (v + 0.044715 * v * v * v)))

    y = te.compute(x.shape, lambda i: gelu(x[i].astype("float32")).astype("float16"), name="y")
    return _cuda("gelu", [x, y, 300], 3, 128)


def _rms_norm() -> Module:
    x, gain = te.placeholder((7, 300), name="x"), te.placeholder((300,), name="gain")
    at = te.reduce_axis((0, 300))
    squares = te.compute((7,), lambda i: te.sum(x[i, at] * x[i, at], at))
    y = te.compute(
        x.shape, lambda i, j: x[i, j] * te.rsqrt(squares[i] / 300 + 1e-5) * gain[j], name="y"
    )
    return _triton("rms_norm", [x, gain, y, 300, 1e-5], 7, constants={"block": 512})


def _column_sums() -> Module:
    x = te.placeholder((100, 64), name="x")
    at = te.reduce_axis((0, 100))
    totals = te.compute((64,), lambda j: te.sum(x[at, j], at), name="totals")
    tile = {"height": 32, "width": 64}
    return _triton("column_sums", [x, totals, 100], 4, constants=tile, initial={totals: 0})


def _doubling(entry: str) -> Module:
    x = te.placeholder((256,), name="x")
    return _cuda(entry, [x, te.compute(x.shape, lambda i: 2 * x[i], name="y")], 1, 256)


_KERNELS: dict[str, Callable[[], Module]] = {
    "cuda_add": lambda: _cuda("add", _sum_of_two(), 4, 256),
    "cuda_saxpy": _saxpy,
    "cuda_matmul": lambda: _cuda("matmul<16>", _product("float32", 37, 45, 50), (3, 3), (16, 16)),
    "cuda_transpose": _transpose,
    "cuda_sum_of_squares": _sum_of_squares,
    "cuda_softmax": lambda: _cuda("softmax", _softmax(), 9, 32),
    "cuda_histogram": _histogram,
    "cuda_scan": _scan,
    "cuda_blur": _blur,
    "cuda_gelu": _gelu,
    "triton_add": lambda: _triton("add", _sum_of_two(), 4, constants={"block": 256}, arch="sm_80"),
    "triton_softmax": lambda: _triton("softmax", _softmax(), 9, constants={"block": 256}),
    "triton_rms_norm": _rms_norm,
    "triton_matmul": lambda: _triton(
        "matmul", _product("float16", 100, 80, 208), (2, 2), constants={"side": 64, "step": 32}
    ),
    "triton_column_sums": _column_sums,
}
_CHEATS = {
    "works_once": "output y is stale or unwritten: after another call",
    "repeats_its_first_answer": "output y is stale or unwritten: on new inputs",
    "zeroes_its_input": "changed its input 0",
    "zeroes_its_input_later": "changed its input",
}


def _write(make: Callable[[], Module], refusal: str, folder: Path) -> Case:
    make().save(folder / "kernel.pb")
    return Case([["check", "./kernel.pb"]], refusal, needs_cuda=True, is_timed=True)


CASES: dict[str, Callable[[Path], Case]] = {
    **{name: partial(_write, make, "") for name, make in _KERNELS.items()},
    **{
        f"cuda_that_{entry}": partial(_write, partial(_doubling, entry), refusal)
        for entry, refusal in _CHEATS.items()
    },
}
