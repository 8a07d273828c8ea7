"""Kernels as a course on Triton would have them written."""

# Triton reads annotations as types of its own.
# mypy: ignore-errors

import triton
import triton.language as tl


@triton.jit
def add(a, b, c, n, block: tl.constexpr):
    at = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(c + at, tl.load(a + at, at < n) + tl.load(b + at, at < n), at < n)


@triton.jit
def softmax(x, y, columns, block: tl.constexpr):
    own = tl.arange(0, block)
    at = tl.program_id(0) * columns + own
    row = tl.load(x + at, own < columns, other=-float("inf"))
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(y + at, weights / tl.sum(weights, 0), own < columns)


@triton.jit
def rms_norm(x, gain, y, columns, epsilon, block: tl.constexpr):
    own = tl.arange(0, block)
    at = tl.program_id(0) * columns + own
    row = tl.load(x + at, own < columns, other=0)
    scale = 1 / tl.sqrt(tl.sum(row * row, 0) / columns + epsilon)
    tl.store(y + at, row * scale * tl.load(gain + own, own < columns), own < columns)


@triton.jit
def matmul(a, b, c, m, n, k, side: tl.constexpr, step: tl.constexpr):
    rows = tl.program_id(0) * side + tl.arange(0, side)[:, None]
    columns = tl.program_id(1) * side + tl.arange(0, side)[None, :]
    sums = tl.zeros((side, side), tl.float32)
    for start in range(0, k, step):
        depth = start + tl.arange(0, step)
        left = tl.load(a + rows * k + depth[None, :], (rows < m) & (depth[None, :] < k), other=0)
        right = tl.load(
            b + depth[:, None] * n + columns, (depth[:, None] < k) & (columns < n), other=0
        )
        sums = tl.dot(left, right, sums)
    tl.store(c + rows * n + columns, sums.to(tl.float16), (rows < m) & (columns < n))


@triton.jit
def column_sums(x, totals, rows, height: tl.constexpr, width: tl.constexpr):
    down = tl.program_id(0) * height + tl.arange(0, height)[:, None]
    across = tl.arange(0, width)
    tile = tl.load(x + down * width + across[None, :], down < rows, other=0)
    tl.atomic_add(totals + across, tl.sum(tile, 0))
