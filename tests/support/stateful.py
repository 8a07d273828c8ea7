"""Small ONNX models with state, and ONNX Runtime's run of one from call to call.

In each model, the output `present.X` is the next call's `past.X`, and the other output is `y`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

import tenon
from tests.support.models.agreement import require_agreement
from tests.support.models.builder import GraphBuilder
from tests.support.models.inputs import Tensors, normal

STATE = {"present.*": "past.*"}
STATE_FLAG = "--state=present.*=past.*"

_HEADS, _SHARED_HEADS, _FEATURES = 4, 2, 16
_CACHES = ["past.key", "past.value"]
_RESULTS = ["y", "present.key", "present.value"]


@dataclass(frozen=True)
class Stateful:
    proto: onnx.ModelProto
    empty: Tensors  # The state that a session starts from.
    # A call's other inputs, from the number of earlier positions and that of its own.
    inputs: Callable[[int, int], Tensors]
    growing_axis: int | None = None

    def calls(self, lengths: Iterable[int]) -> Iterator[Tensors]:
        past = 0
        for length in lengths:
            yield self.inputs(past, length)
            past += length


class Replay:
    """ONNX Runtime, fed its own outputs. `pairs` is from an output's name to its input's."""

    def __init__(self, path: Path, pairs: Mapping[str, str], state: Tensors) -> None:
        self.state = state
        self._pairs = pairs
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def run(self, inputs: Tensors) -> Tensors:
        """Returns the outputs that are not state."""
        names = [output.name for output in self._session.get_outputs()]
        outputs = dict(zip(names, self._session.run(names, self.state | inputs), strict=True))
        self.state = {past: outputs.pop(present) for present, past in self._pairs.items()}
        return outputs


def require_same_calls(
    session: tenon.Session, replay: Replay, calls: Iterable[Tensors], tolerance: float = 1e-5
) -> None:
    """Compares the outputs of each call, and then the state."""
    for index, inputs in enumerate(calls):
        try:
            require_agreement(dict(session.run(inputs)), replay.run(inputs), tolerance)
        except AssertionError as error:
            error.add_note(f"in call {index}")
            raise
    require_agreement(session.state(), replay.state, tolerance)


def _zeros(*shape: int) -> NDArray[np.float32]:
    return np.zeros(shape, np.float32)


def history(shape: Sequence[int | str] = (0, 4), axis: int = 0, batch: int = 1) -> Stateful:
    """Concat appends x along `axis`, and y weighs each position so far by its index, from 1.

    An extent of `shape` that is a string is open, and the inputs give it the size `batch`.
    """

    def along(extent: int | str) -> list[int | str]:
        return [extent if index == axis else each for index, each in enumerate(shape)]

    def sized(length: int) -> list[int]:
        return [batch if isinstance(each, str) else each for each in along(length)]

    g = GraphBuilder()
    x, past = g.input("x", along("length")), g.input("past.rows", along("past"))
    rows = g.node("Concat", past, x, output="present.rows", axis=axis)
    backwards = g.node("CumSum", rows, g.constant(axis), reverse=1)
    y = g.node("ReduceSum", backwards, g.constant([axis]), output="y", keepdims=0)
    return Stateful(
        g.model(y, rows),
        {past: _zeros(*sized(0))},
        lambda past, length: {"x": normal(*sized(length), seed=past)},
        axis,
    )


def _projections(batch: int, past: int, length: int) -> Tensors:
    return {
        name: normal(batch, length, heads * _FEATURES, seed=3 * past + index)
        for index, (name, heads) in enumerate(
            [("query", _HEADS), ("key", _SHARED_HEADS), ("value", _SHARED_HEADS)]
        )
    }


def _attention_graph(batch: int, capacity: int | str = "past") -> GraphBuilder:
    g = GraphBuilder(opset=24)
    for name, values in _projections(batch, 0, 1).items():
        g.input(name, [batch, "length", values.shape[2]])
    for name in _CACHES:
        g.input(name, [batch, _SHARED_HEADS, capacity, _FEATURES])
    return g


def _empty_caches(batch: int, capacity: int = 0) -> Tensors:
    return {name: _zeros(batch, _SHARED_HEADS, capacity, _FEATURES) for name in _CACHES}


def _split_heads(g: GraphBuilder, x: str) -> str:
    split = g.node("Reshape", x, g.constant([0, 0, -1, _FEATURES]))
    return g.node("Transpose", split, perm=[0, 2, 1, 3])


def written_out_attention(batch: int = 1) -> Stateful:
    """As PyTorch exports it: Concat, repeated heads, two products and a mask of all positions."""
    g = _attention_graph(batch)
    mask = g.input("mask", [batch, "total"], np.int64)

    def cached(name: str) -> str:
        now = _split_heads(g, name)
        cache = g.node("Concat", f"past.{name}", now, output=f"present.{name}", axis=-2)
        apart = g.node("Unsqueeze", cache, g.constant([2]))
        repeated = g.node("Expand", apart, g.constant([1, 1, _HEADS // _SHARED_HEADS, 1, 1]))
        return g.node("Reshape", repeated, g.constant([batch, _HEADS, -1, _FEATURES]))

    keys = g.node("Transpose", cached("key"), perm=[0, 1, 3, 2])
    scores = g.node("MatMul", _split_heads(g, "query"), keys)
    is_seen = g.node(
        "Unsqueeze", g.node("Cast", mask, to=onnx.TensorProto.BOOL), g.constant([1, 2])
    )
    masked = g.node("Where", is_seen, g.node("Mul", scores, g.constant(0.25)), g.constant(-1e9))
    g.node("MatMul", g.node("Softmax", masked), cached("value"), output="y")

    def inputs(past: int, length: int) -> Tensors:
        seen = np.tile(np.arange(past + length) % 5 != 3, (batch, 1))
        return _projections(batch, past, length) | {mask: seen.astype(np.int64)}

    return Stateful(g.model(*_RESULTS), _empty_caches(batch), inputs, 2)


def attention(batch: int = 1) -> Stateful:
    """ONNX's Attention, with its own past and present."""
    g = _attention_graph(batch)
    heads = {"q_num_heads": _HEADS, "kv_num_heads": _SHARED_HEADS}
    operands = ["query", "key", "value", "", *_CACHES]
    g.node_with_outputs("Attention", operands, _RESULTS, is_causal=1, **heads)
    return Stateful(
        g.model(*_RESULTS),
        _empty_caches(batch),
        lambda past, length: _projections(batch, past, length),
        2,
    )


