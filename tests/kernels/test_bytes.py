"""Products and convolutions of 8-bit integers, on each micro-kernel that this host can run."""

import itertools
import re

import numpy as np
import pytest

from tests.support.models import agreement
from tests.support.models.builder import GraphBuilder
from tests.support.models.inputs import normal
from tests.support.models.quantized import write_quantized

# The last two take the portable form of vpdpbusd, with its packing, on 4 and on 16 lanes.
each_target = pytest.mark.parametrize(
    "target",
    [
        "llvm",
        "llvm -mcpu=x86-64-v2",
        "llvm -mcpu=x86-64-v3",
        "llvm -mcpu=x86-64",
        "llvm -mcpu=x86-64-v3 -vector-width=512",
    ],
)
SIGNS = list(itertools.product([np.uint8, np.int8], repeat=2))


def integers(random, dtype, *shape):
    limits = np.iinfo(dtype)
    return random.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def centred(values, zero):
    return np.int64(values) - np.int64(zero)


def convolve(x, w, strides, dilations, pads, group):
    """ONNX's Conv on images, in the dtype of its operands."""
    x = np.pad(x, [(0, 0), (0, 0), pads[::2], pads[1::2]])
    reach = (np.array(w.shape[2:]) - 1) * dilations + 1
    windows = np.lib.stride_tricks.sliding_window_view(x, reach, (2, 3))
    windows = windows[:, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]
    parts = zip(np.split(windows, group, 1), np.split(w, group), strict=True)
    return np.concatenate([np.einsum("nchwyx,ocyx->nohw", *part) for part in parts], 1)


class Cases:
    """Several nodes in one model, each with the output that it should give."""

    def __init__(self, seed):
        self.graph = GraphBuilder(opset=21)
        self.random = np.random.default_rng(seed)
        self.inputs, self.expected = {}, {}

    def given(self, values, shape=None):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = values
        return self.graph.input(name, shape or values.shape, values.dtype)

    def assert_exact(self, client, target):
        found = client.compile(self.graph.model(*self.expected), target=target).run(**self.inputs)
        for name, values in self.expected.items():
            np.testing.assert_array_equal(found[name], values.astype(np.int32), name, strict=True)


@each_target
def test_products_of_any_shape_sign_and_zero_point_are_exact(client, target):
    cases = Cases(seed=len(target))
    graph, random = cases.graph, cases.random
    for number, (left, right) in enumerate(SIGNS * 2):
        rows, columns = random.choice([1, 5, 7, 19, 70], 2).tolist()
        depth = int(random.choice([1, 3, 18, 65, 1031, 2050]))
        a, b = integers(random, left, 2, rows, depth), integers(random, right, depth, columns)
        a_zero = integers(random, left)
        b_zero = integers(random, right, columns) if number % 3 else right(0)
        output = graph.node(
            "MatMulInteger",
            cases.given(a, [2, f"rows{number}", depth] if number == 5 else None),
            cases.given(b) if number == 6 else graph.constant(b),
            cases.given(a_zero) if number % 2 else graph.constant(a_zero),
            graph.constant(b_zero),
        )
        cases.expected[output] = centred(a, a_zero) @ centred(b, b_zero)
    cases.assert_exact(client, target)


@each_target
def test_no_sum_saturates_and_the_longest_wraps(client, target):
    """65,793 products of 255 and -128 are the most that fit in int32."""
    cases = Cases(seed=0)
    for left, depth in [(np.uint8, 65_793), (np.uint8, 65_794), (np.int8, 131_071)]:
        a = np.repeat(left([[np.iinfo(left).min], [np.iinfo(left).max]]), depth, 1)
        b = np.repeat(np.int8([[-128, 127]]), depth, 0)
        output = cases.graph.node("MatMulInteger", cases.given(a), cases.graph.constant(b))
        cases.expected[output] = np.int64(a) @ np.int64(b)
    cases.assert_exact(client, target)


