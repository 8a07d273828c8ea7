"""Faults of precision, planted in a copy of a model."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import numpy_helper

_PRODUCTS = ("Conv", "MatMul", "Gemm")


def copy_of(model: onnx.ModelProto) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    return copy


def scaled(model: onnx.ModelProto, factors: dict[str, float]) -> onnx.ModelProto:
    """With each of these initializers multiplied by its factor."""
    copy = copy_of(model)
    for tensor in copy.graph.initializer:
        if tensor.name in factors:
            values = numpy_helper.to_array(tensor)
            values = np.asarray(values * factors[tensor.name], values.dtype)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    return copy


def scales_of(model: onnx.ModelProto) -> dict[str, set[str]]:
    """The scales of a quantised model's weights and results, each with the nodes that apply it.

    A product applies the scale of its weights.
    """
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer}
    producers = {name: node for node in graph.node for name in node.output}
    scales: dict[str, set[str]] = {}
    for node in graph.node:
        source = producers.get(node.input[-1 if len(node.input) < 2 else 1]) if node.input else None
        if node.op_type == "QuantizeLinear" and node.input[0] not in weights:
            scales.setdefault(node.input[1], set()).add(node.name)
        elif node.op_type == "MatMulInteger" and node.input[1] in weights:
            scales[node.input[1].removesuffix("quantized") + "scale"] = {node.name}
        elif node.op_type in _PRODUCTS and source and source.input[0] in weights:
            scales[source.input[1]] = {node.name}
    return scales


def overflow_sites(model: onnx.ModelProto) -> list[Sequence[onnx.NodeProto]]:
    """Each convolution whose result only a ReLU reads, which only another convolution reads."""
    readers: dict[str, list[onnx.NodeProto]] = {}
    for node in model.graph.node:
        for name in node.input:
            readers.setdefault(name, []).append(node)
    sites: list[Sequence[onnx.NodeProto]] = []
    for node in model.graph.node:
        site = [node]
        while len(site) < 3 and len(after := readers.get(site[-1].output[0], [])) == 1:
            site += after
        if [each.op_type for each in site] == ["Conv", "Relu", "Conv"]:
            sites.append(site)
    return sites


def with_overflow(model: onnx.ModelProto, site: Sequence[onnx.NodeProto]) -> onnx.ModelProto:
    """The same function, whose tensors between the two convolutions pass float16's range."""
    gain = 2.0**18
    return scaled(model, dict.fromkeys(site[0].input[1:], gain) | {site[2].input[1]: 1 / gain})


def anonymous(model: onnx.ModelProto) -> onnx.ModelProto:
    """With numbers for the names of all tensors and nodes."""
    copy = copy_of(model)
    graph = copy.graph
    numbers = {"": ""}

    def renamed(name: str) -> str:
        return numbers.setdefault(name, f"t{len(numbers)}")

    for position, node in enumerate(graph.node):
        node.name = f"n{position}"
        node.input[:] = [renamed(name) for name in node.input]
        node.output[:] = [renamed(name) for name in node.output]
    for port in *graph.input, *graph.output:
        port.name = renamed(port.name)
    for tensor in graph.initializer:
        tensor.name = renamed(tensor.name)
    del graph.value_info[:]
    return copy
