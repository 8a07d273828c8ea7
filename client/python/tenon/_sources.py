"""Reads a model, in whichever form it is given."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Union, cast

import numpy as np
from google.protobuf import text_format
from google.protobuf.message import DecodeError, EncodeError
from google.protobuf.message import Message as AnyMessage

from tenon._api import Message, onnx_outline, v1
from tenon._artifact_file import read_artifact
from tenon._blobs import Blobs, FilePath, read_file
from tenon._errors import InputError, blaming_files
from tenon._module import Module
from tenon._sequences import Ports
from tenon._tensors import Arrays, encode_tensors

if TYPE_CHECKING:
    import onnx
    import torch

    from tenon._torch.export import Original

Uncompiled: TypeAlias = Union[
    FilePath,
    Module,
    "onnx.ModelProto",
    "torch.nn.Module",
    "torch.export.ExportedProgram",
    "torch.onnx.ONNXProgram",
]

_NAME_BYTES = 512  # See JobSpec.name.
# A larger module travels as a blob, which leaves the request room for its tensors.
_IN_PLACE_BYTES = 256 << 10


@dataclass
class Source:
    """A model as a job names it. It has one of `message` and `artifact`."""

    message: Message = None
    artifact: Message = None
    blobs: Blobs = field(default_factory=Blobs)
    name: str = ""
    inputs: Ports = field(default_factory=Ports)
    outputs: Ports = field(default_factory=Ports)
    original: "Original | None" = None  # For a model from PyTorch.


def read_source(
    model: Uncompiled, meta: FilePath | None, kernels: Mapping[str, Module], inputs: Arrays = ()
) -> Source:
    """`inputs` are the examples that a module of PyTorch is exported with."""
    is_text = isinstance(model, str | os.PathLike) and Path(model).suffix.lower() == ".rly"
    if (meta is not None or kernels) and not is_text:
        raise InputError("only graph text takes meta or kernels")

    source = Source()
    if isinstance(model, Module):
        source.message = _module(model.message, source.blobs)
        source.name = next((each.function.name for each in model.message.loop_globals), "")
    elif isinstance(model, str | os.PathLike):
        _read_file(Path(model), meta, kernels, source)
        source.name = _name_of(Path(model))
    elif isinstance(model, AnyMessage) and model.DESCRIPTOR.full_name == "onnx.ModelProto":
        source.message = v1.Source(onnx=_onnx_in_memory(model, source))
        source.name = cast("onnx.ModelProto", model).graph.name
    elif any(kind.__module__.startswith("torch.") for kind in type(model).__mro__):
        from tenon._torch.export import source_of  # noqa: PLC0415

        source = source_of(model, inputs)
    else:
        raise InputError(
            "a model is a path, an onnx.ModelProto, one of PyTorch, or what tenon.lower gives, "
            "and not a " + type(model).__name__
        )
    source.name = source.name.encode(errors="replace")[:_NAME_BYTES].decode(errors="ignore")
    return source


def _read_file(
    path: Path, meta: FilePath | None, kernels: Mapping[str, Module], source: Source
) -> None:
    extension = path.suffix.lower()
    if extension == ".tenon":
        source.artifact = read_artifact(path, source.blobs)
        _note_signature(source)
    elif extension == ".onnx":
        source.message = v1.Source(onnx=_onnx(path, source))
    elif extension == ".rly":
        source.message = v1.Source(text=_text(path, meta, kernels, source.blobs))
    elif extension in (".pb", ".txtpb"):
        source.message = _module(_read_module(path, is_text=extension == ".txtpb"), source.blobs)
    else:
        raise InputError(f"{path}: a model's name must end in .onnx, .rly, .pb, .txtpb or .tenon")


def _note_signature(source: Source) -> None:
    try:
        manifest = v1.Manifest.FromString(bytes(source.blobs.get(source.artifact.digest, b"")))
    except DecodeError:
        return  # The server says what is wrong with it.
    source.inputs = Ports.of_signature(manifest.signature.inputs)
    source.outputs = Ports.of_signature(manifest.signature.outputs)


def _name_of(path: Path) -> str:
    """As the command has it."""
    folder = Path(os.path.abspath(path)).parent.name
    return Path(folder, path.name).as_posix() if path.stem == "model" else path.name


def _module(module: Message, blobs: Blobs) -> Message:
    if module.ByteSize() <= _IN_PLACE_BYTES:
        return v1.Source(module=module)
    return v1.Source(module_blob=blobs.add(module.SerializeToString(deterministic=True)))


def _read_module(path: Path, *, is_text: bool) -> Message:
    data = bytes(read_file(path))
    try:
        if is_text:
            return text_format.Parse(data.decode("utf-8-sig"), v1.Module())
        return v1.Module.FromString(data)
    except (text_format.ParseError, DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: the file is no tenon.v1.Module: {error}") from error


def _text(
    path: Path, meta: FilePath | None, kernels: Mapping[str, Module], blobs: Blobs
) -> Message:
    text = v1.TextSource(
        blob=blobs.add(read_file(path)), file_name=str(path).encode(errors="replace").decode()
    )
    if meta is not None:
        text.meta.CopyFrom(_meta_table(Path(meta), blobs))
    for name, kernel in kernels.items():
        text.loop_globals.add(name=name, function=kernel.message.loop_globals[0].function)
    return text


def _meta_table(path: Path, blobs: Blobs) -> Message:
    try:
        table = json.loads(bytes(read_file(path)))
        devices = [
            {"kind": device.pop("device", "")} | device for device in table.pop("VirtualDevice", [])
        ]
        with blaming_files():
            constants = [np.load(path.parent / name) for name in table.pop("relay.Constant", [])]
        if table:
            raise ValueError(f"it has no entry {next(iter(table))}")
        return v1.MetaTable(virtual_devices=devices, constants=encode_tensors(constants, blobs))
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"cannot read the meta table {path}: {error}") from error


def _external_locations(message: Message) -> Iterator[str]:
    if isinstance(message, onnx_outline.Tensor):
        if "location" in message.external_data:
            yield message.external_data["location"]
        return
    if isinstance(message, onnx_outline.Port):
        return
    for _, value in message.ListFields():
        for part in [value] if isinstance(value, AnyMessage) else value:
            yield from _external_locations(part)


def _read_outline(data: bytes | memoryview, source: Source) -> set[str]:
    """Notes the model's ports in `source`, and gives the locations of its external data."""
    outline = onnx_outline.Model.FromString(data)
    graph = outline.graph
    weights = {each.name for each in graph.initializers}
    weights |= {each.values.name for each in graph.sparse_initializers}
    source.inputs = Ports.of_onnx(port for port in graph.inputs if port.name not in weights)
    source.outputs = Ports.of_onnx(graph.outputs)
    return set(_external_locations(outline))


def _onnx_in_memory(model: Message, source: Source) -> Message:
    try:
        data = model.SerializeToString()
    except (EncodeError, ValueError) as error:
        raise InputError(
            f"cannot serialise the model ({error}); save it with external data, and give its path"
        ) from error
    for location in _read_outline(data, source):
        raise InputError(
            f"the model's external data {location!r} is not loaded; give the model's path instead"
        )
    return v1.OnnxSource(model=source.blobs.add(data))


def _onnx(path: Path, source: Source) -> Message:
    data = read_file(path)
    message = v1.OnnxSource(model=source.blobs.add(data))
    try:
        locations = _read_outline(data, source)
    except DecodeError:
        return message  # The server says what is wrong with it.
    # A stranger's model must not make us upload some other file. Download caches link the model
    # and its data into one folder elsewhere, so the model's real folder counts as its own.
    folders = (path.parent.resolve(), path.resolve().parent)
    for location in locations:
        file = path.parent / location
        if "\0" in location or not any(map(file.resolve().is_relative_to, folders)):
            raise InputError(f"{path}: its external data {location!r} is outside its folder")
        message.external_files[location].CopyFrom(source.blobs.add(read_file(file)))
    return message
