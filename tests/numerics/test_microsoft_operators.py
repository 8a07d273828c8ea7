"""The operators of com.microsoft beside ONNX Runtime. A family's one artifact takes all sizes."""

import ml_dtypes
import numpy as np
import pytest

import tenon
from tests.support.models.agreement import require_agreement, run_onnxruntime
from tests.support.models.microsoft import DOMAIN, MicrosoftGraph

SIZES = [{"batch": 2, "length": 5, "past": 3}, {"batch": 1, "length": 1, "past": 0}]


def with_total(sizes):
    return sizes | {"total": sizes["past"] + sizes["length"], "bounds": 2 * sizes["batch"]}


def fused(g):
    x, bias = g.given("batch", "length", 6), g.weight(6, spread=1)
    g.case("Gelu", x)
    g.case("BiasGelu", x, bias)
    g.case("FastGelu", x)
    g.case("FastGelu", x, bias)
    g.case("QuickGelu", x)
    g.case("QuickGelu", x, alpha=1.0)
    g.case("FusedMatMul", x, x, transA=1, alpha=0.5)
    g.case("FusedMatMul", x, x, transB=1, transBatchA=1, transBatchB=1)
    g.case("TransposeMatMul", x, g.weight(3, 6, spread=1), transB=1)
    gemm = [g.given("batch", 6), g.weight(4, 6, spread=1), g.weight(4, spread=1)]
    for activation, parameters in {
        "Relu": {},
        "Softsign": {},
        "ThresholdedRelu": {"activation_alpha": 0.3},
        "Selu": {"activation_alpha": 1.5, "activation_gamma": 1.1},
        "HardSigmoid": {"activation_alpha": 0.3, "activation_beta": 0.4},
    }.items():
        g.case("FusedGemm", *gemm, transB=1, beta=0.5, activation=activation, **parameters)
    conv = [g.given("batch", 4, 5, 5), g.weight(4, 2, 3, 3, spread=0.3), g.weight(4, spread=1)]
    window = {"group": 2, "pads": [1, 1, 1, 1]}
    g.case("FusedConv", *conv, conv[0], activation="Tanh", **window)
    g.case("FusedConv", *conv, activation="Clip", activation_params=[0.0, 0.7], **window)
    g.case("FusedConv", *conv, activation="LeakyRelu", activation_params=[0.2], **window)


def norms(g):
    x, skip = g.given("batch", "length", 8), g.given("batch", "length", 8)
    gamma, beta, bias = (g.weight(8, spread=1) for _ in range(3))
    g.case("SkipLayerNormalization", x, skip, gamma, beta, bias, outputs=(0, 3), epsilon=0.1)
    g.case("SkipLayerNormalization", x, g.given("length", 8), gamma)
    g.case("SkipSimplifiedLayerNormalization", x, skip, gamma, bias, outputs=(0, 3))
    g.case("SimplifiedLayerNormalization", x, gamma, outputs=(0, 1), domain="", epsilon=0.1)

    def ids(count):
        def values(batch, length, **_):
            return np.arange(batch * length).reshape(batch, length) * 3 % count

        return g.given("batch", "length", dtype=np.int32, values=values)

    words, segments, mask = ids(11), ids(2), padding_mask(g, "length")
    tables = [g.weight(rows, 8, spread=1) for rows in (11, 7, 2)]
    embed = "EmbedLayerNormalization"
    g.case(embed, words, segments, *tables, gamma, beta, mask, outputs=(0, 1, 2))
    g.case(embed, words, "", *tables[:2], "", gamma, beta, "", ids(7), outputs=(0, 1))
    quantized = [g.integers(*shape) for shape in ((11, 8), (7, 8), (2, 8), (8,), (8,))]
    scales = [g.constant(0.01 * n) for n in range(1, 6)]
    zeros = [g.integers() for _ in scales]
    g.case("Q" + embed, words, segments, *quantized, mask, *scales, *zeros, outputs=(0, 1))


def padding_mask(g, extent):
    """Each row has one more position of padding than the last."""

    def values(batch, **sizes):
        return np.arange(sizes[extent]) < sizes[extent] - np.arange(batch)[:, None]

    return g.given("batch", extent, dtype=np.int32, values=values)


