"""Times Tenon beside PyTorch.

First all workloads are prepared at once. For each, a child process writes the model and readies
PyTorch, while a thread has Tenon compile and check it. Then they are timed one at a time, with the
engines taking turns. The sweeps of knobs come last, so that a deadline cuts those first.
"""

import multiprocessing
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.gpu.catalog import ENGINES, Workload
from bench.gpu.outputs import Expectation, read_safetensors
from tests.gpu.kit.case import target_flags
from tests.gpu.kit.deadline import Deadline
from tests.support.farm import Farm

if TYPE_CHECKING:
    from bench.gpu.knobs import Sweep

# What the preparation leaves of the run's time for timing each workload, up to half of it.
_TIMING_SECONDS = 3
# The share of the preparation by whose end torch.compile must have ended. Its first calls follow.
_COMPILE_SHARE = 0.85

# A model's later calls find it loaded, and so replay a CUDA graph, as the timed ones do.
_CHECKS_OF_NETWORK = 3

_PEER_VARIABLES = {
    "TORCHINDUCTOR_FREEZING": "1",
    # The workloads already take a core each.
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "OMP_NUM_THREADS": "1",
}


@dataclass(frozen=True)
class Settings:
    device: str
    engines: Collection[str] = ENGINES
    swept: Collection[str] = ()  # The workloads whose knobs are tried.
    rounds: int = 3
    round_seconds: float = 0.1  # For each engine.
    prepare_seconds: float = 90
    workload_seconds: float = 20  # For timing one workload, and again for its sweep.
    peer_command: Sequence[str] = (sys.executable, "-m", "bench.gpu.pytorch_peer")


