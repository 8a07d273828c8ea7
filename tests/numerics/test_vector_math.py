"""log, sin, cos and pow in float32 on the CPU, beside NumPy's in float64."""

import numpy as np
import pytest

from tests.support.models.onnx_text import parse


@pytest.mark.parametrize("target", ["llvm", "llvm -mcpu=x86-64"])
@pytest.mark.parametrize("op", ["Log", "Sin", "Cos"])
def test_each_is_within_one_ulp_at_every_magnitude(client, op, target):
    random = np.random.default_rng(0)
    x = np.concatenate(
        [
            random.integers(2**32, size=300_000, dtype=np.uint32).view(np.float32),
            np.float32(random.uniform(0.5, 2, 100_000)),
            np.float32(np.arange(100_000) * np.pi / 2),  # Where a sine or a cosine is nearly 0.
            np.float32([0, -0.0, 1, np.inf, -np.inf, np.nan, 1e-45, 3.4e38, -1]),
        ]
    )
    model = client.compile(parse(f"g (float[n] x) => (float[] y) {{ y = {op}(x) }}"), target=target)
    found = model.run(x)["y"]
    with np.errstate(all="ignore"):
        exact = getattr(np, op.lower())(x.astype(np.float64))
    assert_within_one_ulp(found, exact)


@pytest.mark.parametrize("target", ["llvm", "llvm -mcpu=x86-64"])
def test_a_power_is_within_one_ulp_and_has_the_special_cases_of_c(client, target):
    random = np.random.default_rng(0)
    special = np.float32([0, 1, 0.5, 2, 3, 10, 2**24 - 1, 2**24, 1e-45, 3.4e38, np.inf, np.nan])
    special = np.concatenate([special, -special])
    anything = random.integers(2**32, size=(2, 100_000), dtype=np.uint32).view(np.float32)
    bases = np.float32([abs(anything[0]), random.uniform(0.99, 1.01, 100_000)]).ravel()
    with np.errstate(all="ignore"):
        in_range = random.uniform(-105, 90, bases.size) / np.log(np.float64(bases))
        whole = [random.uniform(-9, 9, 10_000), random.integers(-30, 30, 10_000)]
        pairs = [np.reshape(np.meshgrid(special, special), (2, -1)), anything, whole]
        x, y = np.float32(np.concatenate([*pairs, [bases, in_range]], axis=1))
        exact = np.float64(x) ** np.float64(y)
        exact = np.where(np.isinf(np.float32(exact)), np.float32(exact), exact)
    text = "g (float[n] x, float[n] y) => (float[] z) { z = Pow(x, y) }"
    found = client.compile(parse(text), target=target).run(x, y)["z"]
    assert_within_one_ulp(found, exact)
    is_exact = exact == np.float32(exact)
    np.testing.assert_array_equal(found[is_exact], exact[is_exact])


def assert_within_one_ulp(found, exact):
    is_ordinary = np.isfinite(exact) & (exact != 0)
    np.testing.assert_array_equal(found[~is_ordinary], exact[~is_ordinary])
    np.testing.assert_array_equal(np.signbit(found[exact == 0]), np.signbit(exact[exact == 0]))
    found, exact = found[is_ordinary], exact[is_ordinary]
    assert np.max(np.abs(found - exact) / np.spacing(np.abs(np.float32(exact)))) <= 1