@each_target
def test_convolutions_are_exact_and_padded_with_their_zero_point(client, target):
    cases = Cases(seed=len(target))
    graph, random = cases.graph, cases.random
    layers = [(3, 1), (19, 1), (200, 1), (1, 1), (10, 2), (6, 2), (8, 8)]
    for (channels, group), (left, right) in zip(layers, itertools.cycle(SIGNS)):
        outputs = group * random.choice([1, 9, 35])
        x = integers(random, left, 2, channels, 9, 11)
        w = integers(random, right, outputs, channels // group, *random.integers(1, 4, 2))
        x_zero, w_zero = integers(random, left), integers(random, right) * right(channels != 6)
        settings = {
            "strides": random.integers(1, 3, 2).tolist(),
            "dilations": random.integers(1, 3, 2).tolist(),
            "pads": random.integers(0, 3, 4).tolist(),
            "group": group,
        }
        constants = map(graph.constant, (w, x_zero, w_zero))
        output = graph.node("ConvInteger", cases.given(x), *constants, **settings)
        cases.expected[output] = convolve(centred(x, x_zero), centred(w, w_zero), **settings)
    cases.assert_exact(client, target)


def dequantized(graph, name, scale, zero, **attributes):
    parameters = map(graph.constant, (scale, zero))
    return graph.node("DequantizeLinear", name, *parameters, **attributes)


def quantized_layer(op, left, right):
    """A model as quantize_static writes a layer, with its input and its output before rounding."""
    random, graph = np.random.default_rng(0), GraphBuilder(opset=21)
    x_shape, w_shape = {
        "Conv": ((1, 24, 9, 9), (20, 24, 3, 3)),
        "Gemm": ((7, 216), (20, 216)),
        "Conv1d": ((1, 72, 30), (20, 72, 3)),
    }[op]
    x, w = integers(random, left, *x_shape), integers(random, right, *w_shape)
    x_zero, w_zero = left(20), np.full(20, 128 * (right == np.uint8), right)
    scales, bias = np.float32(random.uniform(1e-3, 2e-3, 20)), normal(20)
    y = graph.node(
        op[:4],
        dequantized(graph, graph.input("x", x_shape, left), 0.02, x_zero),
        dequantized(graph, graph.constant(w), scales, w_zero, axis=0),
        graph.constant(bias),
        **({"transB": 1} if op == "Gemm" else {}),
    )
    y = graph.node("QuantizeLinear", y, graph.constant(0.07), graph.constant(left(100)), output="y")
    a, b = (
        values.reshape(values.shape + (1,) * (4 - values.ndim))
        for values in (centred(x, x_zero), centred(w, w_zero[0]))
    )
    sums = convolve(a, b, [1, 1], [1, 1], [0] * 4, 1)
    exact = (sums * 0.02 * scales[:, None, None] + bias[:, None, None]) / 0.07 + 100
    return graph.model(y), x, np.clip(exact, np.iinfo(left).min, np.iinfo(left).max)


@pytest.mark.parametrize("op", ["Conv", "Gemm", "Conv1d"])
@pytest.mark.parametrize(("left", "right"), SIGNS)
def test_a_quantised_layer_multiplies_bytes_and_rounds_to_the_nearest_step(
    farm, client, save, op, left, right
):
    model, x, exact = quantized_layer(op, left, right)
    fused = farm.json("compile", save(model), "--target=llvm -mcpu=x86-64-v3", "--emit=fused")
    assert fused["emitted"].count("grouped.") == 1
    found = client.compile(model).run(x)["y"]
    np.testing.assert_allclose(found.ravel(), exact.ravel(), 0, 0.501)


@pytest.mark.parametrize("left", [np.uint8, np.int8])
@pytest.mark.parametrize(
    ("processor", "instruction"),
    [
        ("-mcpu=znver4", r"vpdpbusd\t.*%zmm"),
        ("-mcpu=alderlake", r"vpdpbusd\t.*%ymm"),
        ("-mcpu=skylake-avx512", r"vpmaddwd\t.*%zmm"),
        ("-mcpu=haswell", r"vpmaddwd\t.*%ymm"),
        ("-mtriple=aarch64-linux-gnu -mcpu=neoverse-n1", r"sdot\t.*4s"),
    ],
)
def test_each_processor_gets_its_instruction(farm, save, processor, instruction, left):
    path = save(quantized_layer("Conv", left, np.int8)[0])
    code = farm.json("compile", path, f"--target=llvm {processor}", "--emit=asm")["emitted"]
    assert re.search(instruction, code)
    assert "vpmaddubsw" not in code


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
@pytest.mark.parametrize("flags", [[], ["--target=cuda", "--emulate"]])
def test_quantising_rounds_ties_to_even_and_saturates(assert_agrees, save, dtype, flags):
    """The second output is dequantised again at once, which takes no integers on the way."""
    graph = GraphBuilder(opset=21)
    x = np.float32([*np.arange(-300, 300, 0.25), -0.1, 7e4, -7e4, 1e9, -1e9])
    parameters = [graph.constant(1.0), graph.constant(dtype(3))]
    graph.input("x", x.shape)
    alone, undone = (graph.node("QuantizeLinear", "x", *parameters) for _ in range(2))
    inverse = graph.node("Reciprocal", graph.node("DequantizeLinear", undone, *parameters))
    assert_agrees(save(graph.model(alone, inverse)), {"x": x}, *flags, tolerance=0)


def inverted_residual():
    graph = GraphBuilder()

    def layer(x, inputs, outputs, side, group=1):
        weight = graph.weight(outputs, inputs, side, side, spread=(3 / inputs) ** 0.5 / side)
        bias = graph.weight(outputs, spread=0.1)
        return graph.node("Conv", x, weight, bias, pads=[side // 2] * 4, group=group)

    x = graph.input("x", [1, 16, 64, 64])
    wide = graph.node("Relu", layer(x, 16, 96, 1))
    narrow = layer(graph.node("Relu", layer(wide, 1, 96, 3, 96)), 96, 16, 1)
    return graph.model(graph.node("Add", narrow, x, output="y"))


def test_a_chain_of_quantised_layers_gives_the_same_as_its_kernels(farm, client, save, tmp_path):
    inputs = {"x": normal(1, 16, 64, 64)}
    path = write_quantized(
        save(inverted_residual()), [inputs], tmp_path / "grouped.onnx", per_channel=True
    )
    chained, apart = (f"llvm -mcpu=x86-64-v3 -l2-cache={size}" for size in (1 << 17, 1 << 24))
    for target, links in [(chained, 2), (apart, 0)]:
        fused = farm.json("compile", path, "--target", target, "--emit=fused")["emitted"]
        assert (fused.count("grouped.conv2d("), fused.count("chain.link(")) == (2, links)
    found = [client.compile(path, target=each).run(**inputs)["y"] for each in (chained, apart)]
    np.testing.assert_array_equal(*found)
    # A value near a tie may round the other way, and then moves those after it by a step.
    expected = agreement.run_onnxruntime(path, inputs)["y"]
    assert np.mean(found[0] != expected) < 0.01
    np.testing.assert_allclose(found[0], expected, 0, 2.01 * np.diff(np.unique(expected)).min())
