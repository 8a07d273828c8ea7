"""ONNX Runtime at its best, timed as the runner times Tenon."""

import statistics
import time

import onnx
import onnxruntime

from bench.suite import Workload

_WARM_UP_CALLS = 2
_SAMPLES = 20
_SECONDS = 0.5


class Peer:
    """One model at one thread count."""

    def __init__(self, workload: Workload, threads: int) -> None:
        self._workload = workload
        self._threads = threads
        # Fixed dimensions let it fold more, but can hide the patterns that it fuses: try both.
        self._dimensions = min(
            [_dimensions_of(workload), {}], key=lambda fixed: min(self._sample_ms(fixed))
        )

    def median_ms(self) -> float:
        return statistics.median(self._sample_ms(self._dimensions))

    def _sample_ms(self, dimensions: dict[str, int]) -> list[float]:
        # The session ends with this call, so that its threads do not spin while Tenon is timed.
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.execution_mode = onnxruntime.ExecutionMode.ORT_SEQUENTIAL
        options.intra_op_num_threads = self._threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "1")
        for name, extent in dimensions.items():
            options.add_free_dimension_override_by_name(name, extent)
        session = onnxruntime.InferenceSession(
            self._workload.model, options, providers=["CPUExecutionProvider"]
        )
        binding = session.io_binding()
        for name, values in self._workload.inputs.items():
            binding.bind_cpu_input(name, values)
        for output in session.get_outputs():
            binding.bind_output(output.name)

        for _ in range(_WARM_UP_CALLS):
            session.run_with_iobinding(binding)
        samples: list[float] = []
        while len(samples) < _SAMPLES or sum(samples) < _SECONDS:
            start = time.perf_counter()
            session.run_with_iobinding(binding)
            samples.append(time.perf_counter() - start)
        return [seconds * 1e3 for seconds in samples]


def _dimensions_of(workload: Workload) -> dict[str, int]:
    """Returns the values that the inputs give to the model's open dimensions."""
    return {
        dimension.dim_param: workload.inputs[port.name].shape[axis]
        for port in onnx.load(workload.model).graph.input
        for axis, dimension in enumerate(port.type.tensor_type.shape.dim)
        if dimension.dim_param
    }
