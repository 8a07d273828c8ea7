"""oneDNN's matmul primitive, with the weights already in the layout that it asks for."""

import ctypes
import sys
from ctypes import byref, c_int, c_int64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.peers.engine import Engine, Task

# From dnnl_types.h.
_CPU, _IN_ORDER, _FLOAT32, _ANY_LAYOUT, _ROW_MAJOR, _QUERY_WEIGHTS = 1, 1, 3, 1, 3, 131
_SOURCE, _DESTINATION, _WEIGHTS = 1, 17, 33
_ALLOCATE = c_void_p(-1)

_DNNL = ctypes.CDLL(str(Path(sys.prefix, "lib/libdnnl.so")))
_DNNL.dnnl_primitive_desc_query_md.restype = c_void_p
_DNNL.dnnl_version.restype = ctypes.POINTER(c_int)


class _Argument(ctypes.Structure):
    _fields_ = (("role", c_int), ("memory", c_void_p))


def _new(function: str, *arguments: object) -> c_void_p:
    handle = c_void_p()
    if status := getattr(_DNNL, f"dnnl_{function}")(byref(handle), *arguments):
        raise RuntimeError(f"dnnl_{function} gave status {status}")
    return handle


def _layout(matrix: NDArray[Any], tag: int = _ROW_MAJOR) -> c_void_p:
    return _new("memory_desc_create_with_tag", 2, (c_int64 * 12)(*matrix.shape), _FLOAT32, tag)


def load(task: Task) -> Engine:
    (left,), right = task.inputs.values(), task.weights()
    result = np.empty((left.shape[0], right.shape[1]), np.float32)
    cpu = _new("engine_create", _CPU, ctypes.c_size_t(0))
    stream = _new("stream_create", cpu, _IN_ORDER)

    def memory(matrix: NDArray[Any]) -> c_void_p:
        return _new("memory_create", _layout(matrix), cpu, matrix.ctypes.data_as(c_void_p))

    def call_of(plan: c_void_p, *arguments: tuple[int, c_void_p]) -> list[object]:
        table = (_Argument * len(arguments))(*(_Argument(*each) for each in arguments))
        return [_new("primitive_create", plan), stream, len(arguments), table]

    layouts = _layout(left), _layout(right, _ANY_LAYOUT), None, _layout(result)
    product = _new("matmul_primitive_desc_create", cpu, *layouts, None)
    wanted = c_void_p(_DNNL.dnnl_primitive_desc_query_md(product, _QUERY_WEIGHTS, 0))
    packed = _new("memory_create", wanted, cpu, _ALLOCATE)
    packing = _new("reorder_primitive_desc_create", _layout(right), cpu, wanted, cpu, None)
    execute = _DNNL.dnnl_primitive_execute  # On a CPU, it returns when the work is done.
    execute(*call_of(packing, (_SOURCE, memory(right)), (_DESTINATION, packed)))
    call = call_of(
        product, (_SOURCE, memory(left)), (_WEIGHTS, packed), (_DESTINATION, memory(result))
    )
    return Engine(
        ".".join(map(str, _DNNL.dnnl_version()[:3])), lambda: execute(*call), lambda: [result]
    )
