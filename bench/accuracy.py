"""Whether `check --layers` and `--keep auto` find faults that are planted in real models."""

import json
import random
import statistics
import time
from pathlib import Path
from typing import Any

import onnx
from onnxruntime.quantization import quantize_dynamic

from bench.suite import Setting, Table, Workload
from tests.support.farm import Farm
from tests.support.models.planted import overflow_sites, scaled, scales_of, with_overflow
from tests.support.models.quantized import write_quantized

_PLACES = 10
_FACTORS = (8, 16)
_COLD_RUNS = 3


def measure_layers(setting: Setting) -> Table:
    resnet, minilm = map(setting.workload, ["ResNet-50", "MiniLM-L6, 128 tokens"])
    static, dynamic = setting.scratch / "static.onnx", setting.scratch / "dynamic.onnx"
    write_quantized(resnet.model, [resnet.inputs], static, per_channel=True)
    quantize_dynamic(minilm.model, dynamic)
    table = Table(["Planted", "In", "Its node is `worst_layer`", "Median time, s"])
    with setting.cold_farm() as farm:
        for factor in _FACTORS:
            planted = f"A scale, {factor} times too large or small"
            table.add(planted, "ResNet-50, int8", *_scales(farm, resnet, static, factor))
            table.add(planted, "MiniLM-L6, int8", *_scales(farm, minilm, dynamic, factor))
        found, mended = _overflows(farm, resnet, setting.scratch / "half.onnx")
    table.add("An overflow", "ResNet-50, float16", *found)
    table.notes.add(mended)

    seconds = []
    for run in range(_COLD_RUNS):
        with setting.cold_farm(f"farm{run}") as farm:
            seconds.append(_check(farm, resnet, resnet.model, "--layers")[1])
    table.notes.add(f"on a new farm, ResNet-50's layers take {statistics.median(seconds):.1f} s")
    return table


def _check(farm: Farm, workload: Workload, model: Path, *flags: object) -> tuple[Any, float]:
    start = time.perf_counter()
    result = farm.call("check", model, "--input", workload.inputs_file, *flags, "--json")
    return json.loads(result.stdout)["cases"][0], time.perf_counter() - start


def _summary(trials: list[tuple[bool, float]]) -> tuple[str, str]:
    found, seconds = zip(*trials, strict=True)
    return f"{sum(found)} of {len(found)}", f"{statistics.median(seconds):.1f}"


def _scales(farm: Farm, original: Workload, quantized: Path, factor: float) -> tuple[str, str]:
    model, path = onnx.load(quantized), quantized.with_stem("spoiled")
    trials = []
    places = random.Random(0).sample(sorted(scales_of(model).items()), _PLACES)
    for number, (scale, nodes) in enumerate(places):
        onnx.save(scaled(model, {scale: 1 / factor if number % 2 else factor}), path)
        case, seconds = _check(farm, original, path, "--layers", "--against", original.model)
        trials.append((case["worst_layer"] in nodes, seconds))
    return _summary(trials)


def _overflows(farm: Farm, original: Workload, path: Path) -> tuple[tuple[str, str], str]:
    model = onnx.load(original.model)
    trials, kept = [], []
    for site in random.Random(0).sample(overflow_sites(model), _PLACES):
        onnx.save(with_overflow(model, site), path)
        flags = "--precision=float16", "--layers", "--keep=auto"
        case, seconds = _check(farm, original, path, *flags)
        is_named = (case["worst_layer"], case["worst_cause"]) == (site[0].name, "overflow")
        trials.append((is_named, seconds))
        if case["status"] == "passed":
            kept.append(len(case["keep"]["nodes"]))
    most = max(kept, default=0)
    return _summary(
        trials
    ), f"`--keep auto` mends {len(kept)} of the overflows, with at most {most} nodes"
