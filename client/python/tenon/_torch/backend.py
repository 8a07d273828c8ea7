"""`torch.compile(module, backend="tenon")`, which PyTorch finds by the package's entry point.

Dynamo passes a graph its weights as arguments. The graph is exported once, with those as inputs,
and they then become its external data. So new weights take a compile of no kernel, and no export.
"""

import functools
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch

from tenon._api import v1
from tenon._blobs import Blobs
from tenon._client import Client, connect
from tenon._errors import FarmError, UnsupportedError
from tenon._model import Model
from tenon._options import Options, check_options
from tenon._results import Outputs
from tenon._session import Session
from tenon._tensors import as_array
from tenon._torch.export import export, external_weight, require_inference, serialize, to_torch
from tenon._torch.weights import WeightWatch

# Modules of one class share a graph.
_MOST_WEIGHT_SETS = 256
# A device takes 16, for all of its users. Further graphs are called by jobs, which takes longer.
_SESSIONS = threading.Semaphore(8)
_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")


@functools.cache
def _client() -> Client:
    return connect()


class _Loaded:
    """A graph with one set of weights."""

    def __init__(self, model: Model, watch: WeightWatch) -> None:
        self.model = model
        self.watch = watch
        self._has_place = _SESSIONS.acquire(blocking=False)
        if self._has_place:
            weakref.finalize(self, _SESSIONS.release)
        self._session: Session | None = None

    def run(self, inputs: Sequence[torch.Tensor]) -> Outputs:
        if self._session is not None:
            with suppress(FarmError):  # It may have been idle for too long, and has no state.
                return self._session.run(*inputs)
        if not self._has_place:
            return self.model.run(*inputs)
        self._session = self.model.session()
        return self._session.run(*inputs)

    def close(self) -> None:
        if self._session is not None:
            self._session.close()


class _Export:
    """A graph of tensors, of which some are weights."""

    def __init__(self, program: Any, weights: Sequence[int], options: Options) -> None:
        require_inference(program)
        graph = program.model.graph
        for node in graph.all_nodes():
            if node.op_type.startswith(_RANDOM):
                raise UnsupportedError(
                    f"the graph draws random numbers in {node.op_type}, which would be the same "
                    "in every call; if its module is in training mode, call its eval()"
                )
        for number, value in enumerate([graph.inputs[position] for position in weights]):
            shape = value.shape.numpy()
            size = value.dtype.itemsize * torch.Size(shape).numel()
            value.const_value = external_weight(
                value.name, f"input{number}", value.dtype, shape, int(size)
            )
            graph.inputs.remove(value)
            graph.register_initializer(value)
        self._source = serialize(program.model, "torch.compile")
        self._options = options
        self._loaded: dict[tuple[int, ...], _Loaded] = {}

    def loaded(self, weights: Sequence[torch.Tensor]) -> _Loaded:
        key = tuple(map(id, weights))
        known = self._loaded.get(key)
        if known is not None and not known.watch.has_changed():
            return known
        if known is not None or len(self._loaded) == _MOST_WEIGHT_SETS:
            self._loaded.pop(key if known else next(iter(self._loaded))).close()
            del known  # Which frees its place for a session.
        source = replace(self._source, message=v1.Source(), blobs=Blobs(self._source.blobs))
        source.message.CopyFrom(self._source.message)
        for number, weight in enumerate(weights):
            blob = source.blobs.add(as_array(weight).tobytes())
            source.message.onnx.external_files[f"input{number}"].CopyFrom(blob)
        model = _client().compile(source, **self._options)
        self._loaded[key] = _Loaded(model, WeightWatch(weights))
        return self._loaded[key]


def _as_tensor(result: Any) -> torch.Tensor:
    if torch.is_tensor(result):
        return result
    if isinstance(result, bool | torch.SymBool):
        return torch.scalar_tensor(result, dtype=torch.bool)
    is_integer = isinstance(result, int | torch.SymInt)
    return torch.scalar_tensor(result, dtype=torch.int64 if is_integer else torch.float64)


class _OfTensors(torch.nn.Module):
    """Dynamo's graph, with only tensors for its arguments and its results."""

    def __init__(self, graph: Any, arguments: Sequence[Callable[[Sequence[Any]], Any]]) -> None:
        super().__init__()
        self.graph = graph
        self.arguments = arguments

    def forward(self, *tensors: torch.Tensor) -> tuple[Any, ...]:
        results = self.graph(*(argument(tensors) for argument in self.arguments))
        return tuple(_as_tensor(each) for each in results if each is not None)


