"""Models in int8 and in bfloat16, beside the peers and beside Tenon's own float32."""

import os
import statistics
from dataclasses import replace
from pathlib import Path

from onnxruntime.quantization import QuantFormat, QuantType

from bench.interval import median_with_interval
from bench.race import race
from bench.suite import Setting, Table, Workload
from tests.support.farm import Farm
from tests.support.models.catalog import QUANTIZED_MINILM
from tests.support.models.quantized import write_quantized

_PEERS = ["ONNX Runtime", "OpenVINO"]
_FLOAT = "Tenon in float32"
_ENCODER = "MiniLM-L6, 128 tokens"
# A value near a tie rounds either way, and each such step moves the layers after it.
_TOLERANCE = 0.1

_Pair = tuple[Workload, Workload]  # A model in few bits, and in float32.


def measure_quantized(setting: Setting) -> Table:
    encoder = setting.workload(_ENCODER)
    dynamic = Path(os.environ["TENON_MODELS"], QUANTIZED_MINILM, "model.onnx")
    pairs = [
        _statically(setting, "ResNet-50", "QDQ"),
        _statically(setting, "MobileNetV2", "QDQ"),
        (replace(encoder, title="MiniLM-L6, dynamic", model=dynamic), encoder),
    ]
    with setting.cold_farm() as farm:
        return _compare(farm, pairs, _PEERS)


def measure_forms(setting: Setting) -> Table:
    unsigned = {"activation_type": QuantType.QUInt8}
    operators = {"quant_format": QuantFormat.QOperator, **unsigned}
    pairs = [
        _statically(setting, "ResNet-18", "QDQ"),
        _statically(setting, "ResNet-50", "QDQ of uint8", **unsigned),
        _statically(setting, "ResNet-50", "QOperator", **operators),
        _statically(setting, "MobileNetV2", "QOperator", **operators),
    ]
    with setting.cold_farm() as farm:
        return _compare(farm, pairs, _PEERS)


def measure_bfloat16(setting: Setting) -> Table:
    pairs = []
    with setting.cold_farm() as farm:
        for original in map(setting.workload, ["ResNet-50", _ENCODER]):
            artifact = original.inputs_file.with_suffix(".tenon")
            given = ["--input", original.inputs_file, "--precision=bfloat16"]
            farm.json("compile", original.model, *given, "-o", artifact)
            pairs.append((replace(original, artifact=artifact), original))
        return _compare(farm, pairs, ["OpenVINO in bfloat16"])


def _compare(farm: Farm, pairs: list[_Pair], peers: list[str]) -> Table:
    """Any peer but the first may refuse a file."""
    engines = ["Tenon", _FLOAT, *peers]
    table = Table(["Median, ms", "Threads", *engines, "Speed-up (95% interval)", "Weights"])
    speedups = []
    for threads in (1, 2):
        for narrow, original in pairs:
            workload = replace(narrow, tolerance=_TOLERANCE)
            beside = replace(original, title=_FLOAT)
            each = race(farm, workload, threads, peers[:1], optional=peers[1:], beside=beside)
            speedups.append(each.speedups([peer for peer in peers if peer in each.ms]))
            speedup = median_with_interval(speedups[-1], ".2f")
            weights = f"{_weights_over_file(farm, workload):.2f}"
            table.add(workload.title, threads, *map(each.median, engines), speedup, weights)
            table.notes |= each.notes
    table.add("**Geomean**", *[""] * (len(engines) + 1), _geomean(speedups), "")
    return table


def _weights_over_file(farm: Farm, workload: Workload) -> float:
    precision = ["--precision=bfloat16"] if workload.artifact else []
    compiled = farm.json("compile", workload.model, "--input", workload.inputs_file, *precision)
    return int(compiled["prepared_bytes"]) / workload.model.stat().st_size


def _statically(setting: Setting, title: str, form: str, **options: object) -> _Pair:
    original = setting.workload(title)
    path = setting.scratch / f"{title}-{form}.onnx"
    write_quantized(original.model, [original.inputs], path, per_channel=True, **options)
    return replace(original, title=f"{title}, {form}", model=path), original


def _geomean(speedups: list[list[float]]) -> str:
    return median_with_interval(map(statistics.geometric_mean, zip(*speedups, strict=True)), ".2f")