class _PeerProcess:
    """A running pytorch_peer."""

    def __init__(self, command: Sequence[str], log: Path) -> None:
        self._log = log
        self._connection, theirs = multiprocessing.Pipe()
        with theirs, log.open("w") as output:
            self._process = subprocess.Popen(
                [*command, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                env=_PEER_VARIABLES | dict(os.environ),
                start_new_session=True,
            )

    def answer(self, deadline: Deadline, request: object = None) -> dict[str, Any]:
        """Sends any request, and returns the next answer. If none comes, the process is ended."""
        problem = "did not answer in time"
        try:
            if request is not None:
                self._connection.send(request)
            if self._connection.poll(deadline.left()):
                return dict(self._connection.recv())
        except (EOFError, OSError):
            problem = "has ended"
        self.close()
        raise RuntimeError(f"PyTorch {problem}:\n{self._log.read_text(errors='replace')[-2000:]}")

    def close(self) -> None:
        """Ends it, with any compiler that it has started."""
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()


class _Comparison:
    """One workload. Each step adds to `result`, and raises RuntimeError if Tenon cannot go on."""

    def __init__(self, farm: Farm, workload: Workload, settings: Settings, folder: Path) -> None:
        self.result: dict[str, Any] = {}
        self._farm = farm
        self._workload = workload
        self._settings = settings
        self._folder = folder
        self._job = [folder / "model.tenon", "--input", folder / "inputs.safetensors"]
        self._sweep: Sweep | None = None
        self._peer_facts: dict[str, Any] = {}  # Empty unless PyTorch can be timed.
        folder.mkdir()
        self.peer = _PeerProcess(settings.peer_command, folder / "pytorch.log")

    def prepare(self, deadline: Deadline) -> None:
        start, device = time.monotonic(), self._settings.device
        engines = [each for each in self._settings.engines if each != "tenon"]
        request = {
            "workload": self._workload,
            "device": device if device.startswith("cuda:") else "cpu",
            "folder": str(self._folder),
            "engines": engines,
            "compile_deadline": start + _COMPILE_SHARE * deadline.left(),
        }
        written = self.peer.answer(deadline, request)
        seconds = {"written": time.monotonic() - start}
        self.result |= {"torch": written["torch"], "prepare_seconds": seconds}
        expected = read_safetensors(self._folder / "expected.safetensors")
        rtol, atol = self._workload.tolerance, self._workload.tolerance * written["rms"]
        self.result |= {"rtol": rtol, "atol": atol}
        expectation = Expectation(expected, rtol, atol)
        self._compile_and_check(expectation, deadline)
        seconds["checked"] = time.monotonic() - start
        if self._folder.name in self._settings.swept:
            self._prepare_sweep(expectation, deadline)
        if not engines:
            self.peer.close()
            return
        try:
            self._peer_facts = self.peer.answer(deadline)
            self.result["max_abs_error"] |= self._peer_facts["max_abs_error"]
            self.result["engine_errors"] = self._peer_facts["engine_errors"]
        except RuntimeError as error:
            self.result["engine_errors"] = {"pytorch": str(error)}
        seconds["ready"] = time.monotonic() - start

    def time(self, deadline: Deadline) -> None:
        settings, result = self._settings, self.result
        bench = [
            "bench",
            *self._job,
            "--no-check",
            f"--min-time={settings.round_seconds * 1e3:.0f}ms",
        ]
        rounds = result["rounds_ms"] = []
        for number in range(settings.rounds):
            profile = ["--profile"] if number == 0 else []
            report = self._farm.json(*bench, *profile, *deadline.flags())
            result |= {
                key: report[key] for key in ("profile", "launches", "warnings") if key in report
            }
            rounds.append({"tenon": report["median_ms"]} | self._time_peer(deadline))
        medians = result["median_ms"] = {
            name: statistics.median(each[name] for each in rounds if name in each)
            for name in rounds[0]
        }
        speeds = {name: ms / medians["tenon"] for name, ms in medians.items() if name != "tenon"}
        if copy := speeds.pop("copy", None):
            facts = self._peer_facts
            result["share_of_copy_bandwidth"] = copy * facts["bytes"] / facts["copy_bytes"]
        if speeds:
            result |= {"speed_over": speeds, "speed_over_best": min(speeds.values())}

    def sweep(self, deadline: Deadline) -> None:
        if self._sweep is not None:
            self.result["knobs"] = self._sweep.time(self._settings.round_seconds / 2, deadline)

    def _compile_and_check(self, expectation: Expectation, deadline: Deadline) -> None:
        folder = self._folder
        flags = target_flags(self._settings.device)
        flags += ["--precision=tf32"] if self._workload.allows_tf32 else []
        source = [folder / "model.rly", "--meta", folder / "meta.json"]
        compiled = self._farm.json(
            "compile", *source, *flags, "-o", self._job[0], *deadline.flags()
        )
        self.result |= {key: compiled[key] for key in ("kernels", "launches") if key in compiled}

        found = folder / "found.safetensors"
        for _ in range(_CHECKS_OF_NETWORK if self._workload.is_network else 1):
            self._farm.json("run", *self._job, "-o", found, *deadline.flags())
            self.result["max_abs_error"] = {"tenon": expectation.require(read_safetensors(found))}
            found.unlink()

    def _prepare_sweep(self, expectation: Expectation, deadline: Deadline) -> None:
        try:
            from bench.gpu.knobs import Sweep  # noqa: PLC0415

            self._sweep = Sweep(
                self._farm.address,
                self._folder,
                self._settings.device,
                precision="tf32" if self._workload.allows_tf32 else "",
                expectation=expectation,
                deadline=deadline,
            )
        except Exception as error:  # Such as a host with no grpcio. The timings need none.
            self.result["knobs_error"] = repr(error)

    def _time_peer(self, deadline: Deadline) -> dict[str, float]:
        if not self._peer_facts or "pytorch" in self.result["engine_errors"]:
            return {}
        try:
            # If it hangs, Tenon's later rounds still have time.
            own = deadline.within(deadline.left() / 2)
            return self.peer.answer(own, self._settings.round_seconds)
        except RuntimeError as error:
            self.result["engine_errors"]["pytorch"] = str(error)
            return {}


def _print_timing(name: str, result: dict[str, Any]) -> None:
    words = [f"{engine} {ms:.4g} ms" for engine, ms in result["median_ms"].items()]
    for field in ("speed_over_best", "share_of_copy_bandwidth", "launches"):
        words += [f"{field} {result[field]:.3g}"] if field in result else []
    for engine, error in result.get("engine_errors", {}).items():
        words.append(f"[no {engine}: {error.strip().splitlines()[-1][:100]}]")
    words += [f"[no knobs: {result['knobs_error'][:100]}]"] if "knobs_error" in result else []
    print(name, *words, sep="  ")


def _print_sweep(name: str, result: dict[str, Any]) -> None:
    if trials := result.get("knobs"):
        words = (
            f"{each['setting']} "
            + (f"{each['median_ms']:.4g}" if "median_ms" in each else "FAILED")
            for each in trials
        )
        print(f"{name} knobs, in ms:", *words, sep="  ")


def measure(
    farm: Farm,
    workloads: Mapping[str, Workload],
    settings: Settings,
    deadline: Deadline,
    save: Callable[[dict[str, Any]], None],
) -> None:
    """Calls `save` with the report so far after each step of each workload.

    A workload whose outputs differ from PyTorch's fails, and is not timed.
    """
    start = time.monotonic()
    results: dict[str, dict[str, Any]] = {}

    def record(name: str, error: BaseException | None) -> None:
        results[name] = comparisons[name].result
        if error is not None:
            results[name]["error"] = str(error) if isinstance(error, RuntimeError) else repr(error)
            print(f"FAILED {name}: {results[name]['error']}")
        ended = {each for each, result in results.items() if result.keys() & {"error", "median_ms"}}
        save(
            {
                "failed": sum("error" in result for result in results.values()),
                "unfinished": [each for each in workloads if each not in ended],
                "seconds": time.monotonic() - start,
                "workloads": results,
            }
        )

    def prepare(comparison: _Comparison) -> None:
        try:
            comparison.prepare(preparation)
        except Exception:
            comparison.peer.close()
            raise

    reserve = min(_TIMING_SECONDS * len(workloads), deadline.left() / 2)
    preparation = deadline.within(min(settings.prepare_seconds, deadline.left() - reserve))
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        pool = stack.enter_context(ThreadPoolExecutor(len(workloads)))
        comparisons: dict[str, _Comparison] = {}
        for name, workload in workloads.items():
            comparisons[name] = _Comparison(farm, workload, settings, scratch / name)
            stack.enter_context(closing(comparisons[name].peer))
        preparing = {pool.submit(prepare, each): name for name, each in comparisons.items()}
        for prepared in as_completed(preparing):
            record(preparing[prepared], prepared.exception())
        print(f"prepared in {time.monotonic() - start:.0f} s")

        for step, show in ((_Comparison.time, _print_timing), (_Comparison.sweep, _print_sweep)):
            for name, comparison in comparisons.items():
                if "error" in comparison.result or not deadline.left():
                    continue
                try:
                    step(comparison, deadline.within(settings.workload_seconds))
                except RuntimeError as error:
                    record(name, error if deadline.left() else None)
                else:
                    record(name, None)
                    show(name, comparison.result)
                comparison.peer.close()
