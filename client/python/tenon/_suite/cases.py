"""Finds the cases of a suite, in ONNX's test layout, and reads their tensors."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from google.protobuf.message import DecodeError

from tenon._errors import InputError, UnsupportedError, blaming_files
from tenon._tensors import AnyArray, Arrays

_MODEL_FILE = "model.onnx"


@dataclass(frozen=True)
class Case:
    name: str
    model: Path
    folder: Path | None = None  # None for a model that is named by itself.
    data_sets: Sequence[Path] = ()


def find_cases(paths: Sequence[Path]) -> list[Case]:
    cases = []
    for path in paths:
        with blaming_files():
            found = list(_cases_in(path, Path(), ())) if path.is_dir() else [Case(str(path), path)]
        if not found:
            raise InputError(f"there is no {_MODEL_FILE} in {path} or in the folders below it")
        cases += found
    uses = Counter(case.name for case in cases)  # Two suites may have a name in common.
    return [replace(case, name=str(case.model)) if uses[case.name] > 1 else case for case in cases]


def _cases_in(folder: Path, name: Path, above: tuple[Path, ...]) -> Iterator[Case]:
    real = folder.resolve()
    if real in above:  # A link has led back.
        return
    data_sets = _numbered(folder, "test_data_set_", "")
    if data_sets or (folder / _MODEL_FILE).exists():
        yield Case(str(name) if above else real.name, folder / _MODEL_FILE, folder, data_sets)
        return
    for child in sorted(folder.iterdir()):
        if child.is_dir() and not child.name.startswith("."):
            yield from _cases_in(child, name / child.name, (*above, real))


def _numbered(folder: Path, prefix: str, suffix: str) -> list[Path]:
    pattern = re.compile(re.escape(prefix) + r"(\d+)" + re.escape(suffix))
    matches = ((pattern.fullmatch(path.name), path) for path in folder.iterdir())
    return [path for _, path in sorted((int(match[1]), path) for match, path in matches if match)]


def read_data_set(model: Path, folder: Path, *, has_outputs: bool = True) -> tuple[Arrays, Arrays]:
    """Returns the inputs and any expected outputs, all of which must be there."""
    try:
        import onnx  # noqa: PLC0415
    except ImportError as error:
        raise UnsupportedError("it takes the package onnx to read a data set") from error

    def read(path: Path, form: str | None) -> tuple[str, AnyArray]:
        convert = onnx.numpy_helper
        try:
            if form == "sequence_type":
                return "", convert.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
            if form == "optional_type":
                content = convert.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
            else:
                tensor = onnx.load_tensor(path)
                return tensor.name, convert.to_array(tensor, str(folder))
        except (DecodeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path}: the file is no ONNX tensor: {error}") from error
        if content is None:
            raise UnsupportedError(f"{path}: an optional input or output must not be empty")
        return "", content

    def read_all(kind: str, ports: Sequence[onnx.ValueInfoProto]) -> Arrays:
        forms = {number: port.type.WhichOneof("value") for number, port in enumerate(ports)}
        for number, form in forms.items():
            if form not in (None, "tensor_type", "sequence_type", "optional_type"):
                raise UnsupportedError(f'the {kind} "{ports[number].name}" is no tensor')
        files = _numbered(folder, f"{kind}_", ".pb")
        for path in (folder / f"{kind}_{number}.pb" for number in range(len(ports))):
            if len(files) < len(ports) and path not in files:
                raise InputError(f"{folder}: {path.name} is missing; a data set needs every {kind}")
        tensors = [read(path, forms.get(number)) for number, path in enumerate(files)]
        arrays = [array for _, array in tensors]
        if len(arrays) > len(ports):
            return arrays  # The server says which has no place.
        # The files' own names count only if they are the model's.
        names, own = [port.name for port in ports], [name for name, _ in tensors]
        return dict(zip(own if sorted(own) == sorted(names) else names, arrays, strict=True))

    with blaming_files():
        try:
            graph = onnx.load(model, load_external_data=False).graph
        except DecodeError as error:
            raise InputError(f"{model}: the file is no ONNX model: {error}") from error
        weights = {each.name for each in graph.initializer}
        weights |= {each.values.name for each in graph.sparse_initializer}
        inputs = [port for port in graph.input if port.name not in weights]
        return read_all("input", inputs), read_all("output", graph.output) if has_outputs else ()
