"""ONNX's node tests, with the axes of their inputs made open."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import numpy_helper

from tests.support.models.inputs import Tensors
from tests.support.models.onnx_suite import DATA

# Their other inputs are weights in any real model.
_WEIGHTED = (
    *(
        "BatchNormalization",
        "Conv",
        "ConvInteger",
        "ConvTranspose",
        "DeformConv",
        "GRU",
        "GroupNormalization",
    ),
    *("InstanceNormalization", "LSTM", "QLinearConv", "RNN"),
)
# By the operator and the input: how many of the last axes decide a rank or a method.
_FIXED_AXES = {
    ("ConstantOfShape", 0): 1,
    ("DFT", 0): 1,
    ("Det", 0): 2,
    ("GatherND", 1): 1,
    ("STFT", 0): 1,
    ("ScatterND", 1): 1,
}
# Their small vectors of floats are settings.
_SET_BY_FLOATS = ("NonMaxSuppression", "Resize", "Upsample")


@dataclass(frozen=True)
class OpenCase:
    model: onnx.ModelProto
    inputs: Tensors
    expected: Tensors


def _read(name: str, kind: str, ports: list[str]) -> Tensors:
    folder = DATA / "node" / name / "test_data_set_0"
    files = (folder / f"{kind}_{index}.pb" for index in range(len(ports)))
    arrays = (numpy_helper.to_array(onnx.load_tensor(path)) for path in files)
    return dict(zip(ports, arrays, strict=True))


def open_case(name: str) -> OpenCase:
    """Each axis gets a name of its own. Weights, and settings such as axes, become constants."""
    model = onnx.load(DATA / "node" / name / "model.onnx")
    graph, op = model.graph, model.graph.node[0].op_type
    inputs = _read(name, "input", [port.name for port in graph.input])
    expected = _read(name, "output", [port.name for port in graph.output])
    for position, port in enumerate(list(graph.input)):
        value = inputs[port.name]
        is_setting = value.ndim <= 1 and (value.dtype == np.int64 or op in _SET_BY_FLOATS)
        is_setting |= value.ndim == 0 and value.dtype == np.int32
        if position > 0 and (op in _WEIGHTED or is_setting):
            graph.input.remove(port)
            graph.initializer.append(numpy_helper.from_array(inputs.pop(port.name), port.name))
        else:
            for axis in range(value.ndim - _FIXED_AXES.get((op, position), 0)):
                port.type.tensor_type.shape.dim[axis].dim_param = f"{port.name}_{axis}"
    for port in graph.output:
        port.type.tensor_type.ClearField("shape")
    return OpenCase(model, inputs, expected)
