"""Whether a comparison tells the truth, and what tuning gains."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from bench.suite import Setting, Table
from tests.support.farm import Farm
from tests.support.models.builder import GraphBuilder
from tests.support.models.inputs import normal

_LAYERS = 20
_WIDTH = 128
_BUDGET = "45s"


def measure_verdicts(setting: Setting) -> Table:
    verdicts = ["faster", "no difference", "slower"]
    table = Table(["Comparisons", *map(str.capitalize, verdicts)])
    base = _layers(setting, _LAYERS)
    with setting.cold_farm() as farm:
        for title, model, count in (
            ("of a model with itself", base, 100),
            ("with 5% more work", _layers(setting, _LAYERS + 1), 10),
        ):
            found = Counter(
                comparison(farm, model, "--against", base)["verdict"] for _ in range(count)
            )
            table.add(f"{count} {title}", *(found[verdict] for verdict in verdicts))
    return table


def measure_tuning(setting: Setting) -> Table:
    table = Table(["Model", "Schedules tried", "Kernels changed", "Time after over before"])
    with setting.cold_farm() as farm:
        for workload in setting.workloads():
            job = [workload.model, "--input", workload.inputs_file]
            before = setting.scratch / "before.tenon"
            farm.json("compile", *job, "--no-tuning", "-o", before)
            tuned = farm.json("tune", *job, "--threads", 1, "--budget", _BUDGET)
            after = comparison(farm, *job, "--against", before)
            low, high = after["ratio_ci95"]
            ratio = f"{after['ratio']:.3f} ({low:.3f} to {high:.3f})"
            changed = f"{len(tuned['improved'])} of {tuned['kernels']}"
            table.add(workload.title, tuned["candidates"], changed, ratio)
    return table


def comparison(farm: Farm, *job: object) -> Any:
    """Unlike Farm.json, it takes the exit status of "slower"."""
    return json.loads(farm.call("bench", *job, "--threads", 1, "--no-check", "--json").stdout)


def _layers(setting: Setting, count: int) -> Path:
    """Equal products, one after the other."""
    graph = GraphBuilder()
    x = graph.input("x", [_WIDTH, _WIDTH])
    weight = graph.weight(_WIDTH, _WIDTH, spread=(3 / _WIDTH) ** 0.5)
    for _ in range(count):
        x = graph.node("MatMul", x, weight)
    return setting.custom(f"layers {count}", graph.model(x), {"x": normal(_WIDTH, _WIDTH)}).model
