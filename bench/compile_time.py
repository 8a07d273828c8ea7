"""How long models take to compile and to load, and what the caches save."""

import time

import onnx

from bench.suite import Setting, Table
from tests.support.models.builder import GraphBuilder
from tests.support.models.retrained import write_with_other_weights

_LAYERS = 40


def measure_compile_time(setting: Setting) -> Table:
    workload = setting.workload("ResNet-50")
    retrained = write_with_other_weights(workload.model, setting.scratch / "retrained.onnx")
    batch = ["--dim", "batch=1"]
    compiles: dict[str, list[object]] = {
        "ResNet-50, cold": [workload.model, *batch],
        "Again": [workload.model, *batch],
        "With other weights": [retrained, *batch],
    }
    for count in (_LAYERS, 10 * _LAYERS):
        onnx.save(_unlike_layers(count), path := setting.scratch / f"layers{count}.onnx")
        compiles[f"{count} unlike layers, cold"] = [path, "--no-cache"]

    table = Table(["Compile", "Whole command, s", "Compiler, s", "Kernels compiled"])
    with setting.cold_farm() as farm:
        for title, job in compiles.items():
            start = time.perf_counter()
            report = farm.json("compile", *job)
            table.add(
                title,
                f"{time.perf_counter() - start:.2f}",
                f"{report['compile_ms'] / 1e3:.2f}",
                f"{report['kernels_compiled']} of {report['kernels']}",
            )
    loads = []
    for _ in range(2):
        with setting.cold_farm() as farm:  # New daemons, in the same folder.
            loads.append(farm.json("run", workload.model, "--input", workload.inputs_file))
    first, second = (run["load_ms"] / 1e3 for run in loads)
    table.notes.add(f"A runner loads ResNet-50 in {first:.2f} s, and its next in {second:.3f} s.")
    return table


def _unlike_layers(count: int) -> onnx.ModelProto:
    """No two have the same shapes, so each is a kernel of its own."""
    graph = GraphBuilder()
    x, inputs = graph.input("x", [24, 32]), 32
    for layer in range(count):
        outputs = 33 + layer // 2 % 16 + 16 * (layer // 32 if layer % 2 else 0)
        x = graph.node("MatMul", x, graph.weight(inputs, outputs, spread=0.1))
        x, inputs = graph.node("Relu", x), outputs
    return graph.model(x)