def attention(g):
    x = g.given("batch", "length", 6)
    layer = [x, g.weight(6, 24, spread=0.5), g.weight(24, spread=0.5)]
    ends = g.given("batch", dtype=np.int32, values=lambda batch, length, **_: [length, 3][:batch])
    bounds = g.given(
        "bounds", dtype=np.int32, values=lambda batch, **_: [4, 5, 2, 0] if batch > 1 else [1, 0]
    )
    mask, past = padding_mask(g, "total"), g.given(2, "batch", 2, "past", 4)
    bias = g.given(1, 2, "length", "length")
    g.case("Attention", *layer, ends, num_heads=2, qkv_hidden_sizes=[6, 6, 12])
    g.case("Attention", *layer, bounds, "", bias, num_heads=2, scale=0.3, mask_filter_value=-2.0)
    g.case("Attention", *layer, mask, past, outputs=(0, 1), num_heads=2, unidirectional=1)
    factors = [g.given("batch", "length", 6, dtype=np.uint8), g.integers(6, 24, dtype=np.int8)]
    scales = [g.constant(0.01), g.weight(24, spread=0.005, mean=0.01)]
    g.case("QAttention", *factors, layer[2], *scales, ends, g.integers(), num_heads=2)


def multi_head_attention(g):
    q, k, v = (g.given("batch", "length", 8) for _ in range(3))
    past = [g.given("batch", 2, "past", 4) for _ in range(2)]
    masks = [padding_mask(g, "total"), g.given("batch", 1, "length", "total")]
    op, bias = "MultiHeadAttention", g.weight(24, spread=1)
    g.case(op, q, k, v, bias, *masks, *past, outputs=(0, 1, 2), num_heads=2, unidirectional=1)
    each_query = g.given(
        "batch",
        "length",
        7,
        dtype=np.int32,
        values=lambda batch, length, **_: np.arange(batch * length * 7).reshape(-1, length, 7) % 3,
    )
    g.case(op, q, g.given("batch", 7, 8), g.given("batch", 7, 6), "", each_query, num_heads=2)
    g.case(op, q, g.given("batch", 2, 7, 4), g.given("batch", 2, 7, 4), bias, num_heads=2)


def position_ids(g):
    def values(batch, length, **_):
        return (np.arange(batch * length).reshape(batch, length) * 5 + 2) % 9

    return g.given("batch", "length", dtype=np.int64, values=values)


def rotary(g):
    x, split = g.given("batch", "length", 16), g.given("batch", 2, "length", 8)
    ids, first = position_ids(g), g.given(1, dtype=np.int64, values=lambda past, **_: [past])
    whole, part = ([g.weight(12, pairs, spread=1) for _ in range(2)] for pairs in (4, 2))
    g.case("RotaryEmbedding", x, ids, *whole)
    g.case("RotaryEmbedding", split, first, *whole, interleaved=1)
    g.case("RotaryEmbedding", x, first, *part, num_heads=2, rotary_embedding_dim=4)


def quantized_by(g, scale, zero, dtype=np.uint8):
    return [g.constant(scale), g.constant(np.array(zero, dtype))]


def qlinear(g):
    a = [g.given("batch", 3, 4, 6, dtype=np.uint8), *quantized_by(g, 0.021, 120)]
    b = [g.given(3, 1, 6, dtype=np.uint8), *quantized_by(g, 0.013, 99)]
    signed = [g.given("batch", 3, 4, 6, dtype=np.int8), *quantized_by(g, 0.017, -7, np.int8)]
    result, shares = quantized_by(g, 0.0313, 131), quantized_by(g, 1 / 256, 0)
    g.case("QLinearAdd", *a, *b, *result)
    g.case("QLinearAdd", *signed, *signed, result[0])
    g.case("QLinearMul", *a, *b, *result)
    g.case("QLinearSigmoid", *a, *shares)
    g.case("QLinearLeakyRelu", *a, *result, alpha=0.3)
    g.case("QLinearSoftmax", *a, *shares, axis=2, opset=13)
    g.case("QLinearSoftmax", *a, *shares, axis=2, opset=11)
    g.case("QLinearAveragePool", *a, *result, kernel_shape=[3, 2], pads=[1, 0, 1, 1])
    g.case("QLinearAveragePool", *a, *result, kernel_shape=[2, 2], strides=[1, 2], channels_last=1)
    g.case("QLinearGlobalAveragePool", *a, *result, channels_last=1)
    g.case("QLinearConcat", *result, *a, a[0], *b[1:], axis=-1)
    g.case("QLinearWhere", g.constant(np.arange(6) % 2 == 0), *a, *b, *result)
    g.case("NhwcMaxPool", signed[0], kernel_shape=[2, 2])
    filters = [g.integers(4, 6, 2, 2, dtype=np.int8), *quantized_by(g, 0.003, 0, np.int8)]
    g.case("QLinearConv", *a, *filters, *result, g.integers(4, dtype=np.int32), channels_last=1)
    wide = [g.weight(3, spread=1e-4, mean=1e-3), g.integers(3, dtype=np.int16)]
    g.case("QuantizeLinear", g.given("batch", 3), *wide, axis=1)
    g.case("DequantizeLinear", g.given("batch", 3, dtype=np.int16), *wide, axis=1)
    narrow = quantized_by(g, 0.21, -2, ml_dtypes.int4)
    nibbles = g.node("QuantizeLinear", g.given("batch", 6), *narrow, domain=DOMAIN)
    g.case("DequantizeLinear", nibbles, *narrow)


