"""Builds models of ONNX Runtime's own operators, whose inputs have open dimensions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import helper

from tests.support.models.builder import GraphBuilder
from tests.support.models.inputs import Tensors

DOMAIN = "com.microsoft"

Sizes = Mapping[str, int]


class MicrosoftGraph(GraphBuilder):
    """A graph of many nodes, each of which is a case: all that they give are outputs."""

    def __init__(self) -> None:
        super().__init__(opset=21)
        self.outputs: list[str] = []
        self._makers: dict[str, Callable[[Sizes], NDArray[Any]]] = {}

    def given(
        self,
        *shape: int | str,
        dtype: DTypeLike = np.float32,
        values: Callable[..., ArrayLike] | None = None,
    ) -> str:
        """An input. `values` gets the sizes by name; by default they are random."""
        seed = len(self._makers)
        name = self.input(f"input{seed}", shape, dtype)

        def make(sizes: Sizes) -> NDArray[Any]:
            if values is not None:
                return np.asarray(values(**sizes)).astype(dtype)
            extents = [sizes[each] if isinstance(each, str) else each for each in shape]
            random = np.random.default_rng(seed)
            if np.dtype(dtype).kind == "f":
                return random.standard_normal(extents).astype(dtype)
            return random.integers(256, size=extents).astype(dtype)

        self._makers[name] = make
        return name

    def integers(self, *shape: int, dtype: DTypeLike = np.uint8) -> str:
        """Weights. Signed ones have seven bits, so that no processor's sums saturate."""
        low, high = (-63, 64) if np.dtype(dtype).kind == "i" else (0, 256)
        return self.constant(self._random.integers(low, high, shape).astype(dtype))

    def case(
        self, op: str, *inputs: str, outputs: Sequence[int] = (0,), **attributes: Any
    ) -> list[str]:
        """Adds a node that has the outputs at these positions."""
        attributes.setdefault("domain", DOMAIN)
        label = f"{op}_{len(self._graph.node)}"
        names = [f"{label}:{i}" if i in outputs else "" for i in range(max(outputs) + 1)]
        self._graph.node.append(helper.make_node(op, inputs, names, name=label, **attributes))
        self.outputs += filter(None, names)
        return names

    def finished(self) -> onnx.ModelProto:
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid(DOMAIN, 1)]
        model = helper.make_model(self._graph, opset_imports=opsets, ir_version=10)
        model.graph.output.extend(map(helper.make_empty_tensor_value_info, self.outputs))
        return model

    def inputs_at(self, **sizes: int) -> Tensors:
        return {name: make(sizes) for name, make in self._makers.items()}
