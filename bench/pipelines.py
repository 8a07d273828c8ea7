"""scikit-learn's pipelines, as skl2onnx writes them, beside ONNX Runtime.

Both run the file without its ZipMap, on which ONNX Runtime would spend most of its time.
"""

import os
import statistics
from pathlib import Path

import numpy as np

import tenon
from bench.peers.engine import Task, median_ms
from bench.peers.onnx_runtime import load_with
from bench.suite import Setting, Table
from tests.support.models import agreement
from tests.support.models.catalog import MEASURED_PIPELINES

_BATCHES = (1, 100, 10_000)
_THREADS = (1, 2)
_ROUNDS = 3
_SECONDS = 0.03  # Of each engine's calls, in each round.


def measure_pipelines(setting: Setting) -> Table:
    """One artifact with an open batch serves each pipeline's row."""
    columns = ["Tenon, µs", "ONNX Runtime, µs", "Speed-up"]
    table = Table(
        ["Pipeline", "Threads", *(f"{n:,}: {each}" for n in _BATCHES for each in columns)]
    )
    with setting.cold_farm() as farm, tenon.connect(farm.address) as client:
        for title, name in MEASURED_PIPELINES.items():
            path = Path(os.environ["TENON_PIPELINES"], name, "plain.onnx")
            rows = np.load(path.with_name("inputs.npz"))["X"]
            for threads in _THREADS:
                model = client.compile(path, threads=threads)
                cells = []
                for batch in _BATCHES:
                    task = Task(path, {"X": rows[:batch]}, threads, setting.scratch)
                    ours, theirs = _race(model, task, table)
                    cells += [f"{ours * 1e3:,.1f}", f"{theirs * 1e3:,.1f}", f"{theirs / ours:.2f}"]
                table.add(title, threads, *cells)
    return table


def _race(model: tenon.Model, task: Task, table: Table) -> tuple[float, float]:
    """The milliseconds of Tenon and of its peer, once their outputs agree."""
    expected = agreement.run_onnxruntime(task.model, task.inputs)
    agreement.require_agreement(
        dict(model.run(task.inputs)), expected, agreement.REAL_MODEL_TOLERANCE
    )
    peer = load_with(task, {})
    table.notes.add(f"ONNX Runtime {peer.version}")
    ours, theirs = [], []
    for _ in range(_ROUNDS):
        ours.append(model.bench(task.inputs, no_check=True, min_time=_SECONDS).median_ms)
        theirs.append(median_ms(peer, _SECONDS))
    return statistics.median(ours), statistics.median(theirs)
