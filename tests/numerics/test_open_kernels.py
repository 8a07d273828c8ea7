"""One artifact of each kind of kernel, at sizes that reach its every edge."""

import math
import re

import pytest

from tests.support.models.agreement import require_agreement, run_onnxruntime
from tests.support.models.builder import GraphBuilder
from tests.support.models.inputs import normal

PTX = {"target": "cuda", "emulate": True}


@pytest.fixture
def sweep(client, save):
    """Compiles once, compares each set of shapes with ONNX Runtime, and returns the model."""

    def compare(graph, output, shapes, **options):
        path = save(graph.model(output))
        model = client.compile(path, **options)
        for each in shapes:
            inputs = {
                name: normal(*shape, seed=seed) for seed, (name, shape) in enumerate(each.items())
            }
            require_agreement(dict(model.run(**inputs)), run_onnxruntime(path, inputs), 2e-5)
        return model

    return compare


def test_a_product_has_any_number_of_rows(sweep):
    graph = GraphBuilder()
    x = graph.node("MatMul", graph.input("x", ["b", "n", 600]), graph.weight(600, 70, spread=0.1))
    y = graph.node("Erf", graph.node("Add", x, graph.weight(70, spread=1)))
    sizes = [(1, n) for n in (*range(20), 97, 1201)] + [(3, 5), (7, 31)]
    model = sweep(graph, y, [{"x": (b, n, 600)} for b, n in sizes])
    assert model.emit("fused").count("packed.matmul") == 1


@pytest.mark.parametrize("options", [{}, PTX], ids=["cpu", "ptx"])
def test_every_extent_of_a_product_may_be_open(sweep, options):
    graph = GraphBuilder()
    a, b = graph.input("a", ["s", "m", "k"]), graph.input("b", ["s", "k", "n"])
    y = graph.node("Relu", graph.node("MatMul", a, b))
    sizes = [(2, 5, 1, 1), (1, 1, 7, 15), (3, 11, 9, 17), (2, 13, 64, 64), (1, 3, 0, 2)]
    if not options:
        sizes += [(1, 70, 1031, 203), (2, 6, 256, 600)]
    shapes = [{"a": (s, m, k), "b": (s, k, n)} for s, m, k, n in sizes]
    sweep(graph, y, [*shapes, {"a": (1, 4, 5), "b": (3, 5, 6)}], **options)


