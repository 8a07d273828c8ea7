"""Artifacts that are compiled once for every size."""

import os
import statistics
from pathlib import Path

import numpy as np
import onnx

from bench.interval import median_with_interval
from bench.race import race
from bench.suite import Setting, Table, Workload
from bench.trust import comparison
from tests.support.farm import Farm
from tests.support.models import agreement
from tests.support.models.catalog import DATA_DECIDED
from tests.support.models.inputs import Tensors, normal, tokens

_TOKENS = [(1, 1), (1, 7), (1, 37), (1, 128), (3, 101), (8, 16), (2, 255), (1, 512)]
_IMAGES = [
    *[(1, 33, 33), (1, 64, 96), (8, 64, 64), (1, 127, 131)],
    *[(1, 224, 224), (1, 199, 257), (3, 161, 161), (1, 480, 353)],
]


def measure_open(setting: Setting) -> Table:
    """Beside a compile for each size."""
    encoder = setting.workload("MiniLM-L6, 128 tokens").model
    network = setting.scratch / "resnet.onnx"
    onnx.save(of_any_size(setting.workload("ResNet-18").model), network)
    models: dict[str, tuple[Path, dict[tuple[int, ...], Tensors]]] = {
        "MiniLM-L6": (encoder, {size: tokens(*size, vocabulary=30522) for size in _TOKENS}),
        "ResNet-18": (network, {(n, h, w): {"input": normal(n, 3, h, w)} for n, h, w in _IMAGES}),
    }
    table = Table(["Model", "Size", "Open, ms", "Speed over a compile for that size"])
    with setting.cold_farm() as farm:
        for title, (model, sizes) in models.items():
            artifact = setting.scratch / "open.tenon"
            farm.json("compile", model, "-o", artifact)
            speeds = []
            for size, inputs in sizes.items():
                ms, speed, interval = _beside_static(farm, model, artifact, inputs)
                speeds.append(speed)
                table.add(title, "x".join(map(str, size)), f"{ms:.1f}", f"{speed:.2f} {interval}")
            table.add(f"**{title}**", "Geomean", "", f"{statistics.geometric_mean(speeds):.2f}")
    return table


def measure_decided(setting: Setting) -> Table:
    """Models in which the data decides extents, beside ONNX Runtime."""
    peer = "ONNX Runtime"
    table = Table(["Median, ms", "Threads", "Tenon", peer, "Speed-up (95% interval)"])
    speedups = []
    with setting.cold_farm() as farm:
        workloads = [_compiled(farm, setting, title) for title in DATA_DECIDED]
        for threads in (1, 2):
            for workload in workloads:
                each = race(farm, workload, threads, [peer])
                speedups.append(each.speedups([peer]))
                speedup = median_with_interval(speedups[-1], ".2f")
                table.add(workload.title, threads, each.median("Tenon"), each.median(peer), speedup)
                table.notes |= each.notes
    rounds = map(statistics.geometric_mean, zip(*speedups, strict=True))
    table.add("**Geomean**", "", "", "", median_with_interval(rounds, ".2f"))
    return table


def of_any_size(path: Path) -> onnx.ModelProto:
    model = onnx.load(path)
    height, width = model.graph.input[0].type.tensor_type.shape.dim[2:]
    height.dim_param, width.dim_param = "height", "width"
    return model


def _beside_static(
    farm: Farm, model: Path, artifact: Path, inputs: Tensors
) -> tuple[float, float, str]:
    expected = agreement.run_onnxruntime(model, inputs)
    found = agreement.run_tenon(farm, artifact, inputs)
    agreement.require_agreement(found, expected, agreement.REAL_MODEL_TOLERANCE)
    given = ["--input", agreement.save_tensors(artifact.with_suffix(".npz"), inputs)]
    result = comparison(farm, model, *given, "--against", artifact)
    low, high = result["ratio_ci95"]
    return result["median_ms"] / result["ratio"], result["ratio"], f"({low:.2f} to {high:.2f})"


def _compiled(farm: Farm, setting: Setting, title: str) -> Workload:
    folder = Path(os.environ["TENON_MODELS"], DATA_DECIDED[title])
    inputs = dict(np.load(folder / "inputs.npz"))
    stem = setting.scratch / folder.name
    farm.json("compile", folder / "model.onnx", "-o", stem.with_suffix(".tenon"))
    saved = agreement.save_tensors(stem.with_suffix(".npz"), inputs)
    tolerance = agreement.tolerance_for(folder.name)
    return Workload(
        title, folder / "model.onnx", inputs, saved, stem.with_suffix(".tenon"), tolerance
    )
