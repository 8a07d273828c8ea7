"""OpenBLAS's sgemm or, for one row, its sgemv. It has no way to keep packed weights."""

import ctypes
import sys
from ctypes import c_char_p, c_float, c_void_p
from pathlib import Path

import numpy as np

from bench.peers.engine import Engine, Task

_ROW_MAJOR, _PLAIN, _TRANSPOSED = 101, 111, 112


def load(task: Task) -> Engine:
    blas = ctypes.CDLL(str(Path(sys.prefix, "lib/libopenblas.so.0")))
    blas.openblas_get_config.restype = c_char_p
    (left,), right = task.inputs.values(), task.weights()
    (rows, depth), columns = left.shape, right.shape[1]
    result = np.empty((rows, columns), np.float32)
    a, b, c = (each.ctypes.data_as(c_void_p) for each in (left, right, result))
    one, zero = c_float(1), c_float(0)

    function = blas.cblas_sgemm
    arguments = [_PLAIN, _PLAIN, rows, columns, depth, one, a, depth, b, columns, zero, c, columns]
    if rows == 1:
        function = blas.cblas_sgemv
        arguments = [_TRANSPOSED, depth, columns, one, b, columns, a, 1, zero, c, 1]
    version = blas.openblas_get_config().decode().split()[1]
    return Engine(version, lambda: function(_ROW_MAJOR, *arguments), lambda: [result])
