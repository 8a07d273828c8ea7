"""How often a nightly run fails for nothing, and how often it finds a small slowdown."""

import json
import statistics
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.suite import Setting, Table
from tests.support.farm import Farm
from tests.support.models.seeded_bert import seeded_bert
from tests.support.models.seeded_resnet import seeded_resnet

_NIGHTS = 20
_RETRAINED_NIGHTS = 5
_SLOWDOWN = 0.05
_SIDE = 256  # Of the matrix by which a model is slowed.
_PLANTED = "planted"

_MODELS: Mapping[str, Callable[..., onnx.ModelProto]] = {
    f"resnet{width}-{side}": partial(
        seeded_resnet, bottleneck=width == 32, width=width, image=(side, side)
    )
    for width in (32, 64)
    for side in (96, 128, 160)
} | {
    f"bert{heads}x{size}": partial(seeded_bert, opset=20, heads=heads, head_size=size)
    for heads in (6, 8)
    for size in (32, 64)
}


def measure_nightly(setting: Setting) -> Table:
    suite, last = setting.scratch / "suite", setting.scratch / "last.json"
    table = Table(["Ten models beside their baseline", "Nights", "Cases", "Called slower"])
    with setting.cold_farm() as farm:

        def night(*flags: object) -> list[Any]:
            result = farm.call("bench", suite, "--threads=1", "--min-time=50ms", "--json", *flags)
            cases: list[Any] = json.loads(result.stdout)["cases"]
            if any(case["status"] not in ("passed", "slower") for case in cases):
                raise RuntimeError(result.stderr)
            return cases

        def add(title: str, nights: list[list[Any]]) -> None:
            statuses = [case["status"] for cases in nights for case in cases]
            table.add(title, len(nights), len(statuses), statuses.count("slower"))

        _write(suite, seed=0, rows={})
        last.write_text(json.dumps({"cases": night()}))
        add("Unchanged", [night("--baseline", last) for _ in range(_NIGHTS)])

        nights = []
        for seed in range(1, _RETRAINED_NIGHTS + 1):
            _write(suite, seed=seed, rows={})
            nights.append(night("--baseline", last))
        add("With other weights", nights)

        _write(suite, seed=0, rows={name: _rows_for(farm, suite, name) for name in _MODELS})
        slowed = night("--baseline", last)
    add("With a product that adds 5%", [slowed])
    named = sum(_PLANTED in case["kernels"][0]["origin"] for case in slowed if case["kernels"])
    ratios = sorted(case["ratio"] for case in slowed)
    table.notes.add(
        f"The planted kernel is the first that is named in {named}. The ratios were from "
        f"{ratios[0]:.3f} to {ratios[-1]:.3f}, with a median of {statistics.median(ratios):.3f}."
    )
    return table


def _write(suite: Path, *, seed: int, rows: dict[str, int]) -> None:
    for name, build in _MODELS.items():
        (suite / name).mkdir(parents=True, exist_ok=True)
        onnx.save(_with_product(build(seed=seed), rows.get(name, 0)), suite / name / "model.onnx")
        if name.startswith("bert"):
            (suite / name / "tenon.json").write_text('{"dims": {"batch": 1, "sequence": 64}}')


def _with_product(model: onnx.ModelProto, rows: int) -> onnx.ModelProto:
    if rows == 0:
        return model
    left, result = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [rows, _SIDE])
        for name in ("left", "product")
    )
    model.graph.input.append(left)
    model.graph.output.append(result)
    model.graph.initializer.append(numpy_helper.from_array(np.eye(_SIDE, dtype="f"), "right"))
    model.graph.node.append(helper.make_node("MatMul", ["left", "right"], ["product"], _PLANTED))
    return model


def _rows_for(farm: Farm, suite: Path, name: str) -> int:
    """With which the product takes the wanted share of the model's time, by its profile."""
    rows = 64
    for _ in range(2):
        onnx.save(_with_product(_MODELS[name](seed=0), rows), suite / name / "model.onnx")
        (case,) = farm.json("bench", suite / name, "--threads=1", "--min-time=50ms", "--profile")[
            "cases"
        ]
        own = sum(each["median_ms"] for each in case["profile"] if each["origin"] == _PLANTED)
        rest = sum(each["median_ms"] for each in case["profile"]) - own
        rows = max(round(rows * _SLOWDOWN * rest / own), 1)
    return rows
