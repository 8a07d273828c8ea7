"""One peer with one model, in a process of its own. It runs in the peers environment.

    python -m bench.peers PEER MODEL.onnx INPUTS.npz THREADS OUTPUTS.npz

It writes the outputs of one call, and prints its version. Then it reads a number of seconds from
each line, calls the model for that long, and prints the median in milliseconds.
"""

import importlib
import os
import sys
from pathlib import Path

import numpy as np

from bench.peers.engine import Engine, Task, median_ms


def main() -> None:
    name, model, inputs, threads, outputs = sys.argv[1:]
    # The libraries print too.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    # Their thread pools read these as they are loaded.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[variable] = threads
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(variable, None)
    # Or a converter loads the machine's libstdc++, which is too old for onnx.
    os.environ["LD_LIBRARY_PATH"] = f"{sys.prefix}/lib"
    task = Task(Path(model), dict(np.load(inputs)), int(threads), Path(outputs).parent)
    engine: Engine = importlib.import_module(f"bench.peers.{name}").load(task)

    engine.call()
    np.savez(outputs, *engine.outputs())
    print(engine.version, file=answers)
    for line in sys.stdin:
        print(median_ms(engine, float(line)), file=answers)


if __name__ == "__main__":
    main()
