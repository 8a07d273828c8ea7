"""Apache TVM's default pipeline for this processor. It is not tuned, which would take hours."""

import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

from bench.peers.engine import Engine, Task


def load(task: Task) -> Engine:
    library = task.scratch / "model.so"
    if not library.exists():
        processor = tvm.get_global_func("target.llvm_get_system_cpu")()
        target = tvm.target.Target({"kind": "llvm", "mcpu": processor, "num-cores": task.threads})
        module = relax.transform.DecomposeOpsForInference()(from_onnx(task.with_fixed_shapes()))
        pipeline = relax.get_default_pipeline(target)
        tvm.compile(module, target, relax_pipeline=pipeline).export_library(str(library))
    machine = relax.VirtualMachine(tvm.runtime.load_module(str(library)), tvm.cpu())
    inputs = [tvm.runtime.tensor(each) for each in task.ordered_inputs()]
    main = machine["main"]
    return Engine(tvm.__version__, lambda: main(*inputs), lambda: [main(*inputs).numpy()])
