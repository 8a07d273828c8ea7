"""The runner's peak memory, against what a model needs."""

from dataclasses import dataclass

import onnx
from onnx import numpy_helper

from bench.suite import Setting, Table, Workload
from tests.support.daemon import children_of, status_bytes
from tests.support.farm import Farm

_ALLOWANCE = 100_000_000


@dataclass(frozen=True)
class Footprint:
    """In bytes."""

    peak: int
    prepared_weights: int
    largest_raw_tensor: int
    arena: int

    @property
    def limit(self) -> int:
        return self.prepared_weights + self.largest_raw_tensor + self.arena + _ALLOWANCE


def measure_memory(setting: Setting) -> Table:
    table = Table(["Model, in MB", "Prepared weights", "Largest tensor", "Arena", "Limit", "Peak"])
    for index, workload in enumerate(setting.workloads()):
        with setting.cold_farm(f"farm{index}") as farm:
            use = footprint(farm, workload)
        sizes = use.prepared_weights, use.largest_raw_tensor, use.arena, use.limit, use.peak
        table.add(workload.title, *(f"{size / 1e6:.0f}" for size in sizes))
    return table


def footprint(farm: Farm, workload: Workload) -> Footprint:
    """Runs a model on a farm whose runner has run nothing yet."""
    plan = farm.json("compile", workload.model, "--input", workload.inputs_file)
    farm.json("run", workload.model, "--input", workload.inputs_file)
    weights = onnx.load(workload.model).graph.initializer
    return Footprint(
        peak=_peak_resident_bytes(farm.runner.pid),
        prepared_weights=plan["prepared_bytes"],
        largest_raw_tensor=max(numpy_helper.to_array(tensor).nbytes for tensor in weights),
        arena=plan["arena_bytes"],
    )


def _peak_resident_bytes(daemon: int) -> int:
    """Adds the peaks of a daemon and its executors. Pages that they share count for each."""
    peaks = [status_bytes(each, "VmHWM") for each in (daemon, *children_of(daemon))]
    if len(peaks) < 2:
        raise RuntimeError("the runner has no executor to measure")
    return sum(peaks)
