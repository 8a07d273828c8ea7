"""Models in int8, beside the peers and beside Tenon's own float32."""

import os
import statistics
from dataclasses import replace
from pathlib import Path

from onnxruntime.quantization import QuantFormat, QuantType

from bench.interval import median_with_interval
from bench.race import race
from bench.suite import Setting, Table, Workload
from tests.support.models.catalog import QUANTIZED_MINILM
from tests.support.models.quantized import write_quantized

_PEERS = ["ONNX Runtime", "OpenVINO"]
_FLOAT = "Tenon in float32"
# A value near a tie rounds either way, and each such step moves the layers after it.
_TOLERANCE = 0.1


def measure_quantized(setting: Setting) -> Table:
    operators = {"quant_format": QuantFormat.QOperator, "activation_type": QuantType.QUInt8}
    encoder = setting.workload("MiniLM-L6, 128 tokens")
    dynamic = Path(os.environ["TENON_MODELS"], QUANTIZED_MINILM, "model.onnx")
    pairs = [
        _statically(setting, "ResNet-50", "QDQ"),
        _statically(setting, "MobileNetV2", "QDQ"),
        (replace(encoder, title="MiniLM-L6, dynamic", model=dynamic), encoder),
        _statically(setting, "ResNet-18", "QOperator", **operators),
    ]
    engines = ["Tenon", _FLOAT, *_PEERS]
    table = Table(["Median, ms", "Threads", *engines, "Over float32", "Over the faster peer"])
    over_float, over_peers = [], []
    with setting.cold_farm() as farm:
        for threads in (1, 2):
            for quantized, original in pairs:
                workload = replace(quantized, tolerance=_TOLERANCE)
                beside = replace(original, title=_FLOAT)
                each = race(farm, workload, threads, [], optional=_PEERS, beside=beside)
                over_float.append(each.speedups([_FLOAT]))
                right = [peer for peer in _PEERS if peer in each.ms]
                over_peers += [each.speedups(right)] if right else []
                table.add(
                    workload.title,
                    threads,
                    *map(each.median, engines),
                    median_with_interval(over_float[-1], ".2f"),
                    median_with_interval(over_peers[-1], ".2f") if right else "none",
                )
                table.notes |= each.notes
    table.add("**Geomean**", *[""] * (len(engines) + 1), _geomean(over_float), _geomean(over_peers))
    return table


def _statically(
    setting: Setting, title: str, form: str, **options: object
) -> tuple[Workload, Workload]:
    original = setting.workload(title)
    path = setting.scratch / f"{title}-{form}.onnx"
    write_quantized(original.model, [original.inputs], path, per_channel=True, **options)
    return replace(original, title=f"{title}, {form}", model=path), original


def _geomean(speedups: list[list[float]]) -> str:
    return median_with_interval(map(statistics.geometric_mean, zip(*speedups, strict=True)), ".2f")
