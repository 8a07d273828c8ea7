"""OpenVINO in bfloat16, which is its default on a processor that has it."""

from bench.peers import open_vino
from bench.peers.engine import Engine, Task


def load(task: Task) -> Engine:
    return open_vino.load(task, "bf16")
