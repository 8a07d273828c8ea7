"""Products and convolutions of 8-bit integers, on each micro-kernel that this host can run."""

import itertools
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from onnxruntime.quantization import QuantType

import tenon
from tests.support.models import agreement
from tests.support.models.builder import GraphBuilder
from tests.support.models.inputs import normal
from tests.support.models.quantized import write_quantized

FLAGS = Path("/proc/cpuinfo").read_text().split()


def needing(flag, target):
    return pytest.param(target, marks=pytest.mark.skipif(flag not in FLAGS, reason=f"no {flag}"))


CPUS = [
    "llvm -mcpu=x86-64-v2",
    "llvm -mcpu=x86-64-v3",
    needing("avx512bw", "llvm -mcpu=x86-64-v4"),
    needing("avx_vnni", "llvm -mcpu=x86-64-v3 -dot-products=avxvnni"),
    needing("avx512_vnni", "llvm -mcpu=x86-64-v4 -dot-products=avx512vnni"),
    # These two take the portable form of vpdpbusd, with its packing, on 4 and on 16 lanes.
    "llvm -mcpu=x86-64",
    "llvm -mcpu=x86-64-v3 -vector-width=512",
]
# With tensor cores, and without.
GPUS = ["cuda -arch=sm_80", "cuda -arch=sm_75"]
each_target = pytest.mark.parametrize("target", CPUS + GPUS)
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
        model = client.compile(self.graph.model(*self.expected), target=target, emulate=True)
        found = model.run(**self.inputs)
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
        "ConvDepthwise": ((1, 20, 9, 19), (20, 1, 3, 3)),
        "ConvDepthwiseTwice": ((1, 10, 9, 9), (20, 1, 5, 5)),
    }[op]
    x, w = integers(random, left, *x_shape), integers(random, right, *w_shape)
    x_zero, w_zero = left(20), np.full(20, 128 * (right == np.uint8), right)
    scales, bias = np.float32(random.uniform(1e-3, 2e-3, 20)), normal(20)
    group = x_shape[1] // w_shape[1]
    y = graph.node(
        op[:4],
        dequantized(graph, graph.input("x", x_shape, left), 0.02, x_zero),
        dequantized(graph, graph.constant(w), scales, w_zero, axis=0),
        graph.constant(bias),
        **({"transB": 1} if op == "Gemm" else {"group": group}),
    )
    y = graph.node("QuantizeLinear", y, graph.constant(0.07), graph.constant(left(100)), output="y")
    a, b = (
        values.reshape(values.shape + (1,) * (4 - values.ndim))
        for values in (centred(x, x_zero), centred(w, w_zero[0]))
    )
    sums = convolve(a, b, [1, 1], [1, 1], [0] * 4, group)
    exact = (sums * 0.02 * scales[:, None, None] + bias[:, None, None]) / 0.07 + 100
    return graph.model(y), x, np.clip(exact, np.iinfo(left).min, np.iinfo(left).max)


@pytest.mark.parametrize("op", ["Conv", "Gemm", "Conv1d", "ConvDepthwise", "ConvDepthwiseTwice"])
@pytest.mark.parametrize(("left", "right"), SIGNS)
def test_a_quantised_layer_multiplies_bytes_and_rounds_to_the_nearest_step(
    farm, client, save, op, left, right
):
    model, x, exact = quantized_layer(op, left, right)
    fused = farm.json("compile", save(model), "--target=llvm -mcpu=x86-64-v3", "--emit=fused")
    assert fused["emitted"].count("bytes.depthwise" if "Depthwise" in op else "grouped.") == 1
    for target in ["llvm", "cuda"]:
        found = client.compile(model, target=target, emulate=True).run(x)["y"]
        np.testing.assert_allclose(found.ravel(), exact.ravel(), 0, 0.501)


@pytest.mark.parametrize("op", ["Conv", "Gemm"])
@pytest.mark.parametrize(("left", "name"), [(np.uint8, "u8"), (np.int8, "s8")])
def test_a_gpu_multiplies_bytes_on_its_tensor_cores(client, op, left, name):
    model = client.compile(quantized_layer(op, left, np.int8)[0], target="cuda", emulate=True)
    assert f"mma.sync.aligned.m16n8k32.row.col.s32.{name}.s8.s32" in model.emit("ptx")
    assert "ldmatrix" in model.emit("ptx")


