"""A simulation of how evenly the models' tasks would keep many threads busy."""

import subprocess

from bench.suite import Setting, Table

_THREADS = (16, 64)


def measure_cores(setting: Setting) -> Table:
    table = Table(["Model", "Threads", "Work, over that for one", "Busy", "Simulated speed-up"])
    simulator = setting.programs.parent / "bench/many_cores"
    artifact = setting.scratch / "model.tenon"

    def simulate(threads: int) -> list[float]:
        report = subprocess.check_output([simulator, artifact, str(threads)])
        return [float(seconds) for seconds in report.split()]

    with setting.cold_farm() as farm:
        for workload in setting.workloads():
            image = "input" in workload.inputs
            dims = ["batch=1"] if image else ["batch_size=1", "sequence_length=128"]
            farm.json("compile", workload.model, "-o", artifact, *(f"--dim={dim}" for dim in dims))
            alone, _ = simulate(1)
            for threads in _THREADS:
                work, duration = simulate(threads)
                shares = f"{work / alone:.2f}", f"{work / threads / duration:.0%}"
                table.add(workload.title, threads, *shares, f"{alone / duration:.1f}")
    return table
