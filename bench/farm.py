"""What the farm costs apart from any model: its latency, throughput, scaling and memory."""

import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.interval import median_with_interval
from bench.suite import Setting, Table
from tests.support.daemon import Daemon, children_of, status_bytes
from tests.support.farm import GREETING, client_variables

_ROUNDS = 7
_TINY = "def @main(%x: Tensor[(4), float32]) { negative(%x) }"


def _load(setting: Setting, *arguments: object) -> list[float]:
    command = [str(setting.programs.parent / "bench/farm_load"), *map(str, arguments)]
    return [float(word) for word in subprocess.check_output(command, text=True).split()]


def _megabytes(process: int, field: str) -> float:
    return status_bytes(process, field) / 1e6


@contextmanager
def _server_alone(setting: Setting, *flags: str) -> Iterator[tuple[str, int]]:
    data = setting.scratch / "alone"
    command = [setting.programs / "tenon", "serve", "--listen=127.0.0.1:0", "--data", data, *flags]
    with Daemon(command, data.with_suffix(".log"), client_variables()) as server:
        yield server.await_line(GREETING), server.process.pid
        server.kill()
    shutil.rmtree(data)


def _sync_ms(folder: Path) -> float:
    times = []
    with (folder / "probe").open("wb", buffering=0) as file:
        for _ in range(200):
            start = time.perf_counter()
            os.pwrite(file.fileno(), bytes(4096), 0)
            os.fdatasync(file.fileno())
            times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def _add_jobs(setting: Setting, model: Path, table: Table) -> None:
    with setting.cold_farm("jobs") as farm:
        trips = [_load(setting, "jobs", farm.address, model, 1, 1000)[0] for _ in range(_ROUNDS)]
        rates = [_load(setting, "jobs", farm.address, model, 8, 3000)[1] for _ in range(_ROUNDS)]
    table.add("One sync of the disk, ms", f"{_sync_ms(setting.scratch):.2f}")
    table.add("A job's round trip with one client, ms", median_with_interval(trips, ".2f"))
    table.add("Jobs a second with 8 clients", median_with_interval(rates, ",.0f"))


def _peak_after_blob(setting: Setting, mebibytes: int) -> float:
    with _server_alone(setting, "--private") as (address, server):
        _load(setting, "blob", address, mebibytes)
        return _megabytes(server, "VmHWM")


def _add_blobs(setting: Setting, table: Table) -> None:
    with _server_alone(setting, "--private") as (address, _):  # It does not sync.
        speeds = [_load(setting, "blob", address, 512) for _ in range(_ROUNDS)]
    table.add(
        "A blob hashed and stored, MB/s", median_with_interval((s for s, _ in speeds), ",.0f")
    )
    shares = (stored / plain for stored, plain in speeds)
    table.add("As a share of a plain gRPC stream's speed", median_with_interval(shares, ".2f"))
    for mebibytes in (220, 2200):
        peaks = (_peak_after_blob(setting, mebibytes) for _ in range(_ROUNDS))
        title = f"A new server's peak after a blob of {mebibytes:,} MiB, MB"
        table.add(title, median_with_interval(peaks, ".0f"))


def _add_dispatch(setting: Setting, model: Path, table: Table) -> None:
    times: dict[tuple[int, int], list[float]] = {(1000, 10): [], (10_000, 100): []}
    for _ in range(_ROUNDS):
        for (queued, runners), samples in times.items():
            with _server_alone(setting) as (address, _):
                samples.extend(_load(setting, "dispatch", address, model, queued, runners))
    for (queued, runners), samples in times.items():
        title = f"Dispatch with {queued:,} jobs queued and {runners} runners, µs"
        table.add(title, median_with_interval(samples, ".0f"))


def _add_memory(setting: Setting, model: Path, table: Table) -> None:
    with setting.cold_farm("memory") as farm:
        done = 0
        for total in (10_000, 30_000, 50_000):
            _load(setting, "jobs", farm.address, model, 8, total - done)
            done = total
            processes = [farm.server.pid, farm.runner.pid, *children_of(farm.runner.pid)]
            sizes = ", ".join(f"{_megabytes(process, 'VmRSS'):.1f}" for process in processes)
            table.add(f"Server, runner and executor after {total:,} jobs, MB", sizes)


def measure_farm(setting: Setting) -> Table:
    table = Table(["Measure", "Result"])
    model = setting.scratch / "tiny.rly"
    model.write_text(_TINY)
    _add_jobs(setting, model, table)
    _add_blobs(setting, table)
    _add_dispatch(setting, model, table)
    _add_memory(setting, model, table)
    return table
