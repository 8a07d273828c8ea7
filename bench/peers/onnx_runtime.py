"""ONNX Runtime, with all graph optimisations, spinning threads and bound tensors."""

import onnx
import onnxruntime

from bench.peers.engine import Engine, Task, fastest


def load(task: Task) -> Engine:
    given = {
        dimension.dim_param: task.inputs[port.name].shape[axis]
        for port in onnx.load(task.model).graph.input
        for axis, dimension in enumerate(port.type.tensor_type.shape.dim)
        if dimension.dim_param
    }
    # Fixed dimensions let it fold more, but can hide the patterns that it fuses: try both.
    return fastest(load_with(task, fixed) for fixed in (given, {}))


def load_with(task: Task, dimensions: dict[str, int]) -> Engine:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = onnxruntime.ExecutionMode.ORT_SEQUENTIAL
    options.intra_op_num_threads = task.threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "1")
    for name, extent in dimensions.items():
        options.add_free_dimension_override_by_name(name, extent)
    model = onnxruntime.InferenceSession(task.model, options, providers=["CPUExecutionProvider"])
    binding = model.io_binding()
    for name, values in task.inputs.items():
        binding.bind_cpu_input(name, values)
    for output in model.get_outputs():
        binding.bind_output(output.name)
    return Engine(
        onnxruntime.__version__,
        lambda: model.run_with_iobinding(binding),
        binding.copy_outputs_to_cpu,
    )
