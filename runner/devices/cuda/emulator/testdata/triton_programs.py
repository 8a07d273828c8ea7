"""Programs for the emulator, in Triton. It compiles them for sm_90 with no GPU.

    python triton_programs.py > triton.ptx
"""

import re

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def load_operand(matrix, row, column, is_transposed: tl.constexpr):
    if is_transposed:
        return matrix.load([column, row]).T
    else:
        return matrix.load([row, column])


@triton.jit
def matmul(a, b, y, depth, step: tl.constexpr, a_t: tl.constexpr, b_t: tl.constexpr):
    """Y = A B. An operand that is transposed is stored with its other axis contiguous."""
    rows: tl.constexpr = y.block_shape[0]
    columns: tl.constexpr = y.block_shape[1]
    row = tl.program_id(0) * rows
    column = tl.program_id(1) * columns
    sums = tl.zeros((rows, columns), tl.float32)
    for k in range(0, depth, step):
        sums = tl.dot(load_operand(a, row, k, a_t), load_operand(b, k, column, b_t), sums)
    y.store([row, column], sums.to(y.dtype))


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


def emit(name, function, signature, constants=None, **options):
    constants = constants or {}
    signature = signature | dict.fromkeys(constants, "constexpr")
    source = ASTSource(function, signature, constants)
    kernel = triton.compile(source, target=GPUTarget("cuda", 90, 32), options=options)
    ptx = kernel.asm["ptx"].replace(function.__name__, name)
    ptx = re.sub(r"//.*|^\s*\.(loc|file)\s.*|^\s*\.section(.|\n)*", "", ptx, flags=re.M)
    print(f"// {name} needs {kernel.metadata.shared} bytes of shared memory.")
    print("\n".join(" ".join(line.split()) for line in ptx.splitlines() if line.strip()))


def tiles(kind, rows, columns, is_transposed=False):
    shape = (columns, rows) if is_transposed else (rows, columns)
    return f"tensordesc<{kind}[{shape[0]},{shape[1]}]>"


def emit_matmul(name, kind, rows, columns, step, a_t, b_t, **options):
    signature = {
        "a": tiles(kind, rows, step, a_t),
        "b": tiles(kind, step, columns, b_t),
        "y": tiles("fp32", rows, columns),
        "depth": "i32",
    }
    emit(name, matmul, signature, {"step": step, "a_t": a_t, "b_t": b_t}, **options)


if __name__ == "__main__":
    emit_matmul("k_major_128", "bf16", 64, 32, 64, False, True, num_stages=3)
    emit_matmul("mn_major_128", "fp16", 64, 128, 32, True, False, num_stages=2)
    maps = dict.fromkeys("qkvy", tiles("bf16", 64, 64))
    emit("attention", attention, maps | {"length": "i32", "scale": "fp32"}, num_stages=2)