@pytest.mark.parametrize(
    ("has_bytes", "options", "wanted"),
    [
        (True, {}, {"avx512vnni"}),
        (False, {}, set()),
        (False, {"precision": "bfloat16"}, {"avx512bf16"}),
    ],
)
def test_an_artifact_requires_a_dot_product_only_if_it_uses_it(client, has_bytes, options, wanted):
    """So a model of floats still runs on every machine of its level."""
    model = quantized_layer("Conv", np.int8, np.int8)[0] if has_bytes else inverted_residual()
    target = "llvm -mcpu=x86-64-v4 -dot-products=avx512vnni,avx512bf16"
    (device,) = client.compile(model, target=target, **options)._manifest.devices
    assert {"avx512vnni", "avx512bf16"} & set(device.requirement.features) == wanted


def test_a_dot_product_of_another_architecture_is_refused(client):
    with pytest.raises(tenon.InputError, match="x86_64 has no extension dotprod"):
        client.compile(inverted_residual(), target="llvm -mcpu=haswell -dot-products=dotprod")


def test_a_profile_counts_products_of_bytes_against_their_own_peak(farm, save):
    graph = GraphBuilder()
    weights = graph.constant(np.ones((216, 20), np.int8))
    sums = graph.node("MatMulInteger", graph.input("a", [7, 216], np.uint8), weights)
    path = save(graph.model(sums, graph.node("Relu", graph.input("b", [9]))))
    flags = ["--target=llvm -mcpu=x86-64-v3", "--profile", "--min-time=1ms"]
    relu, product = sorted(
        farm.json("bench", path, *flags)["profile"], key=lambda each: each["flops"]
    )
    assert product["flops"] == 2 * 7 * 216 * 20
    assert product["peak_flops_per_second"] == pytest.approx(2 * relu["peak_flops_per_second"])


@pytest.mark.parametrize("left", [np.uint8, np.int8])
@pytest.mark.parametrize(
    ("processor", "instruction"),
    [
        ("-mcpu=znver4", r"vpdpbusd\t.*%zmm"),
        ("-mcpu=haswell -mattr=+avx512vnni", r"vpdpbusd\t.*%zmm"),
        ("-mcpu=haswell -dot-products=avxvnni", r"vpdpbusd\t.*%ymm"),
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
    chained, apart = (f"llvm -mcpu=x86-64-v3 -l2-cache={size}" for size in (1 << 15, 1 << 24))
    for target, links in [(chained, 2), (apart, 0)]:
        fused = farm.json("compile", path, "--target", target, "--emit=fused")["emitted"]
        assert (fused.count("grouped.conv2d("), fused.count("chain.link(")) == (2, links)
    found = [client.compile(path, target=each).run(**inputs)["y"] for each in (chained, apart)]
    np.testing.assert_array_equal(*found)
    # A value near a tie may round the other way, and then moves those after it by a step.
    expected = agreement.run_onnxruntime(path, inputs)["y"]
    assert np.mean(found[0] != expected) < 0.01
    np.testing.assert_allclose(found[0], expected, 0, 2.01 * np.diff(np.unique(expected)).min())


@pytest.mark.parametrize("activations", [QuantType.QInt8, QuantType.QUInt8])
def test_bytes_stay_bytes_through_a_pool_and_two_branches(
    farm, client, save, tmp_path, activations
):
    graph, inputs = GraphBuilder(), {"x": normal(1, 3, 37, 41)}
    graph.input("x", inputs["x"].shape)
    stem = graph.node("Conv", "x", graph.weight(24, 3, 7, 7, spread=0.1), pads=[3] * 4)
    pooled = graph.node("MaxPool", stem, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    branches = (graph.node("Conv", pooled, graph.weight(8, 24, 1, 1, spread=0.3)) for _ in "ab")
    path = write_quantized(
        save(graph.model(graph.node("Add", *branches, output="y"))),
        [inputs],
        tmp_path / "bytes.onnx",
        activation_type=activations,
    )
    fused = farm.json("compile", path, "--emit=fused")["emitted"]
    images = re.findall(r"Tensor\[\(1, (?:37, 41|19, 21), \d+\), (\w+)\]", fused)
    assert Counter(images) == {"uint8": 4, "float32": 1}  # The floats are the output.
    found = client.compile(path).run(**inputs)["y"]
    expected = agreement.run_onnxruntime(path, inputs)["y"]
    assert np.mean(found != expected) < 0.01
    np.testing.assert_allclose(found, expected, 0, 2.01 * np.diff(np.unique(expected)).min())
