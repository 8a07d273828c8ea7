"""NumPy arrays as messages."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, Protocol, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tenon._api import Message, v1
from tenon._blobs import Blobs
from tenon._dlpack import from_dlpack
from tenon._errors import InputError


class SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> tuple[Any, int]: ...


Array: TypeAlias = NDArray[Any]
AnyArray: TypeAlias = ArrayLike | SupportsDLPack
# By name, or else in order; or just one.
Arrays: TypeAlias = Mapping[str, AnyArray] | Sequence[AnyArray] | AnyArray

# A tensor of up to this size may decide a shape, which it can do only in place.
_ALWAYS_IN_PLACE_BYTES = 1 << 10
# Others ride in the request, which saves a round trip, while there is room.
_IN_PLACE_BYTES = 1 << 20

# The dtypes that NumPy lacks.
_OF_ML_DTYPES = frozenset(
    {
        "bfloat16",
        "float8_e4m3fn",
        "float8_e4m3fnuz",
        "float8_e5m2",
        "float8_e5m2fnuz",
        "float8_e8m0fnu",
        "float4_e2m1fn",
        "int4",
        "uint4",
        "int2",
        "uint2",
    }
)


@cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    if name in _OF_ML_DTYPES:
        try:
            import ml_dtypes  # noqa: PLC0415
        except ImportError as error:
            raise InputError(f"NumPy needs the package ml_dtypes for {name}") from error
        if not hasattr(ml_dtypes, name):
            raise InputError(f"NumPy needs a newer ml_dtypes for {name}")
        return cast(np.dtype[Any], np.dtype(getattr(ml_dtypes, name)))
    return np.dtype(name).newbyteorder("<")


@cache
def _name_of(dtype: np.dtype[Any]) -> str:
    """NumPy works it out afresh each time, which takes longer than to encode a small tensor."""
    return dtype.name


def _to_numpy(value: AnyArray) -> Array:
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray | np.generic):
        try:
            array, dtype = from_dlpack(value)
            return array if dtype is None else array.view(numpy_dtype(dtype))
        except (AttributeError, BufferError, RuntimeError, TypeError):
            # Some libraries convert what they cannot export, such as an array on several devices.
            if not hasattr(value, "__array__"):
                raise
    return np.asarray(value)


def in_order(arrays: Arrays) -> Sequence[AnyArray]:
    """For arrays that have no names."""
    is_one = (
        hasattr(arrays, "__array__")
        or hasattr(arrays, "__dlpack__")
        or not isinstance(arrays, Collection)
    )
    return [cast(AnyArray, arrays)] if is_one else list(cast(Collection[AnyArray], arrays))


def as_array(value: AnyArray) -> Array:
    try:
        array = _to_numpy(value)
    except (AttributeError, BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"a {type(value).__name__} is no tensor: {error}") from error
    if array.dtype.kind not in "biuf" and array.dtype.name not in _OF_ML_DTYPES:
        raise InputError(f"a tensor holds numbers or bools, and not {array.dtype}")
    return array.astype(numpy_dtype(_name_of(array.dtype)), order="C", copy=False)


def encode_tensors(
    values: Iterable[AnyArray], blobs: Blobs, room: int = _IN_PLACE_BYTES
) -> list[Message]:
    tensors = []
    for array in map(as_array, values):
        tensor = v1.Tensor(type={"dtype": _name_of(array.dtype), "shape": array.shape})
        if array.nbytes <= max(room, _ALWAYS_IN_PLACE_BYTES):
            tensor.data = array.tobytes()
            room -= array.nbytes
        else:
            tensor.blob.CopyFrom(blobs.add(array.reshape(-1).view(np.uint8).data))
        tensors.append(tensor)
    return tensors


def encode_named(arrays: Arrays, blobs: Blobs, room: int = _IN_PLACE_BYTES) -> list[Message]:
    values = list(arrays.values()) if isinstance(arrays, Mapping) else in_order(arrays)
    names = list(arrays) if isinstance(arrays, Mapping) else [""] * len(values)
    tensors = encode_tensors(values, blobs, room)
    return [
        v1.NamedTensor(name=name, tensor=tensor)
        for name, tensor in zip(names, tensors, strict=True)
    ]


def decode_tensor(tensor: Message, download: Callable[[Message], bytearray]) -> Array:
    data = download(tensor.blob) if tensor.HasField("blob") else bytearray(tensor.data)
    return np.frombuffer(data, numpy_dtype(tensor.type.dtype)).reshape(tuple(tensor.type.shape))
