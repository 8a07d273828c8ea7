"""Tenon as an ONNX backend, for ONNX's test runner and for whatever else takes one.

    tests = onnx.backend.test.BackendTest(tenon.backend, __name__)

It connects as `tenon.connect()` does, on first use. Keyword arguments are a job's options. The
farm chooses the GPU, whatever the number in "CUDA:1".
"""

import functools
from collections.abc import Sequence
from typing import Any, cast

import onnx
from onnx import helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

from tenon._client import Client, connect
from tenon._errors import InputError, UnsupportedError
from tenon._model import Model
from tenon._options import COMPILE_OPTIONS, Options
from tenon._sources import read_source
from tenon._tensors import Arrays, as_array, in_order

_TARGETS = {"CPU": "llvm", "CUDA": "cuda"}


@functools.cache
def _client() -> Client:
    return connect()


def _options_for(device: str, given: dict[str, Any]) -> Options:
    target = _TARGETS.get(device.partition(":")[0])
    if target is None:
        raise InputError(f'there is no device "{device}"; there are CPU and CUDA')
    # The test runner hands on a case's tolerances, which it applies itself.
    options = {name: value for name, value in given.items() if name not in ("rtol", "atol")}
    return cast(Options, {"target": target} | options)


def _latest_opset(node: onnx.NodeProto) -> int:
    """For an operator that ONNX does not define, any: the compiler refuses it by name."""
    if onnx.defs.has(node.op_type):
        return onnx.defs.get_schema(node.op_type).since_version
    return onnx.defs.onnx_opset_version()


def _has_open_input(model: onnx.ModelProto) -> bool:
    axes = (axis for each in model.graph.input for axis in each.type.tensor_type.shape.dim)
    has_sequence = any(each.type.HasField("sequence_type") for each in model.graph.input)
    return has_sequence or any(not a.HasField("dim_value") or a.dim_value < 0 for a in axes)


class TenonRep(BackendRep):
    """It compiles in its first run. A model with open dimensions then takes every size."""

    def __init__(self, model: onnx.ModelProto, options: Options) -> None:
        self._options = options
        self._source = read_source(model, None, {})
        self._is_open = _has_open_input(model)
        # A model may list an output twice, and a job gives it once.
        self._outputs = [output.name for output in model.graph.output]

    @functools.cached_property
    def _model(self) -> Model | None:
        """None for one that is compiled for the inputs of each run, whose values may decide it."""
        if not self._is_open:
            return None
        try:
            return _client().submit("compile", self._source, **self._options).result()
        except InputError:
            return None

    def run(self, inputs: Arrays, **kwargs: Any) -> tuple[Any, ...]:
        """Gives the outputs in order, in a tuple that also takes their names."""
        options = cast(Options, kwargs)
        if COMPILE_OPTIONS & options.keys() or self._model is None:
            job = _client().submit("run", self._source, inputs, **self._options | options)
        else:
            job = _client().submit("run", self._model, inputs, **options)
        outputs = job.result()
        make: Any = namedtupledict("Outputs", self._outputs)
        return cast(tuple[Any, ...], make(*(outputs[name] for name in self._outputs)))


class TenonBackend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        """CUDA needs a runner with a real GPU."""
        return device.partition(":")[0] == "CPU" or (
            device.partition(":")[0] == "CUDA" and _has_gpu()
        )

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """False if the compiler refuses something that the model uses, and asks for no input."""
        try:
            _client().compile(model, **_options_for(device, kwargs))
        except InputError as error:
            return not isinstance(error, UnsupportedError) or error.needs_inputs
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> TenonRep:
        return TenonRep(model, _options_for(device, kwargs))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Arrays,
        device: str = "CPU",
        outputs_info: Sequence[tuple[Any, tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Takes an array for each input that has a name, and perhaps an `opset_version`."""
        names, values = [name for name in node.input if name], in_order(inputs)
        if len(names) != len(values):
            raise InputError(f"the node has {len(names)} inputs, and is given {len(values)}")
        arrays = dict(zip(names, map(as_array, values), strict=True))
        graph = helper.make_graph(
            [node],
            node.op_type,
            [
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
                )
                for name, array in arrays.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        opset = kwargs.pop("opset_version", None) or _latest_opset(node)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
        return cls.prepare(model, device, **kwargs).run(arrays)


@functools.cache
def _has_gpu() -> bool:
    return any(name.startswith("cuda:") for name in _client().devices())


is_compatible = TenonBackend.is_compatible
prepare = TenonBackend.prepare
run_model = TenonBackend.run_model
run_node = TenonBackend.run_node
supports_device = TenonBackend.supports_device
