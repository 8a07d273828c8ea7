"""Matrix products by constant weights: as a share of one core's peak, and beside two libraries."""

import math
import statistics
import subprocess
from pathlib import Path

from bench.interval import median_with_interval
from bench.race import race
from bench.suite import Setting, Table, Workload
from tests.support.models import agreement
from tests.support.models.builder import GraphBuilder
from tests.support.models.inputs import normal

SIZE = 1024
SHARE_COLUMNS = ["Tenon, GFLOP/s", "FMA peak, GFLOP/s", "Share (95% interval)"]
_PAIRS = 200
_LIBRARIES = ["oneDNN", "OpenBLAS"]

# Rows, depth and columns.
_SHAPES = [
    *[(128, 128, 128), (256, 256, 256), (512, 512, 512), (1024, 1024, 1024)],  # Square.
    *[(128, 384, 1536), (128, 1536, 384), (197, 768, 2304), (16, 768, 3072)],  # Transformers'.
    *[(3136, 64, 256), (12544, 32, 16), (196, 1024, 256), (49, 512, 2048)],  # Convolutions'.
    *[(1, 2048, 1000), (3, 1024, 1024), (2048, 512, 5), (32, 8192, 32)],  # Skinny.
    *[(127, 129, 131), (333, 77, 555), (1001, 503, 251), (61, 1999, 97)],  # Odd.
]


def measure_matmul(setting: Setting) -> Table:
    artifacts = {}
    with setting.cold_farm() as farm:
        for shape in (SIZE, SIZE, SIZE), (128, 384, 1536):
            product = _product(setting, *shape)
            artifacts[shape] = product.model.with_suffix(".tenon")
            farm.json("compile", product.model, "-o", artifacts[shape])
            found = agreement.run_tenon(farm, artifacts[shape], product.inputs)
            expected = agreement.run_onnxruntime(product.model, product.inputs)
            agreement.require_agreement(found, expected, 1e-5)

    table = Table(["Product", *SHARE_COLUMNS])
    for shape, artifact in artifacts.items():
        cells = share_of_peak(setting, artifact, _PAIRS, 2 * math.prod(shape))
        table.add(" x ".join(map(str, shape)), *cells)
    return table


def measure_libraries(setting: Setting) -> Table:
    engines = ["Tenon", *_LIBRARIES]
    table = Table(["GFLOP/s", *engines, "Speed-up (95% interval)"])
    speedups = []
    with setting.cold_farm() as farm:
        for shape in _SHAPES:
            product = _product(setting, *shape)
            each = race(farm, product, 1, _LIBRARIES, seconds=0.05)
            speedups.append(each.speedups(_LIBRARIES))
            rates = (2e-6 * math.prod(shape) / statistics.median(each.ms[name]) for name in engines)
            cells = (f"{rate:.0f}" for rate in rates)
            table.add(product.title, *cells, median_with_interval(speedups[-1], ".2f"))
            table.notes |= each.notes
    by_round = map(statistics.geometric_mean, zip(*speedups, strict=True))
    table.add("**Geomean**", *[""] * len(engines), median_with_interval(by_round, ".2f"))
    return table


def share_of_peak(setting: Setting, artifact: Path, count: int, flops: int) -> list[str]:
    """Times a compiled product `count` times, and returns a cell for each of SHARE_COLUMNS."""
    timer = setting.programs.parent / "bench/beside_fma_peak"
    report = subprocess.check_output([timer, artifact, str(count)])
    pairs = [line.split() for line in report.splitlines()]
    peaks = [float(peak) for peak, _ in pairs]
    rates = [flops / float(seconds) for _, seconds in pairs]
    return [
        *(f"{statistics.median(each) / 1e9:.1f}" for each in (rates, peaks)),
        median_with_interval((rate / peak for rate, peak in zip(rates, peaks, strict=True)), ".1%"),
    ]


def _product(setting: Setting, rows: int, depth: int, columns: int) -> Workload:
    graph = GraphBuilder()
    operands = graph.input("a", [rows, depth]), graph.weight(depth, columns, spread=1)
    model = graph.model(graph.node("MatMul", *operands, output="c"))
    return setting.custom(f"{rows} x {depth} x {columns}", model, {"a": normal(rows, depth)})
