"""A kernel as a module."""

from collections.abc import Sequence
from pathlib import Path

from google.protobuf import text_format

from tenon._api import Message, v1
from tenon._blobs import FilePath, replacing
from tenon._errors import InputError
from tenon.te._expr import Var
from tenon.te._nodes import Table, refuse
from tenon.te._schedule import Schedule
from tenon.te._tensor import Tensor

FORMAT_VERSION = 3


class Module:
    """A kernel and its schedule, as they stood when `lower` was called."""

    def __init__(self, message: Message) -> None:
        self.message = message

    def save(self, path: FilePath) -> None:
        """Writes a .pb or a .txtpb file, which the `tenon` command takes as a model."""
        path = Path(path)
        if path.suffix.lower() == ".pb":
            data = self.message.SerializeToString(deterministic=True)
        elif path.suffix.lower() == ".txtpb":
            data = text_format.MessageToString(self.message).encode()
        else:
            raise InputError(f"{path}: a module's name must end in .pb or .txtpb")
        with replacing(path) as file:
            file.write(data)


def lower(schedule: Schedule, args: Sequence[Tensor | Var], name: str = "kernel") -> Module:
    """Makes a module of a schedule. The server does the lowering, when it compiles that.

    The placeholders and the variables among `args` are the inputs, and the rest the outputs.
    """
    if not isinstance(schedule, Schedule):
        raise refuse("lower takes a schedule, which te.create_schedule gives")
    if not all(isinstance(arg, Tensor | Var) for arg in args):
        raise refuse("the arguments of a kernel are tensors and variables")
    table = Table(scalars=[arg for arg in args if isinstance(arg, Var)])
    body = schedule.add_to(table)
    inputs: list[int] = []
    outputs: list[int] = []
    for arg in args:
        (inputs if isinstance(arg, Var) or arg.is_placeholder else outputs).append(table.add(arg))
    function = {
        "name": name,
        "nodes": table.nodes,
        "inputs": inputs,
        "outputs": outputs,
        "body": body,
    }
    return Module(
        v1.Module(
            format_version=FORMAT_VERSION, loop_globals=[{"name": "main", "function": function}]
        )
    )
