"""IREE, compiled for this processor at its highest level, with data tiling and im2col."""

import importlib.metadata
import subprocess
import sys
from pathlib import Path

import onnx
from iree import runtime

from bench.peers.engine import Engine, Task

_OLDEST_OPSET = 17
_FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-opt-level=O3",
    "--iree-opt-data-tiling",
    "--iree-global-opt-use-im2col-for-convs",
    "--iree-llvmcpu-stack-allocation-limit=131072",  # A layer norm needs more than the default.
]


def load(task: Task) -> Engine:
    compiled = task.scratch / "model.vmfb"
    if not compiled.exists():
        onnx.save(model := task.with_fixed_shapes(), task.scratch / "fixed.onnx")
        opset = max(model.opset_import[0].version, _OLDEST_OPSET)
        for tool, *arguments in (
            ["iree-import-onnx", "fixed.onnx", f"--opset-version={opset}", "-o", "model.mlir"],
            ["iree-compile", "model.mlir", *_FLAGS, "-o", compiled.name],
        ):
            program = Path(sys.executable).with_name(tool)
            subprocess.run([program, *arguments], cwd=task.scratch, check=True)
    runtime.flags.parse_flags(f"--task_topology_group_count={task.threads}")
    driver = "local-task" if task.threads > 1 else "local-sync"
    module = runtime.load_vm_flatbuffer_file(str(compiled), driver=driver)
    name = next(each for each in module.vm_module.function_names if each.isidentifier())
    main, device = module[name], runtime.get_device(driver)
    inputs = [runtime.asdevicearray(device, each) for each in task.ordered_inputs()]
    return Engine(
        importlib.metadata.version("iree-base-runtime"),
        lambda: main(*inputs),
        lambda: [main(*inputs).to_host()],
    )
