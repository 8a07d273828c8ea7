"""Kernels that make pixels of a few planes."""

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
