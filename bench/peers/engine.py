"""What each peer's module is given and gives back, and how that is timed."""

import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray

_WARM_UP_SECONDS = 0.05
_TRIAL_SECONDS = 0.3


@dataclass(frozen=True)
class Task:
    model: Path
    inputs: dict[str, NDArray[Any]]
    threads: int
    scratch: Path  # The same for each thread count, so that a model is converted once.

    def ordered_inputs(self) -> list[NDArray[Any]]:
        return [self.inputs[port.name] for port in onnx.load(self.model).graph.input]

    def with_fixed_shapes(self) -> onnx.ModelProto:
        model = onnx.load(self.model)
        for port in model.graph.input:
            extents = self.inputs[port.name].shape
            for dimension, extent in zip(port.type.tensor_type.shape.dim, extents, strict=True):
                dimension.dim_value = extent
        for port in model.graph.output:
            for dimension in port.type.tensor_type.shape.dim:
                dimension.Clear()
        del model.graph.value_info[:]
        return onnx.shape_inference.infer_shapes(model, data_prop=True)

    def weights(self) -> NDArray[Any]:
        """For a model that is one matrix product."""
        (tensor,) = onnx.load(self.model).graph.initializer
        return onnx.numpy_helper.to_array(tensor).copy()


@dataclass(frozen=True)
class Engine:
    version: str
    call: Callable[[], object]  # With the inputs already in place.
    outputs: Callable[[], list[NDArray[Any]]]


def median_ms(engine: Engine, seconds: float) -> float:
    _sample(engine, _WARM_UP_SECONDS)
    return statistics.median(_sample(engine, seconds)) * 1e3


def fastest(engines: Iterable[Engine]) -> Engine:
    """Chooses among a peer's settings."""
    return min(engines, key=lambda engine: min(_sample(engine, _TRIAL_SECONDS, calls=5)))


def _sample(engine: Engine, seconds: float, calls: int = 1) -> list[float]:
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(samples) < calls:
        engine.call()
        samples.append(time.perf_counter() - start)
    return samples
