"""Means that would overflow, and variances that would cancel."""

from fractions import Fraction

import numpy as np
import pytest

from tests.support.models.inputs import normal
from tests.support.models.operators import Fixed, case

each_target = pytest.mark.parametrize("target", ["llvm", "cuda"])


def run(client, call, target):
    model, inputs = call.build()
    return client.submit("run", model, inputs, target=target, emulate=True).result().values()


def exact_mean(x, axis, count=None):
    """In Python's integers, rounded toward zero."""
    sums = x.astype(object).sum(axis)
    count = count or x.size // np.size(sums)
    return np.array(np.frompyfunc(lambda total: int(Fraction(total, count)), 1, 1)(sums), x.dtype)


def extreme_integers(dtype):
    """An image whose channels are all high, all low, of any size, and small."""
    limits, random = np.iinfo(dtype), np.random.default_rng(0)
    ranges = [
        (limits.max - 3, limits.max),
        (limits.min, limits.min + 3),
        (limits.min, limits.max),
        (max(limits.min, -90), 90),
    ]
    return np.stack([random.integers(*r, (6, 50), dtype, endpoint=True) for r in ranges])[None]


@each_target
@pytest.mark.parametrize("bits", [8, 16, 32, 64])
@pytest.mark.parametrize("kind", ["int", "uint"])
def test_the_mean_of_integers_is_exact(client, tmp_path, kind, bits, target):
    x = extreme_integers(f"{kind}{bits}")
    windows = x.reshape(1, 4, 3, 2, 25, 2)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (0, 0)]).reshape(1, 4, 2, 4, 50)
    pool = "nn.avg_pool2d(%x, pool_size=[4, 1], strides=[4, 1], padding=[1, 0]"
    expected = {
        "mean(%x)": exact_mean(x, None),
        "mean(%x, axis=2)": exact_mean(x, 2),
        "mean(%x, axis=3, keepdims=True)": exact_mean(x, 3)[..., None],
        "nn.global_avg_pool2d(%x)": exact_mean(x, (2, 3))[..., None, None],
        "nn.avg_pool2d(%x, pool_size=[2, 2], strides=[2, 2])": exact_mean(windows, (3, 5)),
        f"{pool})": exact_mean(padded, 3, count=3),
        f"{pool}, count_include_pad=True)": exact_mean(padded, 3),
    }
    (tmp_path / "model.rly").write_text(
        f"fn (%x: Tensor[{x.shape}, {x.dtype}]) {{ ({', '.join(expected)}) }}"
    )
    found = client.compile(tmp_path / "model.rly", target=target, emulate=True).run(x)
    for output, (text, values) in zip(found.values(), expected.items(), strict=True):
        np.testing.assert_array_equal(output, values, text, strict=True)


@each_target
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_onnx_operators_that_average_integers(client, dtype, target):
    x = extreme_integers(dtype)[0]
    for call, expected in [
        (case("ReduceMean", x, Fixed([1]), keepdims=0), exact_mean(x, 1)),
        (case("ReduceMean", Fixed(x), Fixed([1]), keepdims=0), exact_mean(x, 1)),
        (case("Mean", x, x[0]), exact_mean(np.stack(np.broadcast_arrays(x, x[0])), 0)),
        (case("ReduceL2", np.array([3, 4], dtype) * 10**8), [5 * 10**8]),
    ]:
        np.testing.assert_array_equal(*run(client, call, target), expected, call.op)


@each_target
def test_the_mean_of_as_many_integers_as_the_data_decides(client, tmp_path, target):
    (tmp_path / "model.rly").write_text("fn (%x: Tensor[(?), int64]) { mean(%x) }")
    model = client.compile(tmp_path / "model.rly", target=target, emulate=True)
    for values, expected in [([2**63 - 1] * 3, 2**63 - 1), ([-7, 2], -2), ([], 0)]:
        assert list(model.run(np.int64(values)).values()) == [expected]


def normalized(x, axes):
    x = x.astype(np.float64)
    return (x - x.mean(axes, keepdims=True)) / x.std(axes, keepdims=True)


def normalizations(x):
    """Calls on an image of four channels, with what they should give."""
    ones, zeros = Fixed(np.ones(4, np.float32)), Fixed(np.zeros(4, np.float32))
    halves = normalized(x.reshape(len(x), 2, -1), 2).reshape(x.shape)
    per_group = [Fixed(each.value[:2]) for each in (ones, zeros)]
    training = {"training_mode": 1, "outputs": 3}
    return [
        (case("MeanVarianceNormalization", x, opset=9), normalized(x, (0, 2, 3))),
        (case("MeanVarianceNormalization", x, axes=[-1, 1]), normalized(x, (1, 3))),
        (case("GroupNormalization", x, ones, zeros, num_groups=2, opset=21), halves),
        (case("GroupNormalization", x, *per_group, num_groups=2, opset=18), halves),
        (case("InstanceNormalization", x, ones, zeros), normalized(x, (2, 3))),
        (case("LayerNormalization", x, Fixed(1.0), axis=1), normalized(x, (1, 2, 3))),
        (
            case("BatchNormalization", x, ones, zeros, zeros, ones, **training),
            normalized(x, (0, 2, 3)),
        ),
    ]


@pytest.mark.parametrize(
    ("shape", "target"),
    [
        ((2, 4, 5, 6), "llvm"),
        ((2, 4, 5, 6), "cuda"),
        ((1, 4, 500, 500), "llvm"),
        ((1, 4, 1, 500_009), "llvm"),
    ],
    ids=["small-llvm", "small-cuda", "large", "long"],
)
def test_the_variance_of_data_far_from_zero(client, shape, target):
    for call, expected in normalizations(10_000 + normal(*shape)):
        found, *_ = run(client, call, target)
        # The last place of 10,000 is 0.001.
        np.testing.assert_allclose(found, expected, 0, 0.01, err_msg=call.op)