@pytest.mark.parametrize(
    ("attributes", "kernel", "groups", "operator"),
    [
        ({"pads": [1] * 4}, 3, 1, "winograd.conv2d"),
        ({"pads": [2, 1, 0, 3], "strides": [2, 2]}, 3, 1, "packed.conv2d"),
        ({"auto_pad": "SAME_UPPER", "strides": [2, 3]}, 4, 2, "packed.conv2d"),
        ({"pads": [2] * 4}, 5, 44, "nn.conv2d"),
        ({"pads": [1] * 4, "strides": [2, 2]}, 3, 44, "nn.conv2d"),
    ],
)
def test_a_convolution_takes_any_image(sweep, attributes, kernel, groups, operator):
    graph = GraphBuilder()
    x = graph.input("x", ["n", 44, "h", "w"])
    weight = graph.weight(44, 44 // groups, kernel, kernel, spread=0.1)
    y = graph.node("Conv", x, weight, graph.weight(44, spread=1), group=groups, **attributes)
    y = graph.node("MaxPool", graph.node("Relu", y), kernel_shape=[3, 3], pads=[1] * 4)
    sizes = [(1, 1, 1), (2, 3, 8), (1, 9, 10), (3, 17, 25), (1, 90, 101)]
    model = sweep(graph, y, [{"x": (n, 44, h, w)} for n, h, w in sizes])
    assert operator in model.emit("fused")


def test_a_wide_convolution_of_a_few_pixels_is_summed_directly(sweep):
    graph = GraphBuilder()
    x, weight = graph.input("x", ["n", 200, "h", "w"]), graph.weight(170, 200, 3, 3, spread=0.05)
    y = graph.node("Relu", graph.node("Conv", x, weight, pads=[1] * 4))
    sizes = [(1, 1, 1), (2, 3, 5), (1, 4, 16), (1, 5, 13)]
    model = sweep(graph, y, [{"x": (n, 200, h, w)} for n, h, w in sizes])
    assert "few_pixels=64" in model.emit("fused")


def test_a_chain_takes_any_image(sweep):
    graph = GraphBuilder()
    y = graph.node(
        "Conv", graph.input("x", ["n", 8, "h", "w"]), graph.weight(48, 8, 1, 1, spread=1)
    )
    weight = graph.weight(48, 1, 3, 3, spread=0.5)
    y = graph.node("Conv", graph.node("Relu", y), weight, group=48, pads=[1] * 4, strides=[2, 2])
    y = graph.node("Conv", graph.node("Relu", y), graph.weight(16, 48, 1, 1, spread=0.2))
    sizes = [(1, 1, 1), (1, 2, 30), (2, 19, 7), (9, 5, 5), (1, 70, 133)]
    model = sweep(graph, y, [{"x": (n, 8, h, w)} for n, h, w in sizes])
    assert model.emit("fused").count("chain.link") == 2


@pytest.mark.parametrize("order", [[0, 2, 1], [2, 1, 0], [1, 2, 0]])
def test_a_transpose_takes_squares_of_any_size(sweep, order):
    graph = GraphBuilder()
    x = graph.node("Transpose", graph.input("x", ["a", "b", "c"]), perm=order)
    y = graph.node("Relu", graph.node("Add", x, graph.constant(0.5)))
    sizes = [(1, 1, 1), (8, 8, 8), (7, 9, 40), (17, 33, 15), (31, 2, 47), (0, 9, 9), (130, 3, 131)]
    sweep(graph, y, [{"x": size} for size in sizes])


def softmax_by_parts(graph, x):
    shifted = graph.node("Sub", x, graph.node("ReduceMax", x, axes=[-1]))
    weights = graph.node("Exp", shifted)
    return graph.node("Div", weights, graph.node("ReduceSum", weights, graph.constant([-1])))


def attention(stack, length, spelling):
    graph = GraphBuilder(opset=23 if spelling == "operator" else 17)
    q, k, v = (graph.input(name, [*stack, length, 16]) for name in "qkv")
    if spelling == "operator":
        return graph, graph.node("Attention", q, k, v, is_causal=1)
    if spelling == "einsum":
        scores = graph.node("Einsum", q, k, equation="...id,...jd->...ij")
        weights = graph.node("Softmax", scores)
        return graph, graph.node("Einsum", weights, v, equation="...ij,...jd->...id")
    order = [*range(len(stack)), len(stack) + 1, len(stack)]
    scores = graph.node("MatMul", q, graph.node("Transpose", k, perm=order))
    scores = graph.node("Mul", scores, graph.constant(0.25))
    if spelling == "regrouped":
        scores = graph.node(
            "Reshape",
            graph.node("Unsqueeze", scores, graph.constant([0])),
            graph.constant([2, -1, 0, 0]),
        )
        weights = graph.node("Softmax", scores)
        shape = graph.node(
            "Concat", graph.constant([-1]), graph.node("Shape", weights, start=2), axis=0
        )
        return graph, graph.node("MatMul", graph.node("Reshape", weights, shape), v)
    if spelling == "parts":
        return graph, graph.node("MatMul", softmax_by_parts(graph, scores), v)
    return graph, graph.node("MatMul", graph.node("Softmax", scores), v)


SPELLINGS = [
    ([2, 3], "softmax"),
    ([], "softmax"),
    ([1], "parts"),
    ([5], "einsum"),
    ([4], "regrouped"),
    ([1, 2], "operator"),
]


def has_one_kernel_of_two_products(model):
    kernels = model.emit("fused").partition("} else {")[0].split("Primitive=1")
    return [each.count("matmul(") for each in kernels if "matmul(" in each] == [2]


@pytest.mark.parametrize(("stack", "spelling"), SPELLINGS)
def test_attention_takes_any_length(sweep, stack, spelling):
    lengths = (1, 2, 5, 31, 33, 67, 400)
    shapes = [dict.fromkeys("qkv", (*stack, length, 16)) for length in lengths]
    model = sweep(*attention(stack, "length", spelling), shapes)
    assert has_one_kernel_of_two_products(model)


@pytest.mark.parametrize(("stack", "spelling"), SPELLINGS)
def test_long_attention_never_stores_its_scores(farm, save, sweep, stack, spelling):
    length = 2049
    graph, output = attention(stack, length, spelling)
    model = sweep(graph, output, [dict.fromkeys("qkv", (*stack, length, 16))])
    shapes = re.findall(r"allocate \w+\[([\d, ]+)\]", model.emit("bytecode").split("\nmain")[1])
    assert 0 < max(math.prod(map(int, each.split(","))) for each in shapes) < length * length


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
def test_attention_in_halves_is_one_kernel_too(client, save, precision):
    graph, output = attention([2, 3], "length", "softmax")
    model = client.compile(save(graph.model(output)), precision=precision)
    assert has_one_kernel_of_two_products(model)
    inputs = {name: normal(2, 3, 37, 16, seed=seed) for seed, name in enumerate("qkv")}
    assert model.check(inputs).passed


@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax", "LpNormalization"])
def test_a_row_may_end_within_a_vector(sweep, operator):
    graph = GraphBuilder()
    x = graph.node("Add", graph.input("x", [3, "n"]), graph.input("y", ["m"]))
    lengths = (*range(1, 10), 15, 16, 17, 31, 32, 33, 63, 65, 130)
    shapes = [{"x": (3, n), "y": (n,)} for n in lengths]
    stretched = [{"x": (3, 1), "y": (40,)}, {"x": (3, 37), "y": (1,)}]
    sweep(graph, graph.node(operator, x), shapes + stretched)


@pytest.mark.parametrize("options", [{}, PTX], ids=["cpu", "ptx"])
def test_a_vocoder_keeps_its_sequences_channels_last(sweep, options):
    graph = GraphBuilder()
    y = graph.node(
        "Conv", graph.input("x", [1, 4, "n"]), graph.weight(8, 4, 3, spread=1), pads=[1, 1]
    )
    weight = graph.weight(8, 6, 8, spread=0.3)
    y = graph.node("ConvTranspose", graph.node("LeakyRelu", y), weight, strides=[4], pads=[2, 2])
    weight = graph.weight(6, 6, 3, spread=0.3)
    y = graph.node("Add", y, graph.node("Conv", y, weight, dilations=[3], pads=[3, 3]))
    model = sweep(graph, y, [{"x": (1, 4, n)} for n in (1, 2, 13)], **options)
    # That of the input, and that of the output.
    assert len(re.findall(r"transpose\(.*\?", model.emit("fused"))) == 2


@pytest.mark.parametrize(("dilation", "side"), [(7, 5), (7, 20), (24, 20)])
def test_taps_that_see_only_padding_are_dropped(sweep, dilation, side):
    graph = GraphBuilder()
    x, weight = graph.input("x", [1, 4, side, 20]), graph.weight(4, 4, 3, 3, spread=1)
    y = graph.node("Conv", x, weight, dilations=[dilation] * 2, pads=[dilation] * 4)
    model = sweep(graph, y, [{"x": (1, 4, side, 20)}])
    taps = [1 if dilation >= extent else 3 for extent in (side, 20)]
    assert f"size={taps}" in model.emit("fused")


def test_a_weight_that_is_used_many_times_is_packed_once(sweep):
    graph = GraphBuilder()
    y, weight = graph.input("x", [3, 64]), graph.weight(64, 64, spread=0.2)
    for _ in range(20):
        y = graph.node("Tanh", graph.node("Gemm", y, weight, transB=1))
    model = sweep(graph, y, [{"x": (3, 64)}])
    assert model.emit("bytecode").count("panels") == 1
