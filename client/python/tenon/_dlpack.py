"""Any library's array as NumPy's, through DLPack."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

_CPU = 1
_UINT, _BFLOAT = 1, 4
_CODE_OFFSET = 20  # In a DLTensor, after its data, its device and its number of axes.
_VERSIONED_OFFSET = 32  # Of the DLTensor in a DLManagedTensorVersioned.

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _OnHost:
    """An array that NumPy can import: on the host, and with its bfloat16 labelled as uint16."""

    def __init__(self, source: Any) -> None:
        self._source = source
        self.is_bfloat16 = False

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
        self.is_bfloat16 = code.value == _BFLOAT
        if self.is_bfloat16:
            code.value = _UINT
        return capsule


def from_dlpack(value: Any) -> tuple[NDArray[Any], bool]:
    """Returns the array, and whether it holds the bits of bfloat16 as uint16."""
    # PyTorch exports no tensor that tracks gradients.
    source = _OnHost(value.detach() if getattr(value, "requires_grad", False) else value)
    return np.from_dlpack(source), source.is_bfloat16
