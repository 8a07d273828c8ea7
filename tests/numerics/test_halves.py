"""An operator on float16 or bfloat16 rounds once: nothing within it overflows or loses bits."""

import dataclasses

import ml_dtypes
import numpy as np
import pytest

from tests.support.models.agreement import run_onnxruntime
from tests.support.models.inputs import normal
from tests.support.models.operators import Fixed, case

# Each float32 operand below is given as a half. The squares of these overflow float16.
IMAGE = 300 * normal(2, 4, 5, 6)
ROWS = 300 * normal(3, 40)
OFFSET = 1000 + 8 * normal(2, 4, 5, 6)
SMALL = 3 * normal(3, 40)
GAIN, SHIFT = Fixed(1 + normal(4) / 4), Fixed(normal(4, seed=1))
LABELS = np.arange(600) % 3


def full(value, *shape):
    return np.full(shape, value, np.float32)


def near(value, *shape):
    return value + normal(*shape, seed=2)


def biased(op, x, weight, channels, **attributes):
    """Each sum is about 80,000, and the bias brings it back into range."""
    return case(op, x, Fixed(weight), Fixed(full(-60000, channels)), **attributes)


CALLS = [
    case("LRN", IMAGE, size=3),
    case("LpNormalization", ROWS),
    case("LpNormalization", 50 * ROWS, p=1),
    case("LayerNormalization", IMAGE, Fixed(normal(5, 6)), axis=2, outputs=3),
    case("LayerNormalization", ROWS / 3e6, Fixed(normal(40)), epsilon=1e-12),
    case("RMSNormalization", ROWS, Fixed(normal(40)), opset=23),
    *(case("InstanceNormalization", x, GAIN, SHIFT) for x in (IMAGE, OFFSET)),
    *(case("MeanVarianceNormalization", x) for x in (IMAGE, OFFSET / 100)),
    case("GroupNormalization", IMAGE, GAIN, SHIFT, num_groups=2, opset=21),
    case("BatchNormalization", OFFSET, GAIN, SHIFT, Fixed(near(1000, 4)), Fixed(near(60, 4))),
    case("ReduceL2", IMAGE, Fixed([1, 3])),
    case("ReduceSumSquare", IMAGE / 1e6, Fixed([0, 2, 3])),
    case("ReduceLogSum", 50 * np.abs(IMAGE), Fixed([0, 2])),
    case("ReduceLogSumExp", normal(70000, 1) / 100, Fixed([0])),
    case("ReduceMean", 50 * np.abs(IMAGE), Fixed([0, 2])),
    case("LogSoftmax", normal(70000, 2) / 100, axis=0),
    case("LpPool", IMAGE, kernel_shape=[2, 2]),
    case("GlobalLpPool", IMAGE, p=3),
    case("AveragePool", near(50000, 1, 2, 4, 4), kernel_shape=[2, 2]),
    case("AveragePool", 40 * OFFSET[None], kernel_shape=[2, 2, 2]),
    case("Mean", *(50 * OFFSET + term for term in range(50))),
    case("Gemm", ROWS, Fixed(ROWS), transB=1, alpha=1e-3),
    case("Gemm", ROWS, ROWS, 50 * ROWS[:, :3], transB=1, alpha=1e-8, beta=1e-8),
    biased("Gemm", near(100, 3, 8), near(100, 8, 5), 5),
    biased("Conv", near(100, 1, 2, 5, 5), near(100, 3, 2, 2, 2), 3),
    biased("Conv", near(100, 1, 8, 5), near(100, 4, 4, 2), 4, group=2),
    biased("Conv", near(100, 1, 2, 5, 5), near(200, 2, 1, 2, 2), 2, group=2),
    biased("Conv", near(100, 1, 1, 3, 3, 3), near(100, 3, 1, 2, 2, 2), 3),
    biased("ConvTranspose", near(100, 1, 8, 3, 3), near(100, 8, 3, 2, 2), 3, strides=[2, 2]),
    case("Einsum", ROWS, ROWS, normal(3, 2) / 1000, equation="ij,kj,kl->il"),
    case("Einsum", 50 * np.abs(ROWS), normal(3) / 1000, equation="ij,i->i"),
    case("Det", np.diag(np.float32([1000, 1000, 1e-3]))),
    case("Pow", near(0, 40) / 1000 + 1, np.full(40, 2049, np.int32)),
    *(case(op, SMALL) for op in ("Gelu", "Selu", "Elu", "Mish", "HardSwish", "Softsign")),
    case("HardSigmoid", SMALL / 100 - 2.4),
    case("LeakyRelu", 50 * ROWS, alpha=1e-8),
    case("Celu", SMALL / 1000, alpha=2.0),
    case("NegativeLogLikelihoodLoss", near(-300, 600, 3), LABELS),
    case("SoftmaxCrossEntropyLoss", 300 * normal(600, 3), LABELS, Fixed(near(200, 3))),
    case("Resize", IMAGE, None, None, Fixed([2, 4, 9, 11]), mode="cubic"),
    case("GridSample", normal(1, 1, 2, 3000), np.tanh(normal(1, 4, 5, 2))),
    case("ScatterND", full(-60000, 1), np.zeros((2, 1), np.int64), full(50000, 2), reduction="add"),
    case("DFT", OFFSET[0, :, :, :1], opset=17),
    case("RNN", ROWS[:, None], Fixed(ROWS[None, :2] / 1e6), Fixed(normal(1, 2, 2)), hidden_size=2),
]