def scattered(capacity: int = 24, mode: str = "linear") -> Stateful:
    """TensorScatter writes into caches of a fixed size. The second row is two positions ahead."""
    g = _attention_graph(2, capacity)
    starts = g.input("starts", [2], np.int64)
    keys, values = (
        g.node("TensorScatter", past, _split_heads(g, now), starts, output=present, mode=mode)
        for past, now, present in zip(_CACHES, ["key", "value"], _RESULTS[1:], strict=True)
    )
    g.node("Attention", _split_heads(g, "query"), keys, values, output="y")
    return Stateful(
        g.model(*_RESULTS),
        _empty_caches(2, capacity),
        lambda past, length: _projections(2, past, length) | {starts: past + np.array([0, 2])},
    )


def group_query_attention(batch: int = 1, *, rotary: bool = False, window: int = -1) -> Stateful:
    """As GenAI's builder writes it: the lengths come from a mask of all positions."""
    g = _attention_graph(batch)
    mask = g.input("mask", [batch, "total"], np.int64)
    counts = g.node("ReduceSum", mask, g.constant([1]), keepdims=0)
    lengths = [
        g.node("Cast", each, to=onnx.TensorProto.INT32)
        for each in (
            g.node("Sub", counts, g.constant(1)),
            g.node("Gather", g.node("Shape", mask), g.constant(1)),
        )
    ]
    angles = np.outer(np.arange(256), 0.5 ** np.arange(_FEATURES // 2)).astype(np.float32)
    tables = [g.constant(np.cos(angles)), g.constant(np.sin(angles))] if rotary else []
    g.node_with_outputs(
        "GroupQueryAttention",
        ["query", "key", "value", *_CACHES, *lengths, *tables],
        _RESULTS,
        domain="com.microsoft",
        num_heads=_HEADS,
        kv_num_heads=_SHARED_HEADS,
        do_rotary=int(rotary),
        local_window_size=window,
    )

    def inputs(past: int, length: int) -> Tensors:
        return _projections(batch, past, length) | {mask: np.ones((batch, past + length), np.int64)}

    return Stateful(g.model(*_RESULTS), _empty_caches(batch), inputs, 2)


def recurrent(op: str, batch: int = 2) -> Stateful:
    """An LSTM or a GRU, whose batch is open."""
    gates, parts = {"LSTM": (4, ["hidden", "cell"]), "GRU": (3, ["hidden"])}[op]
    g = GraphBuilder()
    x = g.input("x", ["length", "batch", 6])
    weights = [g.weight(1, gates * 5, depth, spread=0.6) for depth in (6, 5)]
    past = [g.input(f"past.{part}", [1, "batch", 5]) for part in parts]
    outputs = ["y", *(f"present.{part}" for part in parts)]
    g.node_with_outputs(op, [x, *weights, "", "", *past], outputs, hidden_size=5)
    return Stateful(
        g.model(*outputs),
        {name: _zeros(1, batch, 5) for name in past},
        lambda past, length: {x: normal(length, batch, 6, seed=past)},
    )


def accumulator(size: int = 4) -> Stateful:
    """The state is the sum of every x. y reads it from both before and after the call."""
    g = GraphBuilder()
    x, past = g.input("x", [size]), g.input("past.sum", [size])
    total = g.node("Add", past, x, output="present.sum")
    y = g.node("Add", past, total, output="y")
    return Stateful(
        g.model(y, total), {past: _zeros(size)}, lambda past, _: {x: normal(size, seed=past)}
    )


def exchange() -> Stateful:
    """Each state is made from the other, so neither can be overwritten before both are read."""
    g = GraphBuilder()
    x, left, right = (g.input(name, [8, 8]) for name in ("x", "past.left", "past.right"))
    outputs = [
        g.node("Sub", left, right, output="y"),
        g.node("Add", g.node("Transpose", right), x, output="present.left"),
        g.node("Identity", left, output="present.right"),
    ]
    return Stateful(
        g.model(*outputs),
        {left: _zeros(8, 8), right: _zeros(8, 8)},
        lambda past, _: {x: normal(8, 8, seed=past)},
    )


def sliding_window(size: int = 5) -> Stateful:
    """It grows to `size` rows, and from then on drops the oldest."""
    g = GraphBuilder()
    x, past = g.input("x", ["length", 4]), g.input("past.rows", ["past", 4])
    rows = g.node("Concat", past, x, axis=0)
    y = g.node("ReduceSum", rows, g.constant([0]), output="y", keepdims=0)
    last = g.node("Slice", rows, *map(g.constant, ([-size], [1 << 62])), output="present.rows")
    return Stateful(
        g.model(y, last),
        {past: _zeros(0, 4)},
        lambda past, length: {x: normal(length, 4, seed=past)},
    )