def integer_products(g):
    rows = [g.given("batch", 20, dtype=np.uint8), *quantized_by(g, 0.02, 120)]
    scales, zeros = g.weight(5, spread=1e-3, mean=3e-3), g.constant(np.zeros(5, np.int8))
    by_column = [g.integers(5, 20, dtype=np.int8), scales, zeros]
    as_one = [g.integers(20, 5), *quantized_by(g, 0.002, 131)]
    sums = g.constant(np.array([900, -4000, 0, 77, 2500], np.int32))
    g.case("QGemm", *rows, *by_column, sums, *quantized_by(g, 0.0117, 128), transB=1)
    g.case("QGemm", *rows, *as_one, sums, alpha=0.5)
    x, bias = g.given("batch", "length", 20, dtype=np.uint8), g.weight(5, spread=1)
    signed = g.integers(20, 5, dtype=np.int8)
    g.case("MatMulIntegerToFloat", x, signed, rows[1], scales, rows[2], "", bias)
    g.case("MatMulIntegerToFloat", x, as_one[0], rows[1], scales, "", g.integers(5))
    g.case("DynamicQuantizeMatMul", g.given("batch", "length", 20), signed, scales, zeros, bias)
    g.case("DynamicQuantizeMatMul", g.given("batch", 20), *as_one)


