"""The scheduling primitives that are for GPUs alone."""

import ml_dtypes
import numpy as np
import pytest

import tenon
from examples import tensor_cores
from tenon import te


def small_product(dtype, size=32, intrinsic="mma"):
    """One warp, which reads its operands straight from global memory."""
    a, b = (te.placeholder((size, size), dtype, name=name) for name in "ab")
    k = te.reduce_axis((0, size), name="k")
    wide = "int32" if dtype == "int8" else "float32"
    c = te.compute(
        (size, size), lambda i, j: te.sum(a[i, k].astype(wide) * b[k, j].astype(wide), k)
    )
    schedule = te.create_schedule(c.op)
    sums = schedule.cache_write(c, "local")
    block, _ = schedule[c].split(c.op.axis[0], nparts=1)
    schedule[c].bind(block, te.thread_axis("blockIdx.x"))
    schedule[sums].compute_at(schedule[c], block)
    schedule[sums].tensorize(sums.op.axis[0], intrinsic)
    return tenon.lower(schedule, [a, b, c])


@pytest.mark.parametrize(
    ("dtype", "intrinsic"), [("float16", "mma"), ("int8", "mma"), ("float32", "mma_tf32")]
)
@pytest.mark.parametrize("target", ["cuda", "llvm"])
def test_tensorize_keeps_the_result(client, target, dtype, intrinsic):
    a, b = np.random.default_rng(0).integers(-9, 10, (2, 32, 32)).astype(dtype)
    model = client.compile(small_product(dtype, intrinsic=intrinsic), target=target, emulate=True)
    (found,) = model.run(a, b).values()
    np.testing.assert_array_equal(found, a.astype(np.float32) @ b)
    assert target == "llvm" or "mma.sync" in model.emit("ptx")


def test_the_last_tiles_need_no_shared_memory_of_their_own(client):
    a, b = np.random.default_rng(0).integers(-9, 10, (2, 192, 192)).astype(ml_dtypes.bfloat16)
    model = client.compile(
        tensor_cores.product(192, 128, 64, 3, 8), target="cuda -arch=sm_90", emulate=True
    )
    np.testing.assert_array_equal(model.run(a, b)["c"], a.astype(np.float32) @ b.astype(np.float32))


@pytest.mark.parametrize(
    ("module", "target", "reason"),
    [
        (lambda: small_product("float32"), "cuda", "cast to that from float16 or bfloat16"),
        (lambda: small_product("float16", size=24), "cuda", "multiples of 16"),
        (lambda: small_product("float16", intrinsic="wgmma"), "cuda", "wgmma"),
        (lambda: small_product("float16"), "nvidia/tesla-p40", "sm_80 or later"),
        (lambda: small_product("float16"), "opencl", "sm_80 or later"),
        (
            lambda: tensor_cores.product(1024, 128, 128, 4, 8),
            "cuda -arch=sm_90",
            r"a block needs \d+ bytes of its own, and may have 232448",
        ),
    ],
)
def test_a_schedule_that_the_gpu_cannot_take(client, module, target, reason):
    with pytest.raises(tenon.InputError, match=rf"(?s)^\S+\.py:\d+:\d+: error: .*{reason}"):
        client.compile(module(), target=target)
