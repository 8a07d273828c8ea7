"""Single ONNX operators against ONNX Runtime. tests/gpu/test_cases.py runs them on GPUs."""

import numpy as np
import pytest

from tests.support.models.inputs import normal
from tests.support.models.operators import CALLS, OPERATOR_TOLERANCE, Call, Fixed, case


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.op)
def test_operator(assert_agrees, save, call):
    model, inputs = call.build()
    assert_agrees(save(model), inputs, tolerance=OPERATOR_TOLERANCE)


@pytest.mark.parametrize(
    ("activation", "x", "expected"), [("Softplus", 100, 100), ("Elu", -1e-10, -1e-10)]
)
def test_a_recurrent_activation_neither_overflows_nor_cancels(client, activation, x, expected):
    one = np.ones((1, 1, 1), np.float32)
    attributes = {"hidden_size": 1, "activations": [activation]}
    model, inputs = Call("RNN", (x * one, Fixed(one), Fixed(0 * one)), 17, 1, attributes).build()
    [y] = client.compile(model).run(inputs).values()
    np.testing.assert_allclose(y, expected, rtol=1e-6)


@pytest.mark.parametrize("target", ["llvm", "cuda"])
@pytest.mark.parametrize("lengths", [[7, 4], [2, 0]], ids=["padded", "shorter_than_the_queries"])
@pytest.mark.parametrize("is_causal", [0, 1])
def test_attention_in_a_padded_cache(assert_agrees, save, is_causal, lengths, target):
    query, key, value = normal(2, 4, 3, 8), normal(2, 2, 9, 8), normal(2, 2, 9, 8, seed=1)
    operands = (query, key, value, None, None, None, np.int64(lengths))
    model, inputs = case("Attention", *operands, is_causal=is_causal, opset=24).build()
    assert_agrees(save(model), inputs, "--target", target, "--emulate")


@pytest.mark.parametrize("target", ["llvm", "cuda"])
@pytest.mark.parametrize("is_causal", [0, 1])
@pytest.mark.parametrize("dtype", [bool, np.float32])
def test_a_query_that_may_see_no_key_gives_zeros(assert_agrees, save, dtype, is_causal, target):
    allowed = np.array([[0, 1, 1, 1], [0, 0, 0, 0], [1, 0, 1, 1]], bool)
    mask = allowed if dtype is bool else np.where(allowed, 0, -np.inf).astype(dtype)
    operands = (normal(1, 2, 3, 8), normal(1, 2, 4, 8), normal(1, 2, 4, 8, seed=1), mask)
    model, inputs = case("Attention", *operands, is_causal=is_causal, opset=23).build()
    assert_agrees(save(model), inputs, "--target", target, "--emulate")


def with_opset(call, opset):
    """For an opset that ONNX's Python package does not know yet."""
    model, inputs = call.build()
    model.opset_import[0].version = opset
    model.graph.output[0].ClearField("type")
    return model, inputs


_SIGNED = np.int8([-128, -5, 5, 127])[:, None]
_REALS = np.float32([-6, -5.5, -0.0, 0, 5.5, 6])[:, None]
_DIVISORS = np.float32([-np.inf, -3, 3, np.inf])


@pytest.mark.parametrize(
    ("call", "opset", "expected"),
    [
        (case("Mod", _REALS, _DIVISORS), 28, _REALS % _DIVISORS),
        *(
            (case("BitShift", _SIGNED, counts, direction=direction), 28, shift(_SIGNED, counts))
            for counts in [np.int8([-1, 0, 2, 7, 8, 100])]
            for direction, shift in [("LEFT", np.left_shift), ("RIGHT", np.right_shift)]
        ),
        (case("Gemm", _REALS[:, 0], _REALS, transA=1), 29, _REALS[:, 0] @ _REALS),
        (case("Gemm", _REALS[None], _REALS, transA=1), 29, (_REALS.T @ _REALS)[None]),
        (
            case("MeanVarianceNormalization", _DIVISORS[1:3], axes=[0], epsilon=1.0),
            29,
            [-0.75, 0.75],
        ),
    ],
    ids=lambda value: getattr(value, "op", ""),
)
def test_an_operator_that_a_recent_opset_extends(client, call, opset, expected):
    (found,) = client.submit("run", *with_opset(call, opset)).result().values()
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(np.signbit(found), np.signbit(expected))
