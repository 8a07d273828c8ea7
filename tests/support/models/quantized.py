"""Quantises a model to int8 with ONNX Runtime's tool, as a user would."""

from collections.abc import Iterable
from pathlib import Path

from onnxruntime import quantization

from tests.support.models.inputs import Tensors


class _Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, samples: Iterable[Tensors]) -> None:
        self._samples = iter(samples)

    def get_next(self) -> Tensors | None:
        return next(self._samples, None)


def write_quantized(model: Path, samples: Iterable[Tensors], path: Path) -> Path:
    """Pairs of QuantizeLinear and DequantizeLinear, whose ranges are those that `samples` give."""
    quantization.quantize_static(
        model, path, _Calibration(samples), quant_format=quantization.QuantFormat.QDQ
    )
    return path
