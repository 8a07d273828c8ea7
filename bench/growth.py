"""Each family of operators at a usual size and at ten times that, beside ONNX Runtime."""

import os
import statistics
import sys
from pathlib import Path

import numpy as np
import onnx

import tenon
from bench.growth_cases import CASES, GROWTH, Case
from bench.peers.engine import Task, median_ms
from bench.peers.onnx_runtime import load_with
from bench.suite import Setting, Table
from tests.support.models import agreement
from tests.support.models.inputs import Tensors

_ROUNDS = 3
_SECONDS = 0.03  # Of each engine's calls, in each round.


def measure_growth(setting: Setting) -> Table:
    """TENON_BENCH_CASES may hold words, a line each. Then it takes the cases that have one."""
    words = os.environ.get("TENON_BENCH_CASES", "").lower().split("\n")
    cases = [case for case in CASES if any(word in case.title.lower() for word in words)]
    if not cases:
        sys.exit("no case matches; there are:\n" + "\n".join(case.title for case in CASES))
    columns = ["Tenon, ms", "ONNX Runtime, ms", "Speed-up"]
    table = Table(
        ["Case", "n", *columns, *(f"At {GROWTH} n: {each}" for each in columns), "Growth"]
    )
    with setting.cold_farm() as farm, tenon.connect(farm.address) as client:
        for case in cases:
            path = setting.scratch / "model.onnx"
            onnx.save(case.model(), path)
            model = client.compile(path, threads=1)
            times = [_race(case, model, path, case.size * each, table) for each in (1, GROWTH)]
            cells = [f"{x:.3g}" for ours, theirs in times for x in (ours, theirs, theirs / ours)]
            table.add(case.title, f"{case.size:,}", *cells, f"{times[1][0] / times[0][0]:.1f}")
    return table


def _race(
    case: Case, model: tenon.Model, path: Path, size: int, table: Table
) -> tuple[float, float]:
    """The milliseconds of Tenon and of its peer, once their outputs agree."""
    inputs = case.inputs(size)
    peer = load_with(Task(path, inputs, 1, path.parent), {})
    table.notes.add(f"ONNX Runtime {peer.version}")
    peer.call()
    found = dict(model.run(inputs))
    _compare(case, found, dict(zip(found, peer.outputs(), strict=True)))
    ours, theirs = [], []
    for _ in range(_ROUNDS):
        ours.append(model.bench(inputs, no_check=True, min_time=_SECONDS).median_ms)
        theirs.append(median_ms(peer, _SECONDS))
    return statistics.median(ours), statistics.median(theirs)


def _compare(case: Case, found: Tensors, expected: Tensors) -> None:
    try:
        if not case.is_random:
            agreement.require_agreement(found, expected, agreement.REAL_MODEL_TOLERANCE)
            return
        for ours, theirs in zip(found.values(), expected.values(), strict=True):
            moments = [[each.mean(), each.std()] for each in (ours, theirs)]
            np.testing.assert_allclose(moments[0], moments[1], atol=0.03)
    except AssertionError as error:
        raise RuntimeError(f"{case.title}: the outputs differ") from error
