"""A sequence that is an input or an output of a model travels as two tensors.

NAME:elements is a vector of the elements of all its tensors, and NAME:shapes has a row for each.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from tenon._api import Message
from tenon._errors import InputError, UnsupportedError
from tenon._tensors import AnyArray, Array, Arrays, as_array, in_order, numpy_dtype

_ELEMENTS, _SHAPES = ":elements", ":shapes"

# By TensorProto.DataType.
_ONNX_DTYPES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
    16: "bfloat16",
}


@dataclass(frozen=True)
class Ports:
    """A model's inputs or its outputs, with each sequence as one."""

    names: tuple[str, ...] = ()
    # The dtype and the rank of each sequence's tensors, which an empty list does not tell.
    sequences: Mapping[str, tuple[str, int]] = field(default_factory=dict)

    @classmethod
    def of_signature(cls, ports: Iterable[Message]) -> Self:
        types = {port.name: port.type for port in ports}
        sequences = {
            name: (types[name + _ELEMENTS].dtype, types[name + _SHAPES].shape[1])
            for name in _sequences_among({name: len(each.shape) for name, each in types.items()})
        }
        return cls(tuple(dict.fromkeys(_owner(name, sequences) for name in types)), sequences)

    @classmethod
    def of_onnx(cls, ports: Iterable[Message]) -> Self:
        """From onnx_outline's ports."""
        types = {
            port.name.decode(errors="replace"): (
                port.type.optional.element if port.type.HasField("optional") else port.type
            )
            for port in ports
        }
        # A sequence of maps travels as one matrix.
        elements = {name: each.sequence.element for name, each in types.items()}
        tensors = {name: each.tensor for name, each in elements.items() if each.HasField("tensor")}
        sequences = {
            name: (_ONNX_DTYPES.get(tensor.dtype, "float32"), len(tensor.shape.axes))
            for name, tensor in tensors.items()
        }
        return cls(tuple(types), sequences)

    def pack(self, arrays: Arrays) -> Arrays:
        """The same, with two tensors in the place of each list that is given for a sequence."""
        if not self.sequences:
            return arrays
        if not isinstance(arrays, Mapping):
            ordered = in_order(arrays)
            if len(ordered) > len(self.names):
                raise InputError(f"{len(ordered)} values are given for {', '.join(self.names)}")
            arrays = dict(zip(self.names, ordered, strict=False))
        packed: dict[str, AnyArray] = {}
        for name, value in arrays.items():
            packed |= (
                _pack(name, value, *self.sequences[name])
                if name in self.sequences
                else {name: value}
            )
        return packed


def unpack(arrays: Mapping[str, Array]) -> dict[str, Any]:
    """The same, with a list of arrays in the place of the two tensors of each sequence."""
    lists = {}
    for name in _sequences_among({name: array.ndim for name, array in arrays.items()}):
        elements, shapes = arrays[name + _ELEMENTS], arrays[name + _SHAPES].tolist()
        ends = np.cumsum([math.prod(shape) for shape in shapes], dtype=np.int64)
        parts = np.split(elements, ends)
        lists[name] = [part.reshape(shape) for part, shape in zip(parts, shapes, strict=False)]
    owners = (_owner(name, lists) for name in arrays)
    return {name: lists[name] if name in lists else arrays[name] for name in owners}


def _sequences_among(ranks: Mapping[str, int]) -> list[str]:
    stems = (name.removesuffix(_ELEMENTS) for name in ranks if name.endswith(_ELEMENTS))
    return [
        stem for stem in stems if (ranks[stem + _ELEMENTS], ranks.get(stem + _SHAPES)) == (1, 2)
    ]


def _owner(port: str, sequences: Mapping[str, object]) -> str:
    stem = port.rpartition(":")[0]
    return stem if stem in sequences and port in (stem + _ELEMENTS, stem + _SHAPES) else port


def _pack(name: str, value: object, dtype: str, rank: int) -> dict[str, AnyArray]:
    if not isinstance(value, list | tuple):
        raise InputError(f'"{name}" is a sequence, so it takes a list of arrays')
    arrays = [as_array(each) for each in value]
    if len({array.dtype for array in arrays}) > 1:
        raise InputError(f'the arrays of the sequence "{name}" differ in dtype')
    if len({array.ndim for array in arrays}) > 1:
        raise UnsupportedError(f'the arrays of the sequence "{name}" differ in rank')
    if not arrays:
        elements, shapes = np.zeros(0, numpy_dtype(dtype)), np.zeros((0, max(rank, 0)), np.int64)
    else:
        elements = np.concatenate([array.reshape(-1) for array in arrays])
        shapes = np.array([array.shape for array in arrays], np.int64)
    return {name + _ELEMENTS: elements, name + _SHAPES: shapes}