def retyped(call, *dtypes):
    """The call, with its float32 arrays cast to each dtype in turn."""

    def cast(operand):
        if isinstance(operand, Fixed):
            return Fixed(cast(operand.value))
        if isinstance(operand, np.ndarray) and operand.dtype == np.float32:
            for dtype in dtypes:
                operand = operand.astype(dtype)
        return operand

    return dataclasses.replace(call, operands=tuple(map(cast, call.operands)))


def assert_rounds_once(found, exact, dtype):
    """Within a last place of the dtype, and float32's own error in a sum."""
    assert np.isfinite(exact.astype(dtype)).all()
    limits = ml_dtypes.finfo(dtype)
    atol = max(1e-5 * np.abs(exact).max(), float(limits.smallest_subnormal))
    np.testing.assert_allclose(found.astype(np.float32), exact, float(limits.eps), atol)


@pytest.mark.parametrize(
    ("dtype", "target"), [(np.float16, "llvm"), (np.float16, "cuda"), (ml_dtypes.bfloat16, "llvm")]
)
@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.op)
def test_an_operator_gives_its_float32_result_rounded(client, save, call, dtype, target):
    model, inputs = retyped(call, dtype, np.float32).build()
    expected = run_onnxruntime(save(model), inputs)
    model, inputs = retyped(call, dtype).build()
    found = client.submit("run", model, inputs, target=target, emulate=True).result()
    assert next(iter(found.values())).dtype == dtype
    for name, exact in expected.items():
        assert_rounds_once(found[name], exact, dtype)


each_target = pytest.mark.parametrize("target", ["llvm", "cuda"])


@each_target
@pytest.mark.parametrize("size", [30, 300], ids=["rounded", "overflowing"])
@pytest.mark.parametrize("precision", [None, "float16"])
def test_the_scores_of_attention_stay_float32(client, save, target, size, precision):
    query, key = full(size, 1, 4, 3, 16), near(0, 1, 2, 7, 16) * (size / 1000) + size
    call = case("Attention", query, key, normal(1, 2, 7, 16), scale=1 / 16, opset=23)
    model, inputs = retyped(call, np.float16, np.float32).build()
    (exact,) = run_onnxruntime(save(model), inputs).values()
    options = {"precision": precision} if precision else {}
    if not precision:
        model, inputs = retyped(call, np.float16).build()
    job = client.submit("run", model, inputs, target=target, emulate=True, **options)
    np.testing.assert_allclose(*job.result().values(), exact, 0, 0.01)


@each_target
@pytest.mark.parametrize("call", CALLS[:13], ids=lambda call: call.op)
def test_a_lower_precision_keeps_float32_within_an_operator(client, save, call, target):
    model, inputs = retyped(call, np.float16, np.float32).build()
    expected = run_onnxruntime(save(model), inputs)
    job = client.submit("run", model, inputs, target=target, emulate=True, precision="float16")
    for name, found in job.result().items():
        np.testing.assert_allclose(found, expected[name], 0, 3e-3 * np.abs(expected[name]).max())


def test_the_layer_norm_of_graph_text(client, tmp_path):
    (tmp_path / "model.rly").write_text("""
        fn (%x: Tensor[(40, 3), float16], %g: Tensor[(40), float16]) {
          nn.layer_norm(%x, %g, %g, axis=0)
        }""")
    x = (3 * ROWS.T).astype(np.float16)
    (found,) = client.compile(tmp_path / "model.rly").run(x, np.ones(40, np.float16)).values()
    wide = x.astype(np.float64)
    assert_rounds_once(found, (wide - wide.mean(0)) / wide.std(0) + 1, np.float16)


@pytest.mark.parametrize(("op", "expected"), [("sum", 4000), ("mean", 1)])
def test_a_folded_sum_is_in_float32_too(client, tmp_path, op, expected):
    (tmp_path / "model.rly").write_text(f'fn () {{ {op}(ones(shape=[4000], dtype="float16")) }}')
    assert list(client.compile(tmp_path / "model.rly").run().values()) == [expected]
