"""Kernels that take a row in whole vectors, and its ends in some other way."""

import numpy as np
import pytest

from tests.support.models.builder import GraphBuilder


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.uint8])
@pytest.mark.parametrize("width", [16, 53, "width"])
def test_planes_become_padded_pixels(client, dtype, width):
    graph, pads = GraphBuilder(opset=21), {2: (0, 0, 0, 0), 3: (1, 3, 0, 2), 4: (0, 20, 1, -2)}
    outputs = {}
    for planes, (top, left, bottom, right) in pads.items():
        x = graph.input(f"x{planes}", [2, planes, 3, width], dtype)
        pixels = graph.node("Transpose", graph.node("Add", x, x), perm=[0, 2, 3, 1])
        widths = graph.constant(np.int64([0, top, left, 0, 0, bottom, right, 0]))
        outputs[planes] = graph.node("Pad", pixels, widths, graph.constant(dtype(7)))
    model = client.compile(graph.model(*outputs.values()))
    random = np.random.default_rng(0)
    for size in [3, 17, 64] if width == "width" else [width]:
        inputs = {f"x{n}": random.integers(100, size=(2, n, 3, size)).astype(dtype) for n in pads}
        found = model.run(inputs)
        for planes, (top, left, bottom, right) in pads.items():
            pixels = 2 * inputs[f"x{planes}"].transpose(0, 2, 3, 1)[:, :, : size + min(right, 0)]
            widths = [(0, 0), (top, bottom), (left, max(right, 0)), (0, 0)]
            expected = np.pad(pixels, widths, constant_values=7)
            np.testing.assert_array_equal(found[outputs[planes]], expected, strict=True)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.uint8])
def test_rows_of_any_width_get_their_borders(client, dtype, mode):
    graph, random, inputs, expected = GraphBuilder(opset=21), np.random.default_rng(0), {}, {}
    for width, left, right in [(15, 1, 1), (17, 0, 3), (56, 2, 2), (61, 16, 0), (70, 17, 5)]:
        x = random.integers(100, size=(3, 4, width)).astype(dtype)
        name = graph.input(f"x{width}", ["batch", 4, width], dtype)
        widths = graph.constant(np.int64([0, 1, left, 0, 2, right]))
        inputs[name] = x
        padded = graph.node("Pad", graph.node("Add", name, name), widths, mode=mode)
        expected[padded] = np.pad(2 * x, [(0, 0), (1, 2), (left, right)], mode)
    found = client.compile(graph.model(*expected)).run(inputs)
    for name, values in expected.items():
        np.testing.assert_array_equal(found[name], values, name, strict=True)


@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.int16])
def test_narrow_elements_are_transposed_and_joined(client, dtype):
    graph, x = GraphBuilder(opset=21), np.random.default_rng(0).integers(-99, 99, (2, 37, 21))
    turned = graph.node("Transpose", graph.input("x", x.shape, dtype), perm=[0, 2, 1])
    joined = graph.node("Concat", "x", graph.node("Neg", "x"), "x", axis=2)
    found = client.compile(graph.model(turned, joined)).run(dtype(x))
    np.testing.assert_array_equal(found[turned], x.transpose(0, 2, 1))
    np.testing.assert_array_equal(found[joined], np.concatenate([x, -x, x], 2))


@pytest.mark.parametrize("shape", [(3, 5, 7, 9), (2, 3, 56, 56)])
def test_a_reduction_runs_on_through_adjacent_axes(client, shape):
    graph, x = GraphBuilder(opset=21), np.random.default_rng(0).integers(-9, 10, shape, np.int32)
    graph.input("x", shape, x.dtype)
    shifted = graph.node("Add", "x", graph.constant(x[0, 0, 0]))  # Its rows cannot be merged.
    expected = {
        graph.node("ReduceSum", name, graph.constant(np.int64(axes))): values.sum(
            axes, keepdims=True
        )
        for name, values in [("x", x), (shifted, x + x[0, 0, 0])]
        for axes in [(2, 3), (1, 3), (1, 2, 3)]
    }
    found = client.compile(graph.model(*expected)).run(x)
    for name, values in expected.items():
        np.testing.assert_array_equal(found[name], values, name)


@pytest.mark.parametrize("result", ["int8", "float32"])
def test_the_mean_of_integers_follows_a_product_that_is_open_on_both_sides(
    client, tmp_path, result
):
    """Floats would form a chain, as attention does."""
    (tmp_path / "model.rly").write_text(
        f"""def @main(%a: Tensor[(5, ?, ?), int8], %b: Tensor[(?, ?), int8]) {{
              %0 = matmul(%a, %b);
              cast(%0 - mean(%0, axis=[-1], keepdims=True), dtype="{result}")
            }}"""
    )
    random = np.random.default_rng(0)
    a, b = (random.integers(6, size=shape, dtype=np.int8) for shape in [(5, 7, 3), (3, 19)])
    (found,) = client.compile(tmp_path / "model.rly").run(a, b).values()
    np.testing.assert_array_equal(found, a @ b - (a @ b).sum(-1, keepdims=True) // 19)
