"""tenon_runtime.h, for ctypes."""

import ctypes as c
import math

import numpy as np

HOST, CUDA = 1, 2  # DLPack's types of device.


class DType(c.Structure):
    _fields_ = (("code", c.c_uint8), ("bits", c.c_uint8), ("lanes", c.c_uint16))


class Tensor(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("device_type", c.c_int32),
        ("device_id", c.c_int32),
        ("ndim", c.c_int32),
        ("dtype", DType),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


class Managed(c.Structure):
    _fields_ = (
        ("version", c.c_uint32 * 2),
        ("manager", c.c_void_p),
        ("deleter", c.CFUNCTYPE(None, c.c_void_p)),
        ("flags", c.c_uint64),
        ("tensor", Tensor),
    )


class Port(c.Structure):
    _fields_ = (
        ("name", c.c_char_p),
        ("dtype", DType),
        ("ndim", c.c_int32),
        ("shape", c.POINTER(c.c_int64)),
    )


class Dimension(c.Structure):
    _fields_ = (("name", c.c_char_p), ("least", c.c_int64), ("most", c.c_int64))


class Buffer(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("capacity", c.c_size_t),
        ("device_type", c.c_int32),
        ("device_id", c.c_int32),
        ("shape", c.POINTER(c.c_int64)),
    )


def buffer_of(array):
    """It borrows the array's memory."""
    return Buffer(array.ctypes.data, array.nbytes, HOST)


def tensor_of(array):
    """It borrows the array's memory."""
    integers = c.c_int64 * array.ndim
    return Tensor(
        data=array.ctypes.data,
        device_type=HOST,
        ndim=array.ndim,
        dtype=DType({"i": 0, "u": 1, "f": 2, "b": 6}[array.dtype.kind], 8 * array.itemsize, 1),
        shape=integers(*array.shape),
        strides=integers(*(stride // array.itemsize for stride in array.strides)),
    )


def _as_tensor(value):
    return value if isinstance(value, Tensor) else tensor_of(value)


def _array(kind, elements):
    """A C array and its count."""
    elements = list(elements)
    return (kind * len(elements))(*elements), c.c_size_t(len(elements))


class Output:
    """NumPy takes over the tensor, and calls its deleter."""

    def __init__(self, pointer):
        self.pointer = pointer

    @property
    def tensor(self):
        return Managed.from_address(self.pointer).tensor

    def free(self):
        Managed.from_address(self.pointer).deleter(self.pointer)

    def __dlpack__(self, **options):
        make = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(
            ("PyCapsule_New", c.pythonapi)
        )
        return make(self.pointer, b"dltensor_versioned", None)

    def take_bytes(self):
        """For a dtype that NumPy lacks: its code, its bits and the data. It frees the tensor."""
        tensor, bits = self.tensor, self.tensor.dtype.bits
        size = (math.prod(tensor.shape[: tensor.ndim]) * bits + 7) // 8
        taken = tensor.dtype.code, bits, c.string_at(tensor.data, size)
        self.free()
        return taken


class RefusalError(Exception):
    pass


class Model:
    def __init__(self, library, path, gpu=None, threads=0):
        self.library = c.CDLL(library)
        self.library.tenon_last_error.restype = c.c_char_p
        self.library.tenon_input.restype = c.POINTER(Port)
        self.library.tenon_input_dimension.restype = c.POINTER(Dimension)
        self.library.tenon_state_input.restype = c.c_int64
        self.handle = c.c_void_p()
        self.check(self.library.tenon_load(bytes(path), gpu, threads, c.byref(self.handle)))
        self.output_count = self.library.tenon_output_count(self.handle)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.library.tenon_free(self.handle)

    def check(self, status):
        if status != 0:
            raise RefusalError(f"{status}: {self.library.tenon_last_error().decode()}")

    def input(self, index):
        port = self.library.tenon_input(self.handle, c.c_size_t(index))
        return (port[0].name.decode(), port[0].shape[: port[0].ndim]) if port else None

    def dimension(self, index, axis):
        found = self.library.tenon_input_dimension(self.handle, c.c_size_t(index), c.c_size_t(axis))
        return (found[0].name.decode(), found[0].least, found[0].most) if found else None

    def set_seed(self, seed):
        self.library.tenon_set_seed(self.handle, c.c_uint64(seed))

    def run(self, *arrays):
        return [np.from_dlpack(output) for output in self.call(*arrays)]

    def call(self, *arrays):
        return self.receive(self.library.tenon_run, self.handle, *self._inputs(arrays))

    def run_into(self, arrays, buffers):
        return self.fill(buffers, self.library.tenon_run_into, self.handle, *self._inputs(arrays))

    def keep_outputs_on_gpu(self, keep):
        self.library.tenon_keep_outputs_on_gpu(self.handle, keep)

    def state_input(self, output):
        return self.library.tenon_state_input(self.handle, c.c_size_t(output))

    def receive(self, function, *arguments):
        """Calls a function that allocates the outputs."""
        outputs, count = _array(c.c_void_p, [1] * self.output_count)
        status = function(*arguments, outputs, count)
        assert status == 0 or not any(outputs)
        self.check(status)
        return [pointer and Output(pointer) for pointer in outputs]

    def fill(self, buffers, function, *arguments):
        """Calls a function that takes buffers, and returns them as it leaves them."""
        outputs, count = _array(Buffer, buffers)
        self.check(function(*arguments, outputs, count))
        return list(outputs)

    def _inputs(self, arrays):
        return _array(Tensor, map(_as_tensor, arrays))


class Session:
    """None stands for NULL, among the inputs and the outputs."""

    def __init__(self, model):
        self.model, self.library = model, model.library
        self.handle = c.c_void_p()
        model.check(self.library.tenon_session_open(model.handle, c.byref(self.handle)))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.library.tenon_session_close(self.handle)

    def run(self, *arrays):
        return [output and np.from_dlpack(output) for output in self.call(*arrays)]

    def call(self, *arrays):
        function = self.library.tenon_session_run
        return self.model.receive(function, self.handle, *self._inputs(arrays))

    def run_into(self, arrays, buffers):
        function = self.library.tenon_session_run_into
        return self.model.fill(buffers, function, self.handle, *self._inputs(arrays))

    def state(self, index):
        state = c.c_void_p(1)
        self.model.check(
            self.library.tenon_session_state(self.handle, c.c_size_t(index), c.byref(state))
        )
        return state.value and np.from_dlpack(Output(state.value))

    def reset(self):
        self.library.tenon_session_reset(self.handle)

    def _inputs(self, arrays):
        pointers = (None if each is None else c.pointer(_as_tensor(each)) for each in arrays)
        return _array(c.POINTER(Tensor), pointers)
