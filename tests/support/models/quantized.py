"""Quantises a model to int8 with ONNX Runtime's tool, as a user would."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from onnxruntime import quantization

from tests.support.models.inputs import Tensors


class _Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, samples: Iterable[Tensors]) -> None:
        self._samples = iter(samples)

    def get_next(self) -> Tensors | None:
        return next(self._samples, None)


def write_quantized(model: Path, samples: Iterable[Tensors], path: Path, **options: Any) -> Path:
    """The ranges are those that `samples` give, and the options those of `quantize_static`.

    By default it writes pairs of QuantizeLinear and DequantizeLinear.
    """
    quantization.quantize_static(model, path, _Calibration(samples), **options)
    return path
