"""Runs an ONNX file through Tenon and through ONNX Runtime, and compares what they give."""

import tempfile
from pathlib import Path

import numpy as np
import onnxruntime  # After numpy, or it loads the machine's libstdc++, which is too old for onnx.

from tests.support.farm import Client
from tests.support.models.inputs import Tensors

# What the project promises of real models, as a share of an output's largest value.
REAL_MODEL_TOLERANCE = 1e-3


def tolerance_for(name: str) -> float:
    """Kokoro takes sines of thousands of radians in float32, so that ONNX Runtime with and without
    its rewrites differs from itself by 1.5e-3."""
    return 3e-3 if name == "kokoro" else REAL_MODEL_TOLERANCE


def save_tensors(path: Path, tensors: Tensors) -> Path:
    np.savez(path, allow_pickle=False, **tensors)
    return path


def run_tenon(client: Client, model: Path, inputs: Tensors, *flags: object) -> Tensors:
    with tempfile.TemporaryDirectory() as scratch:
        given = ["--input", save_tensors(Path(scratch, "in.npz"), inputs)] if inputs else []
        client.json("run", model, *given, "-o", Path(scratch, "out.npz"), *flags)
        with np.load(Path(scratch, "out.npz")) as outputs:
            return dict(outputs)


def run_onnxruntime(model: Path, inputs: Tensors) -> Tensors:
    """Runs the graph as it is written, with none of ONNX Runtime's rewrites."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


def require_agreement(found: Tensors, expected: Tensors, tolerance: float) -> None:
    """Raises AssertionError unless the two have the same names, types and values.

    A floating-point value may differ by `tolerance` times its tensor's largest finite one.
    """
    np.testing.assert_equal(list(found), list(expected), err_msg="the outputs' names differ")
    for name, values in expected.items():
        if values.dtype.kind == "f":
            atol = tolerance * float(np.abs(values[np.isfinite(values)]).max(initial=0))
            np.testing.assert_allclose(found[name], values, 0, atol, err_msg=name, strict=True)
        else:
            np.testing.assert_array_equal(found[name], values, err_msg=name, strict=True)
