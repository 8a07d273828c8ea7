"""PyTorch's models as ONNX, through its own exporter."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_structure, tree_unflatten

from tenon._api import Message, v1
from tenon._errors import InputError, UnsupportedError
from tenon._sources import Source
from tenon._tensors import Array, Arrays, as_array, in_order

try:
    import onnx_ir as ir
except ImportError as missing:
    raise InputError("PyTorch's exporter needs the packages onnx and onnxscript") from missing

# A larger weight is a blob of its own, which the server need not be sent twice.
_IN_PLACE_BYTES = 1 << 10
_DEPENDS_ON_MODE = (torch.nn.modules.batchnorm._BatchNorm, torch.nn.modules.dropout._DropoutNd)


def to_torch(array: Array) -> torch.Tensor:
    if array.dtype.kind in "biuf" and array.dtype.isbuiltin == 1:
        return torch.from_numpy(array if array.flags.writeable else array.copy())
    bits = torch.from_numpy(array.view(f"int{8 * array.itemsize}"))
    return bits.view(getattr(torch, array.dtype.name))


def _as_tensor(value: Any) -> Any:
    return to_torch(as_array(value)) if isinstance(value, np.ndarray) else value


@dataclass(frozen=True)
class Original:
    """What a model was exported from, which gives the outputs that a check expects."""

    function: Any
    example: tuple[tuple[Any, ...], dict[str, Any]]  # Its arguments.
    input_names: list[str]  # Those of the tensors among them, in the exported model.
    output_names: list[str]

    def by_name(self, inputs: Arrays) -> dict[str, Any]:
        """These inputs, and the example's for the rest. They may be nested as the example's are."""
        named = dict(zip(self.input_names, _tensors_in(self.example), strict=True))
        if isinstance(inputs, Mapping) and inputs.keys() <= named.keys():
            return named | dict(inputs)
        given = _tensors_in(dict(inputs) if isinstance(inputs, Mapping) else in_order(inputs))
        if isinstance(inputs, Mapping) and inputs.keys() != self.example[1].keys():
            raise InputError(f"the model's inputs are {self.input_names}, not {list(inputs)}")
        if len(given) > len(named):
            raise InputError(f"the model has {len(named)} inputs, and is given {len(given)}")
        return named | dict(zip(self.input_names, given, strict=False))

    def call(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        values = (_as_tensor(inputs[name]) for name in self.input_names)
        leaves = [
            torch.as_tensor(next(values)).to(leaf.device, copy=True)
            if torch.is_tensor(leaf)
            else leaf
            for leaf in tree_leaves(self.example)
        ]
        args, kwargs = tree_unflatten(leaves, tree_structure(self.example))
        try:
            with torch.no_grad():
                outputs = tree_leaves(self.function(*args, **kwargs))
        except Exception as error:
            raise InputError(f"PyTorch cannot run the model on these inputs: {error}") from error
        outputs = [torch.as_tensor(each).cpu() for each in outputs if each is not None]
        return dict(zip(self.output_names, outputs, strict=True))


def _tensors_in(tree: Any) -> list[Any]:
    return [leaf for leaf in tree_leaves(tree) if hasattr(leaf, "__array__")]


def export(model: Any, args: tuple[Any, ...] = (), **options: Any) -> "torch.onnx.ONNXProgram":
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Those are for whoever calls the exporter.
            return torch.onnx.export(model, args, dynamo=True, verbose=False, **options)
    except Exception as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise UnsupportedError(f"PyTorch cannot export the model to ONNX: {cause}") from error


def require_inference(program: "torch.onnx.ONNXProgram") -> None:
    signature = program.exported_program.graph_signature
    changed = [*signature.buffers_to_mutate.values(), *signature.user_inputs_to_mutate.values()]
    if changed:
        raise UnsupportedError(
            f"the model changes {changed[0]} in place, and Tenon returns only new tensors; "
            "if it is in training mode, call its eval()"
        )


def external_weight(name: str, location: str, dtype: Any, shape: Any, size: int) -> Any:
    return ir.ExternalTensor(location, 0, size, dtype, shape=ir.Shape(shape), name=name)


def serialize(model: Any, name: str) -> Source:
    """Of an onnx_ir.Model, which it leaves as it was. Its own external weights are not added."""
    source = Source(name=name)
    files: dict[str, Message] = {}
    held = {value: value.const_value for value in model.graph.initializers.values()}
    try:
        for value, tensor in held.items():
            if tensor is None:
                raise InputError(f"the ONNXProgram has no value for its weight {value.name}")
            if tensor.nbytes <= _IN_PLACE_BYTES or getattr(tensor, "base_dir", None) == "":
                continue
            location = f"weight{len(files)}"
            files[location] = source.blobs.add(tensor.tobytes())
            value.const_value = external_weight(
                value.name, location, tensor.dtype, tensor.shape, tensor.nbytes
            )
        data = ir.serde.serialize_model(model).SerializeToString()
    finally:
        for value, tensor in held.items():
            value.const_value = tensor
    source.message = v1.Source(onnx={"model": source.blobs.add(data), "external_files": files})
    return source


def source_of(model: Any, inputs: Arrays) -> Source:
    function, name = None, "a PyTorch model"
    if isinstance(model, torch.nn.Module):
        function, name = model, type(model).__name__
        model = _export_module(model, inputs)
    elif isinstance(model, torch.export.ExportedProgram):
        function = model.module()
        model = export(model)
    elif not isinstance(model, torch.onnx.ONNXProgram):
        raise InputError(
            "a model from PyTorch is an nn.Module, an ExportedProgram or an ONNXProgram, and not a "
            + type(model).__name__
        )
    source = serialize(model.model, name)
    if (exported := model.exported_program) is None:
        return source
    require_inference(model)
    graph = model.model.graph
    input_names = [value.name for value in graph.inputs]
    if exported.example_inputs and len(_tensors_in(exported.example_inputs)) == len(input_names):
        function = exported.module() if function is None else function
        output_names = [value.name for value in graph.outputs]
        source.original = Original(function, exported.example_inputs, input_names, output_names)
    return source


def _export_module(module: torch.nn.Module, inputs: Arrays) -> "torch.onnx.ONNXProgram":
    for name, part in module.named_modules():
        if part.training and isinstance(part, _DEPENDS_ON_MODE):
            raise InputError(
                f"{name or 'the module'} is in training mode; call the module's eval()"
            )
    if isinstance(inputs, Mapping):
        return export(module, kwargs={name: _as_tensor(value) for name, value in inputs.items()})
    if not (args := tuple(map(_as_tensor, in_order(inputs)))):
        raise InputError("a module of PyTorch needs example inputs, which it is exported with")
    return export(module, args)
