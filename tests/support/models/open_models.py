"""A small model whose inputs share open dimensions."""

import onnx

from tests.support.models.builder import GraphBuilder
from tests.support.models.inputs import Tensors, normal


def scorer() -> onnx.ModelProto:
    """y = softmax(x @ w + bias), over the tokens."""
    graph = GraphBuilder()
    x, bias = graph.input("x", ["batch", "tokens", 8]), graph.input("bias", ["batch", "tokens"])
    scores = graph.node("Add", graph.node("MatMul", x, graph.weight(8, spread=1)), bias)
    return graph.model(graph.node("Softmax", scores, output="y"))


def scorer_inputs(batch: int, tokens: int) -> Tensors:
    return {"x": normal(batch, tokens, 8), "bias": normal(batch, tokens)}
