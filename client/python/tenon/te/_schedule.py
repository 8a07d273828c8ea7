"""Schedules, as a list of steps. A step names its axes by their numbers within their stage."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tenon.te._expr import IterVar
from tenon.te._nodes import Node, Table, refuse
from tenon.te._tensor import Operation, Tensor, as_tensors


@dataclass(frozen=True)
class ThreadAxis:
    tag: str


def thread_axis(dom: object = None, tag: str = "", name: str = "") -> ThreadAxis:
    """A GPU's axis, such as "blockIdx.x". The loop bound to it gives its extent and name."""
    return ThreadAxis(dom if isinstance(dom, str) else tag)


class Stage:
    """The loops that compute one operation. `op` has the axes that they started from."""

    def __init__(self, steps: list[Node], op: Operation) -> None:
        self._steps = steps
        self._start(op)

    def _start(self, op: Operation) -> None:
        self.op = op
        self._axes = [*op.axis, *op.reduce_axis]
        self._loops = list(range(len(self._axes)))
        self._reducing = set(self._loops[len(op.axis) :])

    def _restart(self, reduce_axis: Sequence[IterVar]) -> None:
        op = copy.copy(self.op)
        op.reduce_axis = tuple(reduce_axis)
        self._start(op)

    def _number(self, axis: object) -> int:
        for number, known in enumerate(self._axes):
            if known is axis:
                return number
        raise refuse(f"{axis!r} is no axis of the stage {self.op.name}")

    def _step(self, kind: str, own: Sequence[IterVar] = (), **fields: Any) -> Node:
        step = {
            "kind": f"KIND_{kind}",
            "tensor": self.op.output(0),
            "axes": list(map(self._number, own)),
        }
        self._steps.append(Node(step=step | fields))
        return self._steps[-1]

    def _replace(self, old: Sequence[IterVar], names: Sequence[str]) -> list[IterVar]:
        """Puts new axes in the place of some loops. If those are none, the compiler will say so."""
        gone = list(map(self._number, old))
        new = list(range(len(self._axes), len(self._axes) + len(names)))
        self._axes += map(IterVar, names)
        if gone[0] in self._reducing:
            self._reducing.update(new)
        places = [
            new if loop == gone[0] else [] if loop in gone else [loop] for loop in self._loops
        ]
        self._loops = [loop for place in places for loop in place]
        return self._axes[new[0] :]

    def split(
        self, parent: IterVar, factor: int | None = None, nparts: int | None = None
    ) -> tuple[IterVar, IterVar]:
        """Gives an outer and an inner axis. Neither count need divide the extent."""
        if (factor is None) == (nparts is None):
            raise refuse("split takes one of factor and nparts")
        self._step(
            "SPLIT" if nparts is None else "SPLIT_INTO",
            [parent],
            count=factor if nparts is None else nparts,
        )
        outer, inner = self._replace([parent], [f"{parent.name}.outer", f"{parent.name}.inner"])
        return outer, inner

    def tile(
        self, x_parent: IterVar, y_parent: IterVar, x_factor: int, y_factor: int
    ) -> tuple[IterVar, IterVar, IterVar, IterVar]:
        """Gives x's outer axis, y's outer, x's inner and y's inner, in which order they now are."""
        x_outer, x_inner = self.split(x_parent, x_factor)
        y_outer, y_inner = self.split(y_parent, y_factor)
        self.reorder(x_outer, y_outer, x_inner, y_inner)
        return x_outer, y_outer, x_inner, y_inner

    def fuse(self, *args: IterVar) -> IterVar:
        """Merges loops that are directly nested, outermost first."""
        if not args:
            raise refuse("fuse needs an axis")
        self._step("FUSE", args)
        fused = args[0]
        for axis in args[1:]:
            (fused,) = self._replace([fused, axis], [f"{fused.name}.{axis.name}"])
        return fused

    def reorder(self, *args: IterVar) -> None:
        """Rearranges these loops among the places that they now hold."""
        self._step("REORDER", args)
        numbers = list(map(self._number, args))
        order = iter(numbers)
        self._loops = [next(order) if loop in numbers else loop for loop in self._loops]

    def unroll(self, var: IterVar) -> None:
        self._step("UNROLL", [var])

    def vectorize(self, var: IterVar) -> None:
        self._step("VECTORIZE", [var])

    def parallel(self, var: IterVar) -> None:
        self._step("PARALLEL", [var])

    def bind(self, ivar: IterVar, thread_ivar: ThreadAxis) -> None:
        if not isinstance(thread_ivar, ThreadAxis):
            raise refuse("bind takes what te.thread_axis gives")
        self._step("BIND", [ivar], text=thread_ivar.tag)

    def prefetch(self, tensor: Tensor, var: IterVar, offset: int) -> None:
        """In each iteration of `var`, fetches what the one `offset` later reads of `tensor`."""
        self._step("PREFETCH", [var], others=as_tensors(tensor), count=offset)

    def tensorize(self, var: IterVar, tensor_intrin: str = "mma") -> None:
        """Has a micro-kernel run the three innermost loops, of which `var` is the first."""
        self._step("TENSORIZE", [var], text=tensor_intrin)

    def double_buffer(self, stages: int = 2) -> None:
        """On a GPU, fills the buffer for later iterations while this one's is in use."""
        self._step("DOUBLE_BUFFER", count=stages)

    def storage_align(self, axis: IterVar, factor: int, offset: int) -> None:
        """Pads the buffer, so that the stride of `axis` is `offset` modulo `factor`."""
        self._step("STORAGE_ALIGN", [axis], count=factor, offset=offset)

    def compute_at(self, parent: "Stage", scope: IterVar) -> None:
        """Computes, in each iteration of a consumer's loop, the part that the iteration reads."""
        if not isinstance(parent, Stage):
            raise refuse("compute_at takes a stage, such as schedule[c], and one of its axes")
        self._step("COMPUTE_AT", others=[parent.op.output(0)], axes=[parent._number(scope)])

    def compute_inline(self) -> None:
        self._step("COMPUTE_INLINE")

    def compute_root(self) -> None:
        self._step("COMPUTE_ROOT")


