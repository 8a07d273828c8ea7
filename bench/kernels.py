"""Kernels that are written in Python: how near the peak they come, and how soon they answer."""

import statistics
import time

import numpy as np

import tenon
from bench.matmul import SHARE_COLUMNS, SIZE, share_of_peak
from bench.suite import Setting, Table
from examples.matmul_steps import STEPS, module_after, naive
from tenon import te

_COLD_FARMS = 9
_NEW_KERNELS = 10
_WARM_CALLS = 200
_LENGTH = 1024


def measure_kernels(setting: Setting) -> Table:
    table = Table(["Schedule", *SHARE_COLUMNS])
    artifacts = {step: setting.scratch / f"{step.__name__}.tenon" for step in STEPS}
    with setting.cold_farm() as farm, tenon.connect(farm.address) as client:
        for step, artifact in artifacts.items():
            kernel = client.compile(module_after(step, SIZE))
            if not kernel.check():
                raise RuntimeError(f"{step.__name__} gives a wrong result")
            kernel.save(artifact)
    for step, artifact in artifacts.items():
        pairs = 7 if step is naive else 50  # A naive call takes seconds.
        table.add(f"`{step.__name__}`", *share_of_peak(setting, artifact, pairs, 2 * SIZE**3))
    return table


def _call(client: tenon.Client, addend: float) -> tuple[tenon.Model, float]:
    """Writes, compiles and runs a new kernel. Returns it, and the seconds that all of that took."""
    start = time.perf_counter()
    a = te.placeholder((_LENGTH,), name="a")
    b = te.compute(a.shape, lambda i: a[i] + addend, name="b")
    schedule = te.create_schedule(b.op)
    schedule[b].vectorize(schedule[b].split(b.op.axis[0], 8)[1])
    kernel = client.compile(tenon.lower(schedule, [a, b]))
    found = kernel.run(np.zeros(_LENGTH, np.float32))["b"]
    seconds = time.perf_counter() - start
    np.testing.assert_array_equal(found, addend)
    return kernel, seconds


def measure_latency(setting: Setting) -> Table:
    first, later, warm = [], [], []
    values = np.zeros(_LENGTH, np.float32)
    for number in range(_COLD_FARMS):
        with setting.cold_farm(f"farm{number}") as farm, tenon.connect(farm.address) as client:
            kernel, seconds = _call(client, 0.5)
            first.append(seconds)
            for _ in range(_WARM_CALLS):
                start = time.perf_counter()
                kernel.run(values)
                warm.append(time.perf_counter() - start)
            later += [_call(client, addend + 1.0)[1] for addend in range(_NEW_KERNELS)]

    table = Table(["From a Python call to its result", "Median, ms", "95th percentile, ms"])
    for title, times in (
        ("The first kernel of a new farm", first),
        ("Each new kernel after that", later),
        ("A kernel that is compiled", warm),
    ):
        table.add(
            title, f"{statistics.median(times) * 1e3:.2f}", f"{np.percentile(times, 95) * 1e3:.2f}"
        )
    return table
