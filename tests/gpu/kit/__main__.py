"""Tests Tenon on this machine's GPU, measures it beside PyTorch, and writes a report in JSON.

The tests need only Python 3.11. The benchmark needs PyTorch.
"""

import argparse
import fnmatch
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from tests.gpu.kit.case import Case
from tests.support.farm import Farm, start_farm

_KIT = Path(__file__).parents[3]


def _test(farm: Farm, device: str, pattern: str, scratch: Path) -> dict[str, Any]:
    start = time.monotonic()
    passed, failures = 0, {}
    for source in sorted((_KIT / "cases").iterdir()):
        case = Case.load(source)
        if not fnmatch.fnmatch(source.name, pattern) or not case.suits(device):
            continue
        if failure := case.failure(farm, shutil.copytree(source, scratch / source.name), device):
            failures[source.name] = failure
            print(f"FAILED {source.name}: {failure}")
        else:
            passed += 1
    print(f"{passed} passed, {len(failures)} failed")
    return {
        "passed": passed,
        "failed": len(failures),
        "failures": failures,
        "seconds": time.monotonic() - start,
    }


def _benchmark(farm: Farm, device: str, pattern: str, scratch: Path) -> dict[str, Any]:
    try:
        from bench.gpu import beside_pytorch  # noqa: PLC0415
    except ImportError as error:
        sys.exit(f"the benchmark needs PyTorch: {error}; --part tests runs without it")
    return beside_pytorch.measure(farm, device, pattern, scratch)


def main() -> int:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("--device", default="cuda:0", help="cuda:N, opencl:N or cuda-emulated")
    parser.add_argument("--part", choices=["tests", "benchmark"], help="default: both")
    parser.add_argument("--only", default="*", metavar="PATTERN", help="the names to run")
    parser.add_argument("-o", "--output", type=Path, default=Path("gpu-kit.json"))
    options = parser.parse_args()
    emulated = options.device == "cuda-emulated"
    if options.part == "benchmark" and (emulated or options.device.startswith("opencl")):
        parser.error("the benchmark needs a real CUDA device")
    times = not emulated and not options.device.startswith("opencl")

    devices = ["--device=cpu", f"--device={options.device}"]
    with (
        tempfile.TemporaryDirectory() as scratch,
        start_farm(_KIT / "bin", Path(scratch), runner_flags=devices) as farm,
    ):
        (runner,) = farm.json("runners")["runners"]
        report = {"version": 1, "device": runner["device_details"][-1], "emulated": emulated}
        for part, run in (("tests", _test), ("benchmark", _benchmark)):
            if options.part in (None, part) and (times or part == "tests"):
                report[part] = run(farm, options.device, options.only, Path(scratch))
                options.output.write_text(json.dumps(report, indent=2) + "\n")
    return int(any(report.get(part, {}).get("failed") for part in ("tests", "benchmark")))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except RuntimeError as failure:
        sys.exit(f"error: {failure}")
