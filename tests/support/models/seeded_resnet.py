"""A ResNet with seeded weights, made of the layers that the real ones have."""

import math
from collections.abc import Sequence

import onnx

from tests.support.models.builder import GraphBuilder

# For each residual block: its channels, as a multiple of the stem's, and its stride.
THREE_BLOCKS = ((1, 1), (2, 2), (2, 1))
RESNET_18 = ((1, 1), (1, 1), (2, 2), (2, 1), (4, 2), (4, 1), (8, 2), (8, 1))


def seeded_resnet(
    *,
    bottleneck: bool,
    width: int,
    image: tuple[int, int],
    batch: int | str = 1,
    seed: int = 0,
    blocks: Sequence[tuple[int, int]] = THREE_BLOCKS,
) -> onnx.ModelProto:
    """A stem of `width` channels, residual blocks and a classifier: `image` to `logits`."""
    graph = GraphBuilder(seed=seed)
    x = graph.input("image", [batch, 3, *image])
    x = graph.node("Relu", _convolve(graph, x, 3, width, kernel=7, stride=2))
    x = graph.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)

    channels = width
    for multiple, stride in blocks:
        inner = multiple * width
        outer = 4 * inner if bottleneck else inner
        if bottleneck:
            y = graph.node("Relu", _convolve(graph, x, channels, inner, kernel=1))
            y = graph.node("Relu", _convolve(graph, y, inner, inner, kernel=3, stride=stride))
            y = _convolve(graph, y, inner, outer, kernel=1)
        else:
            y = graph.node("Relu", _convolve(graph, x, channels, inner, kernel=3, stride=stride))
            y = _convolve(graph, y, inner, outer, kernel=3)
        if stride != 1 or channels != outer:
            x = _convolve(graph, x, channels, outer, kernel=1, stride=stride)
        x = graph.node("Relu", graph.node("Add", y, x))
        channels = outer

    x = graph.node("Flatten", graph.node("GlobalAveragePool", x))
    classifier = graph.weight(10, channels, spread=channels**-0.5), graph.weight(10, spread=0.5)
    return graph.model(graph.node("Gemm", x, *classifier, transB=1, output="logits"))


def _convolve(
    graph: GraphBuilder, x: str, inputs: int, outputs: int, *, kernel: int, stride: int = 1
) -> str:
    """A convolution and its batch norm, none of whose parameters is neutral."""
    spread = math.sqrt(6 / (inputs * kernel * kernel))
    weight = graph.weight(outputs, inputs, kernel, kernel, spread=spread)
    x = graph.node("Conv", x, weight, strides=[stride] * 2, pads=[kernel // 2] * 4)
    gain, variance = (graph.weight(outputs, mean=1, spread=0.5) for _ in range(2))
    bias, mean = (graph.weight(outputs, spread=0.5) for _ in range(2))
    return graph.node("BatchNormalization", x, gain, bias, mean, variance, momentum=0.9)