class _NoGradient(torch.autograd.Function):
    """Without it, a backward pass would leave this graph's share out of the gradients."""

    @staticmethod
    def forward(context: Any, call: Callable[[], tuple[Any, ...]], *inputs: Any) -> tuple[Any, ...]:
        return call()

    @staticmethod
    def backward(context: Any, *gradients: Any) -> None:
        raise UnsupportedError('the backend "tenon" is for inference, and computes no gradients')


def _example(node: Any) -> Any:
    return node.meta.get("example_value") if isinstance(node, torch.fx.Node) else node


class _CompiledGraph:
    def __init__(self, graph: Any, arguments: Sequence[Any], options: Options) -> None:
        self._graph = graph
        self._options = options
        self._lock = threading.Lock()
        nodes = graph.graph.find_nodes(op="placeholder")
        self._examples = [_example(node) for node in nodes]
        self._tensors = [i for i, each in enumerate(arguments) if torch.is_tensor(each)]
        self._weights = [i for i in self._tensors if self._is_weight(i, arguments[i])]
        self._inputs = [i for i in self._tensors if i not in self._weights]
        # For each symbol that is an extent: its tensor among the tensors, and its axis.
        self._extents = {
            str(extent): (number, axis)
            for number, i in enumerate(self._tensors)
            for axis, extent in enumerate(self._examples[i].shape)
            if isinstance(extent, torch.SymInt)
        }
        # Any other number is compiled in, once for each value.
        self._numbers = [
            i
            for i, example in enumerate(self._examples)
            if i not in self._tensors and str(example) not in self._extents
        ]
        self._results = [_example(each) for each in graph.graph.output_node().args[0]]
        self._exports: dict[tuple[Any, ...], _Export] = {}

    def _is_weight(self, position: int, tensor: torch.Tensor) -> bool:
        is_held = isinstance(tensor, torch.nn.Parameter) or hasattr(
            tensor, "_dynamo_static_input_type"
        )
        is_fixed = all(isinstance(extent, int) for extent in self._examples[position].shape)
        return is_held and is_fixed and tensor.numel() > 0

    def _export(self, arguments: Sequence[Any]) -> _Export:
        def finder(i: int) -> Callable[[Sequence[Any]], Any]:
            if i in self._tensors:
                return lambda tensors: tensors[self._tensors.index(i)]
            if i in self._numbers:
                return lambda _: arguments[i]
            number, axis = self._extents[str(self._examples[i])]
            return lambda tensors: tensors[number].shape[axis]

        shapes = tuple(
            {
                axis: torch.export.Dim.DYNAMIC
                for axis, extent in enumerate(self._examples[i].shape)
                if isinstance(extent, torch.SymInt) and extent.node.expr.free_symbols
            }
            for i in self._tensors
        )
        module = _OfTensors(self._graph, [*map(finder, range(len(arguments)))]).eval()
        # Copies, since the exporter would take two names of one tensor for one input.
        tensors = tuple(torch.empty_like(arguments[i], requires_grad=False) for i in self._tensors)
        with torch.no_grad():
            program = export(module, tensors, dynamic_shapes=(shapes,) if any(shapes) else None)
        return _Export(program, [*map(self._tensors.index, self._weights)], self._options)

    def _run(self, arguments: Sequence[Any]) -> tuple[Any, ...]:
        numbers = tuple(arguments[i] for i in self._numbers)
        with self._lock:
            if numbers not in self._exports:
                self._exports[numbers] = self._export(arguments)
            loaded = self._exports[numbers].loaded([arguments[i] for i in self._weights])
            outputs = iter(loaded.run([arguments[i] for i in self._inputs]).values())

        def result(example: Any) -> Any:
            if example is None:
                return None
            array = next(outputs)
            return to_torch(array).to(example.device) if torch.is_tensor(example) else array.item()

        return tuple(map(result, self._results))

    def __call__(self, *arguments: Any) -> tuple[Any, ...]:
        if not torch.is_grad_enabled():
            return self._run(arguments)
        tracked = [arguments[i] for i in self._tensors if arguments[i].requires_grad]
        results: tuple[Any, ...] = _NoGradient.apply(lambda: self._run(arguments), *tracked)
        return results


def compile_graph(
    graph: Any, example_inputs: Sequence[Any], *, options: Options | None = None, **others: Any
) -> Callable[..., tuple[Any, ...]]:
    """`options` are those of Client.compile. The graph is compiled at its first call."""
    if others:
        raise UnsupportedError(f'the backend "tenon" takes options, and no {min(others)}')
    check_options("compile", options or {})
    compiled: Callable[..., tuple[Any, ...]] = _CompiledGraph(graph, example_inputs, options or {})
    return compiled