class Schedule:
    """`schedule[tensor]` or `schedule[op]` is a stage."""

    def __init__(self, outputs: list[Tensor]) -> None:
        self._node = Node(schedule={"outputs": outputs})
        self._steps: list[Node] = []
        self._stages: dict[Tensor, Stage] = {}

    def __getitem__(self, key: Tensor | Operation) -> Stage:
        op = as_tensors(key)[0].op
        if op.output(0) not in self._stages:
            self._stages[op.output(0)] = Stage(self._steps, op)
        return self._stages[op.output(0)]

    def cache_read(
        self, tensor: Tensor, scope: str, readers: Tensor | Operation | Sequence[Tensor | Operation]
    ) -> Tensor:
        """Adds a copy of `tensor` in the memory `scope`, which `readers` then read in its place."""
        step = self[tensor]._step(
            "CACHE_READ", tensor=tensor, text=scope, others=as_tensors(readers)
        )
        op = Operation(f"{tensor.name}.{scope}", [IterVar(f"i{i}") for i in range(tensor.ndim)])
        op.give(step, [(tensor.shape, tensor.dtype)])
        return op.output(0)

    def cache_write(self, tensor: Tensor | Sequence[Tensor], scope: str) -> Any:
        """Adds a tensor in the memory `scope`, which takes over the formula and its reduction."""
        stage = self[as_tensors(tensor)[0]]
        step = stage._step("CACHE_WRITE", text=scope)
        axes = [IterVar(axis.name) for axis in stage.op.axis]
        op = Operation(f"{stage.op.name}.{scope}", axes, stage.op.reduce_axis)
        stage._restart([])
        return op.give(step, [(output.shape, output.dtype) for output in stage.op.outputs])

    def rfactor(self, tensor: Tensor, axis: IterVar, factor_axis: int = 0) -> Any:
        """Adds a tensor of partial results, one for each iteration of a loop of the reduction.

        They lie along a new axis at `factor_axis`, whose extent in its shape is -1: the compiler
        works that out.
        """
        stage = self[tensor]
        position = factor_axis + tensor.ndim + 1 if factor_axis < 0 else factor_axis
        step = stage._step("RFACTOR", [axis], count=position)
        axes = [IterVar(each.name) for each in stage.op.axis]
        axes.insert(position, IterVar(axis.name))
        rest = [stage._axes[loop] for loop in stage._loops if loop in stage._reducing]
        op = Operation(f"{stage.op.name}.rf", axes, [each for each in rest if each is not axis])
        stage._restart([IterVar(axis.name)])
        shape = (*tensor.shape[:position], -1, *tensor.shape[position:])
        return op.give(step, [(shape, output.dtype) for output in stage.op.outputs])

    def add_to(self, table: Table) -> int:
        """Records the schedule and its steps so far, and returns the schedule's index."""
        index = table.add(self._node)
        for step in self._steps:
            table.add(step)
        return index


def create_schedule(ops: Tensor | Operation | Sequence[Tensor | Operation]) -> Schedule:
    """Starts with each tensor that `ops` need computed whole, in plain loops."""
    return Schedule(as_tensors(ops))
