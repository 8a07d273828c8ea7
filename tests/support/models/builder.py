"""Builds ONNX models whose weights come from a seed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import helper, numpy_helper


class GraphBuilder:
    """Collects a graph. Its methods add one thing each, and return the name of that value."""

    def __init__(self, *, opset: int = 17, seed: int = 0) -> None:
        self.opset = opset
        self._random = np.random.default_rng(seed)
        self._graph = onnx.GraphProto(name="main")

    def input(self, name: str, shape: Sequence[int | str], dtype: DTypeLike = np.float32) -> str:
        """An extent that is a string is an open dimension of that name."""
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._graph.input.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def constant(self, value: ArrayLike) -> str:
        """Python's floats become float32, and its integers int64."""
        array: NDArray[Any] = np.asarray(value)
        if array.dtype == np.float64 and not isinstance(value, np.ndarray):
            array = array.astype(np.float32)
        name = f"constant{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def weight(self, *shape: int, spread: float, mean: float = 0.0) -> str:
        """Uniform float32 values within `spread` of `mean`."""
        values = self._random.uniform(mean - spread, mean + spread, shape)
        return self.constant(values.astype(np.float32))

    def node(self, op: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        return self.node_with_outputs(op, inputs, [output], **attributes)[0]

    def node_with_outputs(
        self, op: str, inputs: Sequence[str], outputs: Sequence[str], **attributes: Any
    ) -> list[str]:
        """An output whose name is empty is named after the node."""
        name = f"/{op}_{len(self._graph.node)}"
        names = [output or f"{name}:{index}" for index, output in enumerate(outputs)]
        self._graph.node.append(helper.make_node(op, inputs, names, name=name, **attributes))
        return names

    def model(self, *outputs: str) -> onnx.ModelProto:
        opsets = [helper.make_opsetid("", self.opset)]
        version = helper.find_min_ir_version_for(opsets)
        domains = sorted({node.domain for node in self._graph.node} - {""})
        opsets += [helper.make_opsetid(domain, 1) for domain in domains]
        model = helper.make_model(self._graph, opset_imports=opsets, ir_version=version)
        model.graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        # Inference gives the outputs their types.
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
        del model.graph.value_info[:]
        return model
