"""Times Tenon and PyTorch in turns. For both, a sample is one call and the wait for its end."""

import fnmatch
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from bench.gpu import graph_text
from bench.gpu.workloads import WORKLOADS, Workload
from tests.gpu.kit.case import target_flags
from tests.support.farm import Client

_ROUNDS = 3
_ROUND_SECONDS = 0.5
_WARM_UP_CALLS = 3


def _median_ms(call: Callable[[], object]) -> float:
    samples: list[float] = []
    while len(samples) <= _WARM_UP_CALLS or sum(samples[_WARM_UP_CALLS:]) < _ROUND_SECONDS:
        start = time.perf_counter()
        call()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        samples.append(time.perf_counter() - start)
    return 1e3 * statistics.median(samples[_WARM_UP_CALLS:])


def _compare(client: Client, device: str, workload: Workload, folder: Path) -> dict[str, Any]:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = workload.allows_tf32
    model, expected = graph_text.write(workload, folder)
    model += [*target_flags(device), *(["--precision=tf32"] if workload.allows_tf32 else [])]
    client.json("check", *model, "--expect", expected)

    inputs = workload.inputs
    # CUDA graphs copy their inputs, which would cost one large kernel more than they save.
    mode = "reduce-overhead" if workload.is_network else "default"
    compiled = torch.compile(workload.function, mode=mode)
    engines: dict[str, Callable[[], float]] = {
        "tenon": lambda: client.json("bench", *model, "--no-check")["median_ms"],
        "eager": lambda: _median_ms(lambda: workload.function(*inputs)),
        "compiled": lambda: _median_ms(lambda: compiled(*inputs)),
    }
    result: dict[str, Any] = {}
    try:
        compiled(*inputs)
    except RuntimeError as error:  # It needs a C compiler, which a bare host may lack.
        result["compile_error"] = str(error)
        del engines["compiled"]
    if workload.is_bound_by_memory:
        copy = torch.empty_like(inputs[0])
        engines["copy"] = lambda: _median_ms(lambda: copy.copy_(inputs[0]))

    rounds = [{name: run() for name, run in engines.items()} for _ in range(_ROUNDS)]
    result["rounds_ms"] = rounds
    result["median_ms"] = medians = {
        name: statistics.median(each[name] for each in rounds) for name in engines
    }
    result["speed_over_eager"] = medians["eager"] / medians["tenon"]
    if workload.is_bound_by_memory:
        # Each tensor is as large as the two that a copy touches.
        result["share_of_copy_bandwidth"] = (
            (len(inputs) + 1) / 2 * medians["copy"] / medians["tenon"]
        )
    result["profile"] = client.json("bench", *model, "--no-check", "--profile")["profile"]
    return result


def measure(client: Client, device: str, pattern: str, scratch: Path) -> dict[str, Any]:
    """A workload whose outputs differ from PyTorch's fails, and is not timed."""
    torch.backends.cudnn.benchmark = True
    if device != "cpu":
        torch.cuda.set_device(device)
    results = {}
    for name in fnmatch.filter(WORKLOADS, pattern):
        torch.compiler.reset()
        try:
            with torch.no_grad(), tempfile.TemporaryDirectory(dir=scratch) as folder:
                results[name] = _compare(client, device, WORKLOADS[name](device), Path(folder))
            print(
                name,
                *(f"{engine} {ms:.3f} ms" for engine, ms in results[name]["median_ms"].items()),
                sep="  ",
            )
        except RuntimeError as error:
            results[name] = {"error": str(error)}
            print(f"FAILED {name}: {error}")
    failed = sum("error" in result for result in results.values())
    return {"torch": torch.__version__, "failed": failed, "workloads": results}
