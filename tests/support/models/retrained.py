"""The same network with other weights."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper


def write_with_other_weights(model: Path, path: Path) -> Path:
    """Copies a model, and scales each weight by its own factor. Scalars and integers stay."""
    random = np.random.default_rng(1)
    proto = onnx.load(model)
    for tensor in proto.graph.initializer:
        values = numpy_helper.to_array(tensor)
        if values.dtype.kind == "f" and values.size > 1:
            scaled = (values * random.uniform(0.9, 1.1, values.shape)).astype(values.dtype)
            tensor.CopyFrom(numpy_helper.from_array(scaled, tensor.name))
    onnx.save(proto, path)
    return path
