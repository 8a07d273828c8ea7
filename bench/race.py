"""Times Tenon and its peers in turns, on one model at one thread count."""

import os
import signal
import statistics
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from bench.suite import Workload
from tests.support.farm import Farm
from tests.support.models import agreement
from tests.support.models.inputs import Tensors

# Each peer's module in bench/peers.
_MODULES = {
    "ONNX Runtime": "onnx_runtime",
    "OpenVINO": "open_vino",
    "OpenVINO in bfloat16": "open_vino_bfloat16",
    "ncnn": "tencent_ncnn",
    "IREE": "iree_cpu",
    "oneDNN": "one_dnn",
    "OpenBLAS": "open_blas",
}

_ROUNDS = 9  # The fewest whose interval leaves out the best and the worst round.
_SHORT_MS = 3  # A shorter time gets a second decimal.
_FAR_BEHIND = 3  # A peer that takes this many times as long in the first round gets no more.

Timer = Callable[[float], float]  # Calls a model for some seconds, and gives its median in ms.


class RefusalError(Exception):
    """A peer does not take a model, or gives wrong outputs for it."""


@dataclass
class Race:
    ms: dict[str, list[float]] = field(default_factory=dict)  # Each engine's, in each round.
    notes: set[str] = field(default_factory=set)  # The peers' versions and refusals.

    def median(self, engine: str) -> str:
        if engine not in self.ms:
            return "none"
        ms = statistics.median(self.ms[engine])
        return f"{ms:.{1 if ms >= _SHORT_MS else 2}f}"

    def speedups(self, peers: Sequence[str]) -> list[float]:
        """For each round, the time of the fastest of these peers over Tenon's."""
        present = [peer for peer in peers if peer in self.ms]
        best = min(present, key=lambda peer: statistics.median(self.ms[peer]))
        theirs = self.ms[best] * (_ROUNDS // len(self.ms[best]))
        return [peer / tenon for tenon, peer in zip(self.ms["Tenon"], theirs, strict=True)]


def race(
    farm: Farm,
    workload: Workload,
    threads: int,
    peers: Sequence[str],
    *,
    optional: Sequence[str] = (),
    seconds: float = 0.3,
    beside: Workload | None = None,
) -> Race:
    """Tenon also runs `beside` in each round, and its times are under its title."""
    expected = agreement.run_onnxruntime(workload.model, workload.inputs)
    result = Race()
    timers = {"Tenon": _tenon(farm, workload, threads, expected)}
    if beside:
        its_own = agreement.run_onnxruntime(beside.model, beside.inputs)
        timers[beside.title] = _tenon(farm, beside, threads, its_own)
    with ExitStack() as running:
        for peer in [*peers, *optional]:
            try:
                started = _peer(peer, workload, threads, expected)
                version, timers[peer] = running.enter_context(started)
                result.notes.add(f"{peer} {version}")
            except RefusalError as refusal:
                if peer in peers:
                    raise
                result.notes.add(str(refusal))
        order = list(timers)
        for number in range(_ROUNDS):
            for engine in order:
                result.ms.setdefault(engine, []).append(timers[engine](seconds))
            if number == 0:
                limit = _FAR_BEHIND * result.ms["Tenon"][0]
                order = [engine for engine in order if result.ms[engine][0] < limit]
            order.reverse()
    return result


def _tenon(farm: Farm, workload: Workload, threads: int, expected: Tensors) -> Timer:
    model = workload.artifact or workload.model
    found = agreement.run_tenon(farm, model, workload.inputs, "--threads", threads)
    agreement.require_agreement(found, expected, workload.tolerance)
    job = ["bench", model, "--input", workload.inputs_file, "--threads", threads]
    return lambda seconds: farm.json(*job, "--no-check", "--min-time", f"{seconds}s")["median_ms"]


@contextmanager
def _peer(
    name: str, workload: Workload, threads: int, expected: Tensors
) -> Iterator[tuple[str, Timer]]:
    """Gives a peer's version and timer. Between turns it is stopped, since idle threads spin."""
    scratch = workload.inputs_file.with_suffix("") / _MODULES[name]
    scratch.mkdir(parents=True, exist_ok=True)
    outputs, log = scratch / "outputs.npz", scratch / "log"
    arguments = [_MODULES[name], workload.model, workload.inputs_file, threads, outputs]
    command = [os.environ["TENON_PEERS"], "-m", "bench.peers", *map(str, arguments)]
    with (
        log.open("w") as errors,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, text=True
        ) as process,
    ):

        def answer() -> str:
            line = process.stdout.readline().strip() if process.stdout else ""
            if not line:
                last = (log.read_text().strip() or "it crashed").splitlines()[-1]
                last = last.replace(f"{Path(os.environ['TENON_PEERS']).parent}/", "")
                raise RefusalError(f"{name} on {workload.title}: {last[:200]}")
            process.send_signal(signal.SIGSTOP)
            return line

        def timer(seconds: float) -> float:
            process.send_signal(signal.SIGCONT)
            print(seconds, file=process.stdin, flush=True)
            return float(answer())

        try:
            version = answer()
            try:
                found = dict(zip(expected, np.load(outputs).values(), strict=True))
                agreement.require_agreement(found, expected, workload.tolerance)
            except (AssertionError, ValueError) as error:
                raise RefusalError(f"{name} on {workload.title}: its outputs are wrong") from error
            yield version, timer
        finally:
            process.kill()
