"""OpenVINO, with fixed shapes and its hint for latency."""

import importlib
import sys

from bench.peers.engine import Engine, Task, fastest


def load(task: Task, precision: str = "f32") -> Engine:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # It reports its use.
    openvino = importlib.import_module("openvino")
    core = openvino.Core()
    model = core.read_model(task.model)
    model.reshape({name: values.shape for name, values in task.inputs.items()})

    def compiled(*, pins: bool) -> Engine:
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": precision,
            "INFERENCE_NUM_THREADS": task.threads,
            "ENABLE_HYPER_THREADING": True,  # Or it leaves out cores of a virtual machine.
            "ENABLE_CPU_PINNING": pins,
        }
        request = core.compile_model(model, "CPU", settings).create_infer_request()
        for name, values in task.inputs.items():
            request.get_tensor(name).data[...] = values
        return Engine(
            openvino.__version__.partition("-")[0],
            lambda: request.infer(share_outputs=True),
            lambda: [tensor.data for tensor in request.output_tensors],
        )

    return fastest(compiled(pins=pins) for pins in (True, False))
