"""A small model for each family of operators, whose inputs can have any size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnx.parser
from numpy.typing import ArrayLike, NDArray

from tests.support.models.builder import GraphBuilder
from tests.support.models.inputs import Tensors, normal

GROWTH = 10

Body = Callable[..., Sequence[str]]  # Takes a graph and its inputs, and gives its outputs.


@dataclass(frozen=True)
class Case:
    title: str
    size: int  # The usual one.
    arrays: Callable[[int], Sequence[NDArray[Any]]]
    body: Body
    is_random: bool = False  # Then only the outputs' mean and spread can be compared.

    def inputs(self, size: int) -> Tensors:
        return {f"x{number}": array for number, array in enumerate(self.arrays(size))}

    def model(self) -> onnx.ModelProto:
        """Each extent that follows the size is open."""
        graph = GraphBuilder(opset=18)
        inputs = self.inputs(13)
        for (name, small), large in zip(inputs.items(), self.arrays(14), strict=True):
            pairs = zip(small.shape, large.shape, strict=True)
            graph.input(name, [a if a == b else f"size{a}" for a, b in pairs], small.dtype)
        return graph.model(*self.body(graph, *inputs))


def _op(op: str, *constants: ArrayLike | None, outputs: int = 1, **attributes: Any) -> Body:
    """One node, whose operands are the inputs and then these. None is left out."""

    def body(graph: GraphBuilder, *inputs: str) -> Sequence[str]:
        rest = ["" if each is None else graph.constant(each) for each in constants]
        return graph.node_with_outputs(op, [*inputs, *rest], [""] * outputs, **attributes)

    return body


def _floats(*shape: int | None) -> Callable[[int], list[NDArray[Any]]]:
    """One input, with the size in place of None."""
    return lambda size: [normal(*(size if each is None else each for each in shape))]


def _below(limit: int, *shape: int) -> NDArray[np.int64]:
    return np.random.default_rng(1).integers(limit, size=shape)


def _weights(*shape: int) -> NDArray[np.float32]:
    return normal(*shape, seed=2) / np.float32(np.sqrt(np.prod(shape[1:])))


def _boxes(count: int, side: float) -> NDArray[np.float32]:
    random = np.random.default_rng(3)
    low = random.uniform(0, 0.8 * side, (count, 2))
    high = low + random.uniform(0.02 * side, 0.2 * side, (count, 2))
    return np.concatenate([low, high], 1).astype(np.float32)


def _detections(size: int) -> list[NDArray[Any]]:
    """About one score in a thousand is above 3.1."""
    return [_boxes(size, 640)[None], normal(1, 80, size)]


def _regions(size: int) -> list[NDArray[Any]]:
    return [normal(1, 256, 50, 68), _boxes(size, 50), np.zeros(size, np.int64)]


def _unpooled(size: int) -> list[NDArray[Any]]:
    pooled = normal(size, 16, 28, 28)
    return [pooled, np.arange(pooled.size).reshape(pooled.shape) * 4]


def _sorted_whole(graph: GraphBuilder, x: str) -> Sequence[str]:
    return graph.node_with_outputs("TopK", [x, graph.node("Shape", x)], ["", ""])


def _recurrent(op: str, gates: int) -> Body:
    weights = _weights(gates * 256, 256)[None]
    return _op(op, weights, weights, hidden_size=256)


def _collected(graph: GraphBuilder, x: str) -> Sequence[str]:
    turn = onnx.parser.parse_graph(
        "turn (int64 i, bool go, float[16] state) => (bool again, float[16] next, float[16] row) {"
        " again = Identity(go) next = Neg(state) row = Tanh(next) }"
    )
    operands = [graph.node("Size", x), graph.constant(True), graph.constant(normal(16))]
    return graph.node_with_outputs("Loop", operands, ["", ""], body=turn)


def _attention(graph: GraphBuilder, x: str) -> Sequence[str]:
    scores = graph.node("MatMul", x, graph.node("Transpose", x, perm=[0, 1, 3, 2]))
    weights = graph.node("Softmax", graph.node("Mul", scores, graph.constant(0.125)))
    return [graph.node("MatMul", weights, x)]


def _shared_weight(graph: GraphBuilder, x: str) -> Sequence[str]:
    weight = graph.constant(_weights(512, 512))
    for _ in range(16):
        x = graph.node("Tanh", graph.node("MatMul", x, weight))
    return [x]


_ROWS = _floats(None, 768)
_VECTOR = _floats(None)
_IMAGES = _floats(None, 32, 56, 56)
_PADS: dict[str, Any] = {"pads": [1, 1, 1, 1]}

CASES = [
    # Selection and order.
    Case("TopK, 100 of n", 200_000, _VECTOR, _op("TopK", [100], outputs=2)),
    Case("TopK, 5 of 1,000 in n rows", 64, _floats(None, 1000), _op("TopK", [5], outputs=2)),
    Case("TopK, 2 of 8 in n rows", 4096, _floats(None, 8), _op("TopK", [2], outputs=2)),
    Case("TopK, all n", 20_000, _VECTOR, _sorted_whole),
    Case("ArgMax of n rows", 128, _ROWS, _op("ArgMax", axis=1)),
    Case("ArgMax over 21 channels", 16, _floats(1, 21, None, 512), _op("ArgMax", axis=1)),
    Case("Unique", 10_000, lambda n: [_below(n // 4, n)], _op("Unique", outputs=4)),
    Case("NonZero", 100_000, lambda n: [normal(n, 4) > 1], _op("NonZero")),
    Case("Compress", 10_000, lambda n: [normal(n, 32), normal(n) > 0], _op("Compress", axis=0)),
    Case("CumSum of a vector", 100_000, lambda n: [_below(9, n)], _op("CumSum", 0)),
    Case("CumSum down n rows", 128, _ROWS, _op("CumSum", 0)),
    Case(
        "NonMaxSuppression, n boxes by 80 classes",
        8400,
        _detections,
        _op("NonMaxSuppression", [100], [0.5], [3.1]),
    ),
    Case(
        "NonMaxSuppression, n candidates of one class",
        1000,
        lambda n: [_boxes(n, 640)[None], normal(1, 1, n)],
        _op("NonMaxSuppression", [2**63 - 1], [0.5]),
    ),
    # Indices from data.
    Case("Gather of n rows", 512, lambda n: [normal(5000, 384), _below(5000, n)], _op("Gather")),
    Case(
        "GatherElements",
        128,
        lambda n: [normal(n, 768), _below(768, n, 768)],
        _op("GatherElements", axis=1),
    ),
    Case("GatherND", 20_000, lambda n: [normal(500, 500), _below(500, n, 2)], _op("GatherND")),
    Case(
        "ScatterND of n rows",
        1000,
        lambda n: [normal(4 * n, 64), _below(4 * n, n, 1), normal(n, 64)],
        _op("ScatterND"),
    ),
    Case(
        "ScatterND of n elements",
        10_000,
        lambda n: [normal(n, 16), np.stack([_below(n, n), _below(16, n)], 1), normal(n)],
        _op("ScatterND"),
    ),
    Case(
        "ScatterElements that adds",
        2000,
        lambda n: [normal(n, 64), _below(n, n, 64), normal(n, 64)],
        _op("ScatterElements", reduction="add"),
    ),
    Case("MaxUnpool", 1, _unpooled, _op("MaxUnpool", kernel_shape=[2, 2], strides=[2, 2])),
    Case("OneHot", 128, lambda n: [_below(1000, n)], _op("OneHot", 1000, [0.0, 1.0])),
    # Sampling.
    Case("RoiAlign", 100, _regions, _op("RoiAlign", output_height=7, output_width=7)),
    Case(
        "GridSample",
        16,
        lambda n: [normal(1, 32, 64, 64), normal(1, n, 64, 2) / 2],
        _op("GridSample"),
    ),
    Case("Resize, linear", 1, _IMAGES, _op("Resize", None, [1.0, 1.0, 2.0, 2.0], mode="linear")),
    Case("Resize, nearest", 1, _IMAGES, _op("Resize", None, [1.0, 1.0, 2.0, 2.0])),
    Case("RandomUniformLike", 100_000, _VECTOR, _op("RandomUniformLike"), is_random=True),
    Case("RandomNormalLike", 100_000, _VECTOR, _op("RandomNormalLike"), is_random=True),
    # Element-wise operators, movement and reductions.
    Case("Add", 128, _ROWS, _op("Add", normal(768))),
    Case("Sigmoid", 128, _ROWS, _op("Sigmoid")),
    Case("Log", 128, lambda n: [np.abs(normal(n, 768)) + 1], _op("Log")),
    Case("Sin", 128, _ROWS, _op("Sin")),
    Case("Pow", 128, lambda n: [np.abs(normal(n, 768))], _op("Pow", 1.7)),
    Case("Transpose", 128, _ROWS, _op("Transpose")),
    Case("Concat", 128, lambda n: [normal(n, 768)] * 3, _op("Concat", axis=1)),
    Case("Slice", 128, _ROWS, _op("Slice", [1], [700], [1], [2])),
    Case("Pad, reflected", 1, _IMAGES, _op("Pad", [0, 0, 2, 2] * 2, mode="reflect")),
    Case("Tile", 128, _ROWS, _op("Tile", [2, 2])),
    Case("ReduceSum of rows", 128, _ROWS, _op("ReduceSum", [1])),
    Case("ReduceMax of columns", 128, _ROWS, _op("ReduceMax", [0])),
    Case("Softmax", 128, _ROWS, _op("Softmax")),
    Case("LayerNormalization", 128, _ROWS, _op("LayerNormalization", normal(768))),
    Case("InstanceNormalization", 1, _IMAGES, _op("InstanceNormalization", *[normal(32)] * 2)),
    # Products and windows.
    Case("MatMul", 64, _ROWS, _op("MatMul", _weights(768, 768))),
    Case("A weight used 16 times", 8, _floats(None, 512), _shared_weight),
    Case("Conv, 3x3", 1, _IMAGES, _op("Conv", _weights(32, 32, 3, 3), **_PADS)),
    Case("Conv, depthwise", 1, _IMAGES, _op("Conv", _weights(32, 1, 3, 3), group=32, **_PADS)),
    Case(
        "Conv, dilated by 24 on 20x20",
        1,
        _floats(None, 256, 20, 20),
        _op("Conv", _weights(256, 256, 3, 3), dilations=[24, 24], pads=[24] * 4),
    ),
    Case("ConvTranspose", 1, _IMAGES, _op("ConvTranspose", _weights(32, 16, 4, 4), strides=[2, 2])),
    Case("MaxPool", 1, _IMAGES, _op("MaxPool", kernel_shape=[3, 3], strides=[2, 2], **_PADS)),
    Case("AveragePool", 1, _IMAGES, _op("AveragePool", kernel_shape=[2, 2], strides=[2, 2])),
    Case("DFT of n rows of 512", 32, _floats(None, 512, 1), _op("DFT", onesided=1)),
    Case("Attention over n tokens", 512, _floats(1, 2, None, 64), _attention),
    # Recurrence.
    Case("LSTM of n steps", 100, _floats(None, 1, 256), _recurrent("LSTM", 4)),
    Case("GRU of n steps", 100, _floats(None, 1, 256), _recurrent("GRU", 3)),
    Case("RNN of n steps", 100, _floats(None, 1, 256), _recurrent("RNN", 1)),
    Case("A Loop that collects n outputs", 3000, _VECTOR, _collected),
]
