"""Reads a model, in whichever form it is given."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Union

import numpy as np
from google.protobuf import text_format
from google.protobuf.message import DecodeError, EncodeError
from google.protobuf.message import Message as AnyMessage

from tenon._api import Message, onnx_outline, v1
from tenon._artifact_file import read_artifact
from tenon._blobs import Blobs, FilePath, read_file
from tenon._errors import InputError, blaming_files
from tenon._module import Module
from tenon._tensors import encode_tensors

if TYPE_CHECKING:
    import onnx

Uncompiled: TypeAlias = Union[FilePath, Module, "onnx.ModelProto"]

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


def read_source(model: Uncompiled, meta: FilePath | None, kernels: Mapping[str, Module]) -> Source:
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
        source.message = v1.Source(onnx=_onnx_in_memory(model, source.blobs))
        source.name = model.graph.name
    else:
        raise InputError(
            "a model is a path, an onnx.ModelProto, or what tenon.lower gives, and not a "
            + type(model).__name__
        )
    source.name = source.name.encode(errors="replace")[:_NAME_BYTES].decode(errors="ignore")
    return source


def _read_file(
    path: Path, meta: FilePath | None, kernels: Mapping[str, Module], source: Source
) -> None:
    extension = path.suffix.lower()
    if extension == ".tenon":
        source.artifact = read_artifact(path, source.blobs)
    elif extension == ".onnx":
        source.message = v1.Source(onnx=_onnx(path, source.blobs))
    elif extension == ".rly":
        source.message = v1.Source(text=_text(path, meta, kernels, source.blobs))
    elif extension in (".pb", ".txtpb"):
        source.message = _module(_read_module(path, is_text=extension == ".txtpb"), source.blobs)
    else:
        raise InputError(f"{path}: a model's name must end in .onnx, .rly, .pb, .txtpb or .tenon")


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
    for _, value in message.ListFields():
        for part in [value] if isinstance(value, AnyMessage) else value:
            yield from _external_locations(part)


def _onnx_in_memory(model: Message, blobs: Blobs) -> Message:
    try:
        data = model.SerializeToString()
    except (EncodeError, ValueError) as error:
        raise InputError(
            f"cannot serialise the model ({error}); save it with external data, and give its path"
        ) from error
    for location in _external_locations(onnx_outline.Model.FromString(data)):
        raise InputError(
            f"the model's external data {location!r} is not loaded; give the model's path instead"
        )
    return v1.OnnxSource(model=blobs.add(data))


def _onnx(path: Path, blobs: Blobs) -> Message:
    data = read_file(path)
    source = v1.OnnxSource(model=blobs.add(data))
    try:
        locations = set(_external_locations(onnx_outline.Model.FromString(data)))
    except DecodeError:
        return source  # The server says what is wrong with it.
    # A stranger's model must not make us upload some other file. Download caches link the model
    # and its data into one folder elsewhere, so the model's real folder counts as its own.
    folders = (path.parent.resolve(), path.resolve().parent)
    for location in locations:
        file = path.parent / location
        if "\0" in location or not any(map(file.resolve().is_relative_to, folders)):
            raise InputError(f"{path}: its external data {location!r} is outside its folder")
        source.external_files[location].CopyFrom(blobs.add(read_file(file)))
    return source
