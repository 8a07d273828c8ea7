"""Single ONNX operators against ONNX Runtime. gpu/test_cases.py runs them on GPUs."""

import numpy as np
import pytest

from tools.models.operators import CALLS, OPERATOR_TOLERANCE, Call, Fixed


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
