"""Whole models beside ONNX Runtime."""

import statistics

from bench.interval import median_with_interval
from bench.peer import Peer
from bench.suite import Setting, Table, Workload
from tools.farm import Farm
from tools.models import agreement

_ROUNDS = 9  # The fewest whose interval leaves out the best and the worst round.


def measure_models(setting: Setting) -> Table:
    table = Table(["Model", "Threads", "Tenon, ms", "ONNX Runtime, ms", "Speed-up (95% interval)"])
    workloads = setting.workloads()
    with setting.cold_farm() as farm:
        for threads in (1, 2):
            speedups = []
            for workload in workloads:
                _compare_outputs(farm, workload, threads)
                ours, theirs = _time_in_turns(farm, workload, threads)
                speedups.append([peer / tenon for tenon, peer in zip(ours, theirs, strict=True)])
                medians = (f"{statistics.median(times):.1f}" for times in (ours, theirs))
                ratio = median_with_interval(speedups[-1], ".2f")
                table.add(workload.title, threads, *medians, ratio)
            by_round = map(statistics.geometric_mean, zip(*speedups, strict=True))
            table.add("**Geomean**", threads, "", "", median_with_interval(by_round, ".2f"))
    return table


def _compare_outputs(farm: Farm, workload: Workload, threads: int) -> None:
    agreement.require_agreement(
        agreement.run_tenon(farm, workload.model, workload.inputs, "--threads", threads),
        agreement.run_onnxruntime(workload.model, workload.inputs),
        agreement.REAL_MODEL_TOLERANCE,
    )


def _time_in_turns(farm: Farm, workload: Workload, threads: int) -> tuple[list[float], list[float]]:
    """Returns each round's median in milliseconds: Tenon's, then ONNX Runtime's."""

    def time_tenon() -> float:
        flags = ["--input", workload.inputs_file, "--threads", threads]
        return float(farm.json("bench", workload.model, *flags)["median_ms"])

    ours: list[float] = []
    theirs: list[float] = []
    turns = [(ours, time_tenon), (theirs, Peer(workload, threads).median_ms)]
    for _ in range(_ROUNDS):
        for times, measure in turns:
            times.append(measure())
        turns.reverse()
    return ours, theirs
