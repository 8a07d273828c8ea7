"""Products and convolutions under --precision bfloat16, which some processors take in pairs."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from tests.support.models import agreement
from tests.support.models.builder import GraphBuilder

HAS_PAIRS = "avx512_bf16" in Path("/proc/cpuinfo").read_text().split()
IN_PAIRS = pytest.param(
    "llvm -mcpu=x86-64-v4 -dot-products=avx512bf16",
    marks=pytest.mark.skipif(not HAS_PAIRS, reason="no avx512_bf16"),
)

# The operator, the shapes of its operands and its attributes. Most depths are odd.
LAYERS = [
    ("MatMul", (2, 7, 1), (1, 5), {}),
    ("MatMul", (19, 65), (65, 70), {}),
    ("MatMul", (1, 2051), (2051, 130), {}),
    ("MatMul", (3, 9, 32), (3, 32, 11), {}),
    ("Conv", (1, 3, 33, 35), (20, 3, 7, 7), {"strides": [2, 2], "pads": [3] * 4}),
    ("Conv", (2, 64, 9, 9), (70, 64, 3, 3), {"pads": [1, 0, 0, 1]}),
    ("Conv", (1, 10, 9, 9), (6, 5, 3, 3), {"group": 2, "dilations": [2, 2]}),
]


def layers():
    """Small integers, whose products and sums are exact in any order."""
    graph, random, inputs, outputs = GraphBuilder(), np.random.default_rng(0), {}, []
    for number, (op, left, right, attributes) in enumerate(LAYERS):
        x, w = (np.float32(random.integers(-9, 10, shape)) for shape in (left, right))
        inputs[graph.input(f"x{number}", left)] = x
        outputs.append(graph.node(op, f"x{number}", graph.constant(w), **attributes))
    return graph.model(*outputs), inputs


@pytest.mark.parametrize("target", ["llvm -mcpu=x86-64-v3 -winograd=0", IN_PAIRS])
def test_sums_are_rounded_once_and_an_infinity_stays_in_its_windows(client, save, target):
    model, inputs = layers()
    inputs["x1"][5, 0] = inputs["x4"][0, 0, 16, 16] = np.inf
    expected = agreement.run_onnxruntime(save(model), inputs)
    found = client.compile(model, target=target, precision="bfloat16").run(**inputs)
    for name, exact in expected.items():
        rounded = [np.float32(each.astype(ml_dtypes.bfloat16)) for each in (found[name], exact)]
        np.testing.assert_array_equal(*rounded, name)


@pytest.mark.parametrize(
    ("processor", "flags", "is_used"),
    [
        ("znver4", ["--precision=bfloat16"], True),
        ("sapphirerapids", ["--precision=bfloat16"], False),  # It would halve the peak.
        ("znver4", ["--precision=float16"], False),
    ],
)
def test_pairs_serve_where_they_are_asked_for_and_faster(farm, save, processor, flags, is_used):
    target = f"--target=llvm -mcpu={processor}"
    code = farm.json("compile", save(layers()[0]), target, *flags, "--emit=asm")["emitted"]
    assert ("vdpbf16ps" in code) == is_used


def test_a_model_of_bfloat16_keeps_its_denormals(client):
    graph = GraphBuilder(opset=21)
    x = np.full((3, 4), 2.0**-130, ml_dtypes.bfloat16)
    weights = graph.constant(np.full((4, 5), 2.0**100, ml_dtypes.bfloat16))
    y = graph.node("MatMul", graph.input("x", x.shape, x.dtype), weights)
    assert np.all(client.compile(graph.model(y)).run(x)[y] == 2.0**-28)
