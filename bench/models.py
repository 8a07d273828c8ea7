"""Whole models, and chains of convolutions, beside the peers."""

import os
import statistics
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from bench.chart import chart_of
from bench.interval import median_with_interval
from bench.open_shapes import of_any_size
from bench.race import Race, race
from bench.suite import Setting, Table, Workload
from tests.support.models.agreement import save_tensors
from tests.support.models.builder import GraphBuilder
from tests.support.models.catalog import FAMILIES
from tests.support.models.inputs import normal, tokens

_PEERS = ["ONNX Runtime", "OpenVINO"]
_NCNN = ["ncnn"]  # Its converter refuses some models.
_CHAIN_LENGTH = 8


def measure_models(setting: Setting) -> Table:
    table, races = _compare(setting, setting.workloads(), [1, 2], [*_NCNN, "IREE"])
    if os.environ.get("TENON_UPDATE_DOCS"):
        groups = {
            title: {engine: statistics.median(times) for engine, times in each.ms.items()}
            for (title, threads), each in races.items()
            if threads == 1
        }
        title = "Speed on one thread, in float32: a longer bar is faster"
        Path("docs/speed.svg").write_text(chart_of(title, groups))
    return table


def measure_families(setting: Setting) -> Table:
    workloads = []
    for title, name in FAMILIES.items():
        folder = Path(os.environ["TENON_MODELS"], name)
        inputs = dict(np.load(folder / "inputs.npz"))
        saved = save_tensors(setting.scratch / f"{name}.npz", inputs)
        workloads.append(Workload(title, folder / "model.onnx", inputs, saved))
    return _compare(setting, workloads, [1, 2], _NCNN, seconds=0.15)[0]


def measure_shapes(setting: Setting) -> Table:
    images = {"1x3x199x257": normal(1, 3, 199, 257), "8x3x224x224": normal(8, 3, 224, 224)}
    workloads = [
        setting.custom(f"{usual.title}, {shape}", of_any_size(usual.model), {"input": image})
        for usual in setting.workloads()
        for shape, image in images.items()
        if "input" in usual.inputs
    ]
    encoder = onnx.load(setting.workload("MiniLM-L6, 128 tokens").model)
    workloads += [
        setting.custom(f"MiniLM-L6, {count} tokens", encoder, tokens(1, count, vocabulary=30522))
        for count in (16, 384)
    ]
    return _compare(setting, workloads, [1, 2])[0]


def measure_convolutions(setting: Setting) -> Table:
    chains = [_chain(setting, 56, 64), _chain(setting, 14, 256)]
    return _compare(setting, chains, [1])[0]


def _compare(
    setting: Setting,
    workloads: Sequence[Workload],
    thread_counts: Sequence[int],
    others: Sequence[str] = (),
    seconds: float = 0.3,
) -> tuple[Table, dict[tuple[str, int], Race]]:
    engines = ["Tenon", *_PEERS, *others]
    table = Table(["Median, ms", "Threads", *engines, "Speed-up (95% interval)"])
    races = {}
    with setting.cold_farm() as farm:
        for threads in thread_counts:
            for workload in workloads:
                each = race(farm, workload, threads, _PEERS, optional=others, seconds=seconds)
                races[workload.title, threads] = each
                speedup = median_with_interval(each.speedups(engines[1:]), ".2f")
                table.add(workload.title, threads, *map(each.median, engines), speedup)
                table.notes |= each.notes
    rounds = zip(*(each.speedups(engines[1:]) for each in races.values()), strict=True)
    geomean = median_with_interval(map(statistics.geometric_mean, rounds), ".2f")
    table.add("**Geomean**", *[""] * (len(engines) + 1), geomean)
    return table, races


def _chain(setting: Setting, side: int, channels: int) -> Workload:
    graph = GraphBuilder()
    x = graph.input("x", [1, channels, side, side])
    for _ in range(_CHAIN_LENGTH):
        weight = graph.weight(channels, channels, 3, 3, spread=(6 / (9 * channels)) ** 0.5)
        x = graph.node("Conv", x, weight, graph.weight(channels, spread=0.1), pads=[1] * 4)
        x = graph.node("Relu", x)
    title = f"{_CHAIN_LENGTH} layers of {side}x{side}x{channels}"
    return setting.custom(title, graph.model(x), {"x": normal(1, channels, side, side)})
