"""Attention is one kernel however it is spelt, and gives what ONNX Runtime does."""

import numpy as np
import pytest

from tests.support.launches import count_launches
from tests.support.models.agreement import run_onnxruntime
from tests.support.models.builder import GraphBuilder
from tests.support.models.inputs import normal

TARGETS = ["cuda -arch=sm_80", "cuda -arch=sm_90"]
# What a result may be off by, as a share of the largest.
PRECISIONS = {None: 1e-5, "float16": 4e-3}
HEADS, WIDTH = 3, 16


def heads_of(graph, name, length, order):
    flat = graph.input(name, ["batch", length, HEADS * WIDTH])
    split = graph.node("Reshape", flat, graph.constant(np.array([0, 0, HEADS, WIDTH])))
    return graph.node("Transpose", split, perm=order)


def spelt_out(*, guards_nan):
    """As PyTorch's exporter writes scaled_dot_product_attention."""
    graph = GraphBuilder()
    root = graph.constant(np.float32(0.5))
    query = graph.node("Mul", heads_of(graph, "q", "queries", [0, 2, 1, 3]), root)
    key = graph.node("Mul", heads_of(graph, "k", "keys", [0, 2, 3, 1]), root)
    mask = graph.input("mask", ["batch", 1, "queries", "keys"])
    weights = graph.node("Softmax", graph.node("Add", graph.node("MatMul", query, key), mask))
    if guards_nan:
        zero = graph.constant(np.float32(0))
        weights = graph.node("Where", graph.node("IsNaN", weights), zero, weights)
    mixed = graph.node("MatMul", weights, heads_of(graph, "v", "keys", [0, 2, 1, 3]))
    return graph.model(graph.node("Transpose", mixed, perm=[0, 2, 1, 3]))


def as_one_operator():
    graph = GraphBuilder(opset=23)
    lengths = {"q": "queries", "k": "keys", "v": "keys"}
    operands = [heads_of(graph, name, length, [0, 2, 1, 3]) for name, length in lengths.items()]
    mask = graph.input("mask", ["batch", 1, "queries", "keys"])
    return graph.model(graph.node("Attention", *operands, mask))


MODELS = {
    "plain": lambda: spelt_out(guards_nan=False),
    "guarded": lambda: spelt_out(guards_nan=True),
    "operator": as_one_operator,
}


def inputs_of(queries, keys):
    """Row 0 sees only the last key, and row 1 none."""
    mask = normal(2, 1, queries, keys, seed=3)
    mask[:, :, 0, :-1] = mask[:, :, 1] = -np.inf
    lengths = {"q": queries, "k": keys, "v": keys}
    given = {n: normal(2, size, HEADS * WIDTH, seed=ord(n)) for n, size in lengths.items()}
    return given | {"mask": mask}


def require_close(found, expected, tolerance):
    ((found,), (expected,)) = found.values(), expected.values()
    np.testing.assert_allclose(found, expected, atol=tolerance * np.nanmax(np.abs(expected)))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("precision", PRECISIONS)
def test_masked_rows_and_tiles(client, save, name, target, precision):
    path, inputs = save(MODELS[name]()), inputs_of(70, 150)
    options = {"target": target, "emulate": True, **({"precision": precision} if precision else {})}
    model = client.compile(path, inputs, **options)
    assert model.emit("fused").count("matmul(") == 2
    (kernel,) = (each for each in model.emit("fused").split("fn (") if "softmax" in each)
    assert kernel.count("matmul(") == 2
    require_close(model.run(**inputs), run_onnxruntime(path, inputs), PRECISIONS[precision])


@pytest.mark.parametrize("precision", PRECISIONS)
def test_open_lengths(client, save, tmp_path, precision):
    path = save(spelt_out(guards_nan=True))
    options = {"target": "cuda", "emulate": True, **({"precision": precision} if precision else {})}
    opened = client.compile(path, **options)
    assert "ex2.approx.ftz" in opened.emit("ptx")
    opened.save(tmp_path / "open.tenon")
    model = client.compile(tmp_path / "open.tenon", emulate=True)
    for queries, keys in ((2, 1), (65, 64), (3, 131)):
        inputs = inputs_of(queries, keys)
        require_close(model.run(**inputs), run_onnxruntime(path, inputs), PRECISIONS[precision])


@pytest.mark.parametrize("target", TARGETS)
def test_huge_scores_pick_one_value(client, tmp_path, target):
    (tmp_path / "model.rly").write_text(
        """fn (%q: Tensor[(1, 16), float16], %k: Tensor[(200, 16), float16],
               %v: Tensor[(200, 8), float16]) {
             matmul(nn.softmax(matmul(%q, transpose(%k)) * 0.3f16), %v)
           }"""
    )
    k = (normal(200, 16) * 9000).astype(np.float16)
    v = normal(200, 8).astype(np.float16)
    model = client.compile(tmp_path / "model.rly", target=target, emulate=True)
    best = np.argmax(k.astype(np.float64) @ k[150].astype(np.float64))
    np.testing.assert_array_equal(model.run(k[150:151], k, v)["output0"][0], v[best])


@pytest.mark.parametrize(
    "body",
    [
        'matmul(cast(nn.softmax(cast(%0, dtype="float64")), dtype="float32"), %b)',
        "%1 = nn.softmax(%0); matmul(%1, %1)",
        "matmul(nn.softmax(%0), %0)",
        "matmul(nn.softmax(%0), transpose(%0))",
        "%1 = nn.softmax(%0); (matmul(%1, %b), %1)",
        "matmul(nn.softmax(%0, axis=0), %b)",
        "matmul(sqrt(nn.softmax(%0)), %b)",
    ],
)
def test_what_only_looks_like_attention_is_right(client, tmp_path, body):
    inputs = ", ".join(f"%{name}: Tensor[(16, 16), float32]" for name in "ab")
    (tmp_path / "model.rly").write_text(f"fn ({inputs}) {{ %0 = matmul(%a, %b); {body} }}")
    assert client.compile(tmp_path / "model.rly", target="cuda", emulate=True).check().passed


def test_a_large_one_with_an_odd_length_is_one_launch(farm, tmp_path):
    inputs = ", ".join(f"%{name}: Tensor[(12, 197, 64), float16]" for name in "qkv")
    body = "matmul(nn.softmax(matmul(%q, transpose(%k, axes=[0, 2, 1])) * 0.125f16), %v)"
    (tmp_path / "model.rly").write_text(f"fn ({inputs}) {{ {body} }}")
    assert count_launches(farm, tmp_path / "model.rly") == 1
