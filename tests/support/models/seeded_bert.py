"""A small BERT with seeded weights, in the two spellings that exporters give it."""

import math

import numpy as np
import onnx

from tests.support.models.builder import GraphBuilder

VOCABULARY = 101
_POSITIONS = 64
_EPSILON = 1e-12


def seeded_bert(*, opset: int, heads: int, head_size: int, seed: int = 0) -> onnx.ModelProto:
    """Embeddings and two encoder layers, with open dimensions `batch` and `sequence`.

    From opset 20 it has LayerNormalization, Gelu, a scale on both queries and keys, and a boolean
    mask. Before that, they are arithmetic, and the mask is added.
    """
    return _Bert(GraphBuilder(opset=opset, seed=seed), heads, head_size).build()


class _Bert:
    def __init__(self, graph: GraphBuilder, heads: int, head_size: int) -> None:
        self._graph = graph
        self._node = graph.node
        self._constant = graph.constant
        self._fused = graph.opset >= 20
        self._heads = heads
        self._head_size = head_size
        self._hidden = heads * head_size

    def build(self) -> onnx.ModelProto:
        ids, mask, types = (
            self._graph.input(name, ["batch", "sequence"], np.int64)
            for name in ("input_ids", "attention_mask", "token_type_ids")
        )
        x = self._embed(ids, types)
        bias = self._mask_bias(mask)
        for _ in range(2):
            x = self._layer_norm(self._node("Add", self._attention(x, bias), x))
            wide = self._gelu(self._dense(x, self._hidden, 4 * self._hidden))
            narrow = self._dense(wide, 4 * self._hidden, self._hidden)
            x = self._layer_norm(self._node("Add", narrow, x))
        model = self._graph.model(self._node("Identity", x, output="last_hidden_state"))
        # ONNX's inference loses the shape at the first Reshape, and a valid model states it.
        shape: list[int | str] = ["batch", "sequence", self._hidden]
        output_type = onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, shape)
        model.graph.output[0].type.CopyFrom(output_type)
        return model

    def _embed(self, ids: str, types: str) -> str:
        def look_up(rows: int, indices: str) -> str:
            return self._node("Gather", self._graph.weight(rows, self._hidden, spread=1), indices)

        zero, one = self._constant([0]), self._constant([1])
        all_positions = self._constant(np.arange(_POSITIONS)[None])
        positions = self._node("Slice", all_positions, zero, self._extent(ids, 1), one)
        x = self._node("Add", look_up(VOCABULARY, ids), look_up(2, types))
        return self._layer_norm(self._node("Add", x, look_up(_POSITIONS, positions)))

    def _mask_bias(self, mask: str) -> str:
        mask = self._unsqueeze(mask, [1, 2])
        lowest = self._constant(float(np.finfo(np.float32).min))
        if self._fused:
            keep = self._node("Cast", mask, to=onnx.TensorProto.BOOL)
            return self._node("Where", keep, self._constant(0.0), lowest)
        keep = self._node("Cast", mask, to=onnx.TensorProto.FLOAT)
        return self._node("Mul", self._node("Sub", self._constant(1.0), keep), lowest)

    def _attention(self, x: str, bias: str) -> str:
        def split_heads(order: list[int]) -> str:
            projected = self._dense(x, self._hidden, self._hidden)
            heads = self._reshape(projected, [self._heads, self._head_size])
            return self._node("Transpose", heads, perm=order)

        query, key, value = map(split_heads, ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]))
        if self._fused:
            scale = self._constant(self._head_size**-0.25)
            scores = self._node("MatMul", *(self._node("Mul", t, scale) for t in (query, key)))
        else:
            scale = self._constant(math.sqrt(self._head_size))
            scores = self._node("Div", self._node("MatMul", query, key), scale)
        weights = self._node("Softmax", self._node("Add", scores, bias), axis=3)
        mixed = self._node("Transpose", self._node("MatMul", weights, value), perm=[0, 2, 1, 3])
        return self._dense(self._reshape(mixed, [self._hidden]), self._hidden, self._hidden)

    def _dense(self, x: str, inputs: int, outputs: int) -> str:
        weight = self._graph.weight(inputs, outputs, spread=math.sqrt(6 / inputs))
        bias = self._graph.weight(outputs, spread=0.5)
        return self._node("Add", bias, self._node("MatMul", x, weight))

    def _layer_norm(self, x: str) -> str:
        gain = self._graph.weight(self._hidden, mean=1, spread=0.5)
        bias = self._graph.weight(self._hidden, spread=0.5)
        if self._fused:
            return self._node("LayerNormalization", x, gain, bias, epsilon=_EPSILON)
        centred = self._node("Sub", x, self._node("ReduceMean", x, axes=[-1]))
        squares = self._node("Pow", centred, self._constant(2.0))
        variance = self._node("ReduceMean", squares, axes=[-1])
        deviation = self._node("Sqrt", self._node("Add", variance, self._constant(_EPSILON)))
        scaled = self._node("Mul", self._node("Div", centred, deviation), gain)
        return self._node("Add", scaled, bias)

    def _gelu(self, x: str) -> str:
        if self._fused:
            return self._node("Gelu", x)
        erf = self._node("Erf", self._node("Div", x, self._constant(math.sqrt(2))))
        doubled = self._node("Mul", x, self._node("Add", erf, self._constant(1.0)))
        return self._node("Mul", doubled, self._constant(0.5))

    def _reshape(self, x: str, tail: list[int]) -> str:
        """Keeps the first two extents, which the graph reads from the tensor's shape."""
        extents = self._extent(x, 0), self._extent(x, 1), self._constant(tail)
        return self._node("Reshape", x, self._node("Concat", *extents, axis=0))

    def _extent(self, x: str, axis: int) -> str:
        extent = self._node("Gather", self._node("Shape", x), self._constant(axis))
        return self._unsqueeze(extent, [0])

    def _unsqueeze(self, x: str, axes: list[int]) -> str:
        if self._graph.opset >= 13:
            return self._node("Unsqueeze", x, self._constant(axes))
        return self._node("Unsqueeze", x, axes=axes)
