"""log, sin and cos in float32 on the CPU, beside NumPy's in float64."""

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
    is_ordinary = np.isfinite(exact) & (exact != 0)
    np.testing.assert_array_equal(found[~is_ordinary], exact[~is_ordinary])
    np.testing.assert_array_equal(np.signbit(found[exact == 0]), np.signbit(exact[exact == 0]))
    found, exact = found[is_ordinary], exact[is_ordinary]
    assert np.max(np.abs(found - exact) / np.spacing(np.abs(np.float32(exact)))) <= 1
