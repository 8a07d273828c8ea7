"""Small ONNX models from their text, and a comparison of one artifact on several inputs."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser

import tenon
from tests.support.models.agreement import require_agreement, run_onnxruntime

_HEADER = '<ir_version: 10, opset_import: ["": 18, "own": 1]>\n'
_CONSTANTS = {
    "yes": np.array(True),
    "zero": np.array(0),
    "one": np.array(1),
    "minus_one": np.array(-1),
    "zeros": np.array([0]),
    "ones": np.array([1]),
    "minus_ones": np.array([-1]),
    "nought": np.array(0, np.float32),
}


def parse(text: str) -> onnx.ModelProto:
    """The text may use the names of `_CONSTANTS`, of which the plurals are vectors."""
    model = onnx.parser.parse_model(_HEADER + text)
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(value, name) for name, value in _CONSTANTS.items()
    )
    return model


def _as_tensors(outputs: Mapping[str, Any]) -> dict[str, Any]:
    tensors = {}
    for name, value in outputs.items():
        if isinstance(value, list):
            tensors[name] = np.array(len(value))
            tensors |= {f"{name}[{index}]": each for index, each in enumerate(value)}
        else:
            tensors[name] = value
    return tensors


def require_agreement_on(
    model: tenon.Model, path: Path, all_inputs: Iterable[dict[str, Any]], tolerance: float = 1e-5
) -> None:
    """Compares `model` with ONNX Runtime's run of `path`. A value may be a list of arrays."""
    for inputs in all_inputs:
        expected = run_onnxruntime(path, inputs)
        require_agreement(_as_tensors(model.run(inputs)), _as_tensors(expected), tolerance)