def low_bits(g):
    x, bias = g.given("batch", "length", 40), g.weight(6, spread=1)
    sizes, scales = {"K": 40, "N": 6, "block_size": 16}, g.weight(6, 3, spread=0.1)
    for bits in (2, 4, 8):
        packed, zeros = g.integers(6, 3, 2 * bits), g.integers(6, -(-3 * bits // 8))
        g.case("MatMulNBits", x, packed, scales, bits=bits, **sizes)
        g.case("MatMulNBits", x, packed, scales, zeros, "", bias, bits=bits, **sizes)
    packed = g.integers(6, 3, 8)
    g.case("MatMulNBits", x, packed, g.weight(18, spread=0.1), g.weight(18, spread=8), **sizes)
    shuffled = g.constant(np.arange(40, dtype=np.int32) * 7 % 3)
    g.case("MatMulNBits", x, packed, scales, g.weight(6, 3, spread=8), shuffled, **sizes)
    for kind in (0, 1):
        g.case("MatMulBnb4", x, g.integers(120), g.weight(15, spread=1), quant_type=kind, **sizes)

    # Some of these count from the end, and some are out of range.
    ids = g.given(
        "batch",
        "length",
        dtype=np.int64,
        values=lambda batch, length, **_: (
            2 - np.arange(batch * length).reshape(batch, length) * 5 % 17
        ),
    )
    gather = "GatherBlockQuantized"
    for bits in (2, 4, 8):
        zeros = [g.integers(6, -(-3 * bits // 8))] if bits != 8 else []
        g.case(gather, g.integers(6, 5 * bits), ids, scales, *zeros, bits=bits, block_size=16)


FAMILIES = [
    *(fused, norms, attention, multi_head_attention, rotary),
    *(qlinear, integer_products, low_bits),
]


def require_same(found, expected, tolerance=1e-5):
    """Quantised results may differ by one step, where a value lies between two."""
    for name, values in expected.items():
        if values.dtype in (np.int8, np.uint8, np.int16):
            assert (found[name].dtype, found[name].shape) == (values.dtype, values.shape), name
            steps = np.abs(found[name].astype(int) - values)
            assert steps.max() <= 1, name
        else:
            require_agreement({name: found[name]}, {name: values}, tolerance)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_agrees_with_onnxruntime(client, save, family):
    family(graph := MicrosoftGraph())
    model = client.compile(path := save(graph.finished()))
    for sizes in SIZES:
        inputs = graph.inputs_at(**with_total(sizes))
        require_same(model.run(inputs), run_onnxruntime(path, inputs))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_of_fixed_sizes_agrees_as_ptx(client, save, family):
    family(graph := MicrosoftGraph())
    inputs = graph.inputs_at(**with_total(SIZES[0]))
    model = client.compile(path := save(graph.finished()), inputs, target="cuda", emulate=True)
    require_same(model.run(inputs), run_onnxruntime(path, inputs))


def group_query_attention(dtype=np.float32):
    g = MicrosoftGraph()
    q, k, v, packed = (g.given("batch", "length", 16 * n, dtype=dtype) for n in (4, 2, 2, 8))
    cache = [
        *(g.given("batch", 2, "past", 16, dtype=dtype) for _ in range(2)),
        g.given("batch", dtype=np.int32, values=lambda lengths, **_: np.array(lengths) - 1),
        g.given(dtype=np.int32, values=lambda total, **_: total),
    ]
    angles = [g.given(16, 8, dtype=dtype) for _ in range(2)]
    op, common = "GroupQueryAttention", {"outputs": (0, 1, 2), "num_heads": 4, "kv_num_heads": 2}
    g.case(op, packed, "", "", *cache, *angles, do_rotary=1, local_window_size=3, **common)
    extras = [position_ids(g), g.given("batch", 1, "length", "total", dtype=dtype)]
    options = {"do_rotary": 1, "rotary_interleaved": 1, "softcap": 2.0, "scale": 0.4}
    g.case(op, q, k, v, *cache, *angles, *extras, **options, **common)
    return g


def step(length, past, lengths):
    sizes = {"length": length, "past": past, "lengths": lengths}
    return sizes | {"batch": len(lengths), "total": max(lengths)}


STEPS = {
    "a prompt with an empty past": step(5, 0, [5, 5]),
    "a token": step(1, 5, [6, 6, 6]),
    "a token for rows of unequal lengths": step(1, 5, [3, 6]),
    "a further prompt": step(3, 4, [7]),
    "a prompt into a cache with room": step(4, 9, [4]),
    "a token into a cache with room": step(1, 9, [5, 2]),
}


def test_group_query_attention(client, save):
    graph = group_query_attention()
    model = client.compile(path := save(graph.finished()))
    for sizes in STEPS.values():
        inputs = graph.inputs_at(**sizes)
        require_same(model.run(inputs), run_onnxruntime(path, inputs))

    # What the padding of a prompt attends to is not defined.
    inputs = graph.inputs_at(**step(5, 0, [5, 3]))
    found, expected = model.run(inputs), run_onnxruntime(path, inputs)
    for name in graph.outputs[::3]:
        require_same({name: found[name][1, :3]}, {name: expected[name][1, :3]})

    for beyond_the_past in (step(1, 2, [6]), step(3, 4, [2]) | {"total": 7}):
        with pytest.raises(tenon.Error, match=r"GroupQueryAttention_0.*out of range"):
            model.run(graph.inputs_at(**beyond_the_past))


@pytest.mark.parametrize(
    ("target", "dtype", "tolerance"), [("llvm", np.float16, 4e-3), ("cuda", np.float32, 1e-5)]
)
def test_group_query_attention_of_fixed_sizes(client, save, target, dtype, tolerance):
    graph = group_query_attention(dtype)
    inputs = graph.inputs_at(**STEPS["a token for rows of unequal lengths"])
    model = client.compile(path := save(graph.finished()), inputs, target=target, emulate=True)
    require_same(model.run(inputs), run_onnxruntime(path, inputs), tolerance)


@pytest.mark.parametrize("target", ["llvm", "cuda"])
def test_dynamic_quantize_lstm(client, save, target):
    """ONNX Runtime rounds the hidden state to bytes, which only the first step from zeros hides."""
    g = MicrosoftGraph()
    x = g.given("length", "batch", 6)
    weights = [g.integers(2, depth, 20, dtype=np.int8) for depth in (6, 5)]
    by_column = [g.weight(2, 20, spread=4e-3, mean=8e-3), g.constant(np.zeros((2, 20), np.int8))]
    by_direction = [g.weight(2, spread=4e-3, mean=8e-3), g.integers(2, dtype=np.int8)]
    inputs = [x, *weights, g.weight(2, 40, spread=1), "", "", "", "", *by_column, *by_direction]
    options = {"hidden_size": 5, "direction": "bidirectional"}
    g.case("DynamicQuantizeLSTM", *inputs, outputs=(0, 1, 2), **options)
    model = client.compile(path := save(g.finished()), target=target, emulate=True)
    for length, tolerance in [(1, 1e-5), (7, 1e-2)]:
        given = g.inputs_at(batch=3, length=length)
        require_same(model.run(given), run_onnxruntime(path, given), tolerance)


def test_layer_normalization_before_onnx_had_it(assert_agrees, save):
    graph = MicrosoftGraph()
    graph.opset = 12
    parameters = [graph.weight(8, spread=1) for _ in range(2)]
    graph.case("LayerNormalization", graph.given(3, 8), *parameters, domain="")
    assert_agrees(save(graph.finished()), graph.inputs_at(), tolerance=1e-5)


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


X, ONE, BYTES = zeros(1, 2, 32), np.float32(1), zeros(2, 2, dtype=np.uint8)
PROJECTION = [X, zeros(32, 12), zeros(12)]
DECODER = [X, None, None, None, None, np.int32([1]), np.int32(2)]
HEADS = {"num_heads": 2, "kv_num_heads": 1}
PACKED = [X, zeros(4, 2, 8, dtype=np.uint8), zeros(4, 2)]
BLOCKS = {"K": 32, "N": 4, "block_size": 16}

REFUSALS = [
    ("Gelu", [], {}, "its input X is missing"),
    ("Gelu", [X, X], {}, "too many"),
    ("Gelu", [BYTES], {}, "its X must hold floats"),
    ("Gelu", [X], {"fast": 1}, 'attribute "fast" is not supported'),
    ("BiasGelu", [X, zeros(3)], {}, "its bias must have the shape"),
    ("FusedGemm", [X, X], {}, "its A must have rank 2"),
    ("FusedGemm", [zeros(2, 2)] * 2, {"activation": "Odd"}, 'activation "Odd" is not supported'),
    ("FusedConv", [X, zeros(1, 2, 3)], {"activation": "Clip"}, "takes 2 activation_params"),
    ("FusedConv", [X, zeros(1, 2, 3)], {"ceil_mode": 1}, 'attribute "ceil_mode"'),
    ("Attention", PROJECTION, {}, "num_heads must be an integer from 1"),
    ("Attention", PROJECTION, {"num_heads": 3}, "cannot be split into 3 heads"),
    ("Attention", PROJECTION, {"num_heads": 2, "qkv_hidden_sizes": [4, 4]}, "qkv_hidden_sizes"),
    ("Attention", PROJECTION, {"num_heads": 2, "do_rotary": 1}, "do_rotary is supported only"),
    ("Attention", [*PROJECTION, np.int32([1, 1, 1])], {"num_heads": 2}, "one or two entries"),
    ("MultiHeadAttention", [zeros(1, 2, 2, 3, 4)], {"num_heads": 2}, "packed queries"),
    ("MultiHeadAttention", [X, X, zeros(1, 3, 32)], {"num_heads": 2}, "its value must have"),
    ("GroupQueryAttention", [*DECODER, *[None] * 4, zeros(2)], HEADS, "head_sink is not supported"),
    ("GroupQueryAttention", DECODER, HEADS | {"do_rotary": 1}, "needs cos_cache"),
    ("GroupQueryAttention", DECODER, {"num_heads": 2, "kv_num_heads": 3}, "must divide"),
    ("RotaryEmbedding", [X, np.int64([0]), zeros(4, 0), zeros(4, 0)], {}, "into 0 heads"),
    ("SkipLayerNormalization", [X, zeros(3, 2, 32), zeros(32)], {}, "skip does not fit"),
    ("QLinearSigmoid", [BYTES, zeros(2), None, ONE], {}, "its scale must be one number"),
    ("QLinearSigmoid", [BYTES, ONE, np.int8(0), ONE], {}, "the zero point of that is"),
    ("QLinearConcat", [ONE, np.uint8(0), BYTES, ONE, np.uint8(0), BYTES], {"axis": 0}, "followed"),
    ("MatMulNBits", PACKED, BLOCKS | {"bits": 3}, "its bits may be 2, 4 or 8"),
    ("MatMulNBits", PACKED, BLOCKS | {"N": 2**31 - 1}, "its B must hold 2147483647 rows of 16"),
    ("MatMulNBits", PACKED, BLOCKS | {"block_size": 24}, "a power of two"),
    ("MoE", [X], {}, "com.microsoft.MoE: 1 node"),
]


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"), REFUSALS, ids=[case[3] for case in REFUSALS]
)
def test_a_malformed_or_unsupported_node_is_named(client, op, inputs, attributes, message):
    graph = MicrosoftGraph()
    graph.case(op, *("" if x is None else graph.constant(x) for x in inputs), **attributes)
    with pytest.raises(tenon.Error, match=message):
        client.compile(graph.finished())


def test_a_newer_opset_of_the_domain_is_refused(client):
    graph = MicrosoftGraph()
    graph.case("Gelu", graph.given(3))
    model = graph.finished()
    model.opset_import[1].version = 2
    with pytest.raises(tenon.Error, match=f"Gelu of opset 2 of {DOMAIN}"):
        client.compile(model)
