"""Any library's array as NumPy's, through DLPack."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

_CPU = 1
_UINT = 1
# The floats that NumPy lacks, by DLPack's code.
_FLOATS = {
    4: "bfloat16",
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
    14: "float8_e8m0fnu",
}
_CODE_OFFSET = 20  # In a DLTensor, after its data, its device and its number of axes.
_VERSIONED_OFFSET = 32  # Of the DLTensor in a DLManagedTensorVersioned.

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _OnHost:
    """An array that NumPy can import: on the host, and with floats that it lacks as integers."""

    def __init__(self, source: Any) -> None:
        self._source = source
        self.dtype: str | None = None

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CPU, 0

    def __dlpack__(self, **options: Any) -> Any:
        if self._source.__dlpack_device__()[0] == _CPU:
            capsule = self._source.__dlpack__(**options)
        else:
            try:
                capsule = self._source.__dlpack__(**options | {"dl_device": (_CPU, 0)})
            except TypeError as error:  # Its library is too old to make the copy.
                raise BufferError("it is on a GPU; copy it to the host first") from error
        name = _name_of(capsule)
        tensor = _pointer_of(capsule, name) + (_VERSIONED_OFFSET if b"versioned" in name else 0)
        code = ctypes.c_uint8.from_address(tensor + _CODE_OFFSET)
        self.dtype = _FLOATS.get(code.value)
        if self.dtype is not None:
            code.value = _UINT
        return capsule


def from_dlpack(value: Any) -> tuple[NDArray[Any], str | None]:
    """Returns the array, and the dtype whose bits it holds as integers, if it does."""
    # PyTorch exports no tensor that tracks gradients.
    source = _OnHost(value.detach() if getattr(value, "requires_grad", False) else value)
    return np.from_dlpack(source), source.dtype
