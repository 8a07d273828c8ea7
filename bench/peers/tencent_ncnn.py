"""ncnn, after its own converter, with Winograd and packed layouts, and no 16-bit storage."""

import importlib.metadata
import subprocess
import sys
from pathlib import Path
from typing import Any

import ncnn
import numpy as np
import onnx
from numpy.typing import NDArray

from bench.peers.engine import Engine, Task


def load(task: Task) -> Engine:
    graph, weights = task.scratch / "fixed.ncnn.param", task.scratch / "fixed.ncnn.bin"
    if not weights.exists():
        onnx.save(task.with_fixed_shapes(), task.scratch / "fixed.onnx")
        converter = Path(sys.executable).with_name("pnnx")
        subprocess.run([converter, "fixed.onnx", "fp16=0"], cwd=task.scratch, check=True)
    net = ncnn.Net()
    net.opt.num_threads = task.threads
    for option in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
        setattr(net.opt, f"use_{option}", False)
    if net.load_param(str(graph)) != 0 or net.load_model(str(weights)) != 0:
        raise RuntimeError("ncnn cannot load what pnnx wrote")
    # Its tensors have no batch axis, and no 64-bit integers.
    arrays = [
        each[0].astype(np.int32 if each.dtype.kind == "i" else each.dtype)
        for each in task.ordered_inputs()
    ]
    inputs = [ncnn.Mat(each).clone() for each in arrays]

    def call() -> list[Any]:
        with net.create_extractor() as extractor:
            for name, values in zip(net.input_names(), inputs, strict=True):
                extractor.input(name, values)
            return [extractor.extract(name)[1] for name in sorted(net.output_names())]

    def outputs() -> list[NDArray[Any]]:
        return [np.array(each)[None] for each in call()]

    return Engine(importlib.metadata.version("ncnn"), call, outputs)
