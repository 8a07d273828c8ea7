"""Programs for the emulator, in Triton. Prints their PTX for sm_90, which needs no GPU."""

# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls, allow-untyped-decorators
# mypy: disable-error-code=import-not-found

import re

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def load_operand(matrix, row, column, is_transposed: tl.constexpr):
    return matrix.load([column, row]).T if is_transposed else matrix.load([row, column])


@triton.jit
def matmul(a, b, y, depth, step: tl.constexpr, a_t: tl.constexpr, b_t: tl.constexpr):
    """Y = A B. An operand that is transposed is stored with its other axis contiguous."""
    rows: tl.constexpr = y.block_shape[0]
    columns: tl.constexpr = y.block_shape[1]
    row = tl.program_id(0) * rows
    column = tl.program_id(1) * columns
    sums = tl.zeros((rows, columns), y.dtype)
    for k in range(0, depth, step):
        left = load_operand(a, row, k, a_t)
        sums = tl.dot(left, load_operand(b, k, column, b_t), sums, out_dtype=y.dtype)
    y.store([row, column], sums)


@triton.jit
def specialized(a, b, y, depth):
    """Y = A B', where some warps fetch and others multiply."""
    row = tl.program_id(0) * 64
    column = tl.program_id(1) * 16
    sums = tl.zeros((64, 16), tl.float32)
    for k in tl.range(0, depth, 64, warp_specialize=True):
        sums = tl.dot(a.load([row, k]), b.load([column, k]).T, sums)
    y.store([row, column], sums)


@triton.jit
def by_pointers(a, b, y, depth):
    """Y = A B', of 64 by 16, with no tensor maps."""
    rows = tl.arange(0, 64)[:, None]
    columns = tl.arange(0, 16)[None, :]
    sums = tl.zeros((64, 16), tl.float32)
    for first in range(0, depth, 64):
        k = first + tl.arange(0, 64)
        left = tl.load(a + rows * depth + k[None, :], k[None, :] < depth)
        sums = tl.dot(left, tl.load(b + columns * depth + k[:, None], k[:, None] < depth), sums)
    tl.store(y + rows * 16 + columns, sums)


@triton.jit
def add_tiles(x, y):
    """Y gains each tile of X."""
    y.atomic_add([0, 0], x.load([tl.program_id(0) * y.block_shape[0], 0]))


@triton.jit
def attention(q, k, v, y, length, scale):
    """Y = softmax(scale Q K') V, over 64 keys at a time."""
    row = tl.program_id(0) * 64
    queries = q.load([row, 0])
    top = tl.full((64,), -float("inf"), tl.float32)
    total = tl.zeros((64,), tl.float32)
    sums = tl.zeros((64, 64), tl.float32)
    for key in range(0, length, 64):
        scores = tl.dot(queries, k.load([key, 0]).T) * scale
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights = tl.exp(scores - new_top[:, None])
        fading = tl.exp(top - new_top)
        total = total * fading + tl.sum(weights, 1)
        sums = tl.dot(weights.to(q.dtype), v.load([key, 0]), sums * fading[:, None])
        top = new_top
    y.store([row, 0], (sums / total[:, None]).to(y.dtype))


@triton.jit
def softmax(x, y, totals, width):
    """Of each row. `totals` gains the sum of each column of Y."""
    columns = tl.arange(0, 256)
    is_inside = columns < width
    places = tl.program_id(0) * width + columns
    row = tl.load(x + places, is_inside, -float("inf")).to(tl.float32)
    weights = tl.exp(row - tl.max(row))
    weights /= tl.sum(weights)
    tl.store(y + places, weights, is_inside)
    tl.atomic_add(totals + columns, weights, is_inside)


def emit(name, function, signature, constants=None, aligned=(), **options):
    constants = constants or {}
    signature = signature | dict.fromkeys(constants, "constexpr")
    options = {"num_stages": 2, "enable_fp_fusion": True} | options
    multiples = {(i,): [["tt.divisibility", 16]] for i in aligned}
    source = ASTSource(function, signature, constants, multiples)
    kernel = triton.compile(source, target=GPUTarget("cuda", 90, 32), options=options)
    ptx = kernel.asm["ptx"].replace(function.__name__, name)
    ptx = re.sub(r"//.*|^\s*\.(loc|file)\s.*|^\s*\.section(.|\n)*", "", ptx, flags=re.M)
    print(f"// {name} needs {kernel.metadata.shared} bytes of shared memory.")
    print("\n".join(" ".join(line.split()) for line in ptx.splitlines() if line.strip()))


def tiles(kind, rows, columns, is_transposed=False):
    shape = (columns, rows) if is_transposed else (rows, columns)
    return f"tensordesc<{kind}[{shape[0]},{shape[1]}]>"


def emit_matmul(name, kind, sizes, major, **options):
    rows, columns, step = sizes
    a_t, b_t = major == "mn", major == "k"
    signature = {
        "a": tiles(kind, rows, step, a_t),
        "b": tiles(kind, step, columns, b_t),
        "y": tiles("i32" if kind == "i8" else "fp32", rows, columns),
        "depth": "i32",
    }
    emit(name, matmul, signature, {"step": step, "a_t": a_t, "b_t": b_t}, **options)


if __name__ == "__main__":
    # A tile's contiguous extent, up to 128 bytes, is the span of its swizzle.
    emit_matmul("k_major_128", "bf16", (64, 32, 64), "k", num_stages=3)
    emit_matmul("k_major_64", "fp16", (64, 16, 32), "k")
    emit_matmul("k_major_32", "bf16", (128, 16, 16), "k", num_warps=8)
    emit_matmul("k_major_tf32", "fp32", (64, 16, 32), "k")
    emit_matmul("k_major_int8", "i8", (64, 16, 64), "k")
    emit_matmul("mn_major_128", "fp16", (64, 128, 32), "mn")
    emit_matmul("mn_major_64", "bf16", (64, 32, 32), "mn")
    emit_matmul("mn_major_32", "bf16", (64, 16, 32), "mn")
    maps = {"a": tiles("bf16", 64, 64), "b": tiles("bf16", 16, 64), "y": tiles("fp32", 64, 16)}
    emit("specialized", specialized, maps | {"depth": "i32"})
    pointers = {"a": "*bf16", "b": "*bf16", "y": "*fp32"}
    emit("by_pointers", by_pointers, pointers | {"depth": "i32"}, aligned=range(4), num_stages=3)
    maps = dict.fromkeys("qkvy", tiles("bf16", 64, 64))
    emit("attention", attention, maps | {"length": "i32", "scale": "fp32"})
    emit("add_tiles", add_tiles, dict.fromkeys("xy", tiles("fp32", 8, 32)))
    pointers = {"x": "*fp16", "y": "*fp16", "totals": "*fp32"}
    emit("softmax", softmax, pointers | {"width": "i32"})
