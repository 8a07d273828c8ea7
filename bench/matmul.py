"""A large matrix product by constant weights, as a share of one core's peak."""

import statistics
import subprocess

import onnx

from bench.interval import median_with_interval
from bench.suite import Setting, Table
from tools.models import agreement
from tools.models.builder import GraphBuilder
from tools.models.inputs import normal

_SIZE = 1024
_PAIRS = 200


def measure_matmul(setting: Setting) -> Table:
    model, artifact = setting.scratch / "matmul.onnx", setting.scratch / "matmul.tenon"
    graph = GraphBuilder()
    operands = graph.input("a", [_SIZE, _SIZE]), graph.weight(_SIZE, _SIZE, spread=1)
    onnx.save(graph.model(graph.node("MatMul", *operands, output="c")), model)
    with setting.cold_farm() as farm:
        farm.json("compile", model, "-o", artifact)
        inputs = {"a": normal(_SIZE, _SIZE)}
        found = agreement.run_tenon(farm, artifact, inputs)
        agreement.require_agreement(found, agreement.run_onnxruntime(model, inputs), 1e-5)

    timer = setting.programs.parent / "bench/beside_fma_peak"
    report = subprocess.check_output([timer, artifact, setting.scratch / "blobs", str(_PAIRS)])
    pairs = [line.split() for line in report.splitlines()]
    peaks = [float(peak) for peak, _ in pairs]
    rates = [2 * _SIZE**3 / float(seconds) for _, seconds in pairs]

    table = Table(["Product", "Tenon, GFLOP/s", "FMA peak, GFLOP/s", "Share (95% interval)"])
    table.add(
        f"{_SIZE} x {_SIZE} x {_SIZE}, float32, 1 thread",
        *(f"{statistics.median(flops) / 1e9:.1f}" for flops in (rates, peaks)),
        median_with_interval((rate / peak for rate, peak in zip(rates, peaks, strict=True)), ".1%"),
    )
    return table
