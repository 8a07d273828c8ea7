"""`tensorize` and `prefetch` on a processor."""

import numpy as np
import pytest

import tenon
from tenon import te


def product(rows, left, right, *, group=1, height=6, change=lambda schedule, sums, b: None):
    """Of [rows, 64] by [64, 80]. Each column of `b` has `group` steps of the depth together."""
    wide = "int32" if "int" in left else "float32"
    a = te.placeholder((rows, 64), left, name="a")
    b = te.placeholder((64 // group, 80, group), right, name="b")
    k = te.reduce_axis((0, 64), name="k")

    def element(i, j):
        return te.sum(a[i, k].astype(wide) * b[k // group, j, k % group].astype(wide), k)

    c = te.compute((rows, 80), element, name="c")
    schedule = te.create_schedule(c.op)
    sums = schedule.cache_write(c, "local")
    _, across, _, _ = schedule[c].tile(*c.op.axis, height, 32)
    schedule[sums].compute_at(schedule[c], across)
    if change(schedule, sums, b) is None:
        schedule[sums].tensorize(sums.op.axis[0], "micro_kernel")
    return tenon.lower(schedule, [a, b, c])


def assert_multiplies(model, rows, left, right, group):
    random = np.random.default_rng(0)
    a = random.integers(0 if left == "uint8" else -128, 128, (rows, 64)).astype(left)
    b = random.integers(-128, 128, (64, 80)).astype(right)
    grouped = np.ascontiguousarray(b.reshape(-1, group, 80).transpose(0, 2, 1))
    np.testing.assert_array_equal(
        model.run(a, grouped)["c"], a.astype(np.int64) @ b.astype(np.int64)
    )


@pytest.mark.parametrize("target", ["llvm", "llvm -mcpu=x86-64-v2"])
@pytest.mark.parametrize("rows", [12, 17])
@pytest.mark.parametrize(
    ("left", "right", "group"),
    [("float32", "float32", 1), ("uint8", "int8", 4), ("uint8", "int8", 1), ("int8", "int8", 2)],
)
def test_a_micro_kernel_keeps_the_result(client, target, rows, left, right, group):
    model = client.compile(product(rows, left, right, group=group), target=target)
    assert_multiplies(model, rows, left, right, group)


@pytest.mark.parametrize(
    ("target", "dtypes", "instruction"),
    [
        ("llvm -mcpu=znver4", ("uint8", "int8"), "vpdpbusd"),
        ("llvm -mcpu=x86-64-v3", ("uint8", "int8"), "vpmaddwd"),
        ("llvm -mcpu=x86-64-v3", ("float32", "float32"), "vfmadd231ps"),
        ("llvm -mtriple=aarch64-linux-gnu -mcpu=neoverse-n1", ("int8", "int8"), "sdot"),
    ],
)
def test_a_micro_kernel_is_the_targets_instruction(client, target, dtypes, instruction):
    assert instruction in client.compile(product(12, *dtypes, group=4), target=target).emit("asm")


def fetching(loop=0, offset=2, tensor=lambda b: b):
    def change(schedule, sums, b):
        outer, inner = schedule[sums].split(sums.op.reduce_axis[0], 8)
        schedule[sums].reorder(outer, *sums.op.axis, inner)
        schedule[sums].prefetch(tensor(b), (outer, sums.op.reduce_axis[0])[loop], offset)
        return schedule

    return change


def test_a_prefetch_past_the_end_keeps_the_result(client):
    model = client.compile(product(17, "float32", "float32", change=fetching()))
    assert_multiplies(model, 17, "float32", "float32", 1)
    assert "prefetch b[" in model.emit("loops")


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"height": 96}, "far more than the registers hold"),
        ({"change": fetching(offset=0)}, "offset must be from 1"),
        ({"change": fetching(loop=1)}, "is no longer a loop"),
        ({"change": fetching(tensor=lambda b: te.placeholder((4,), name="z"))}, "reads z from"),
    ],
)
def test_refusals(client, settings, reason):
    with pytest.raises(tenon.InputError, match=reason):
        client.compile(product(96, "float32", "float32", **settings))
