"""How long ResNet-50 takes to compile, and what the caches save."""

import time

from bench.suite import Setting, Table
from tools.models.retrained import write_with_other_weights


def measure_compile_time(setting: Setting) -> Table:
    workload = setting.workload("ResNet-50")
    retrained = write_with_other_weights(workload.model, setting.scratch / "retrained.onnx")
    compiles = {"Cold": workload.model, "Again": workload.model, "With other weights": retrained}
    table = Table([workload.title, "Whole command, s", "Compiler, s", "Kernels compiled"])
    with setting.cold_farm() as farm:
        for title, model in compiles.items():
            start = time.perf_counter()
            report = farm.json("compile", model, "--dim", "batch=1")
            table.add(
                title,
                f"{time.perf_counter() - start:.2f}",
                f"{report['compile_ms'] / 1e3:.2f}",
                f"{report['kernels_compiled']} of {report['kernels']}",
            )
    return table
