"""A consumer of DLPack capsules, written from `dlpack.h`, that reads them with the CUDA driver."""

import ctypes as c
from functools import cache

import numpy as np

Deleter = c.CFUNCTYPE(None, c.c_void_p)
USED_NAMES = {b"dltensor": b"used_dltensor", b"dltensor_versioned": b"used_dltensor_versioned"}


class DLTensor(c.Structure):
    _fields_ = [
        ("data", c.c_void_p),
        ("device", c.c_int32 * 2),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    ]


class DLManagedTensor(c.Structure):
    _fields_ = [("dl_tensor", DLTensor), ("manager_ctx", c.c_void_p), ("deleter", Deleter)]


class DLManagedTensorVersioned(c.Structure):
    _fields_ = [
        ("version", c.c_uint32 * 2),
        ("manager_ctx", c.c_void_p),
        ("deleter", Deleter),
        ("flags", c.c_uint64),
        ("dl_tensor", DLTensor),
    ]


@cache
def driver() -> c.CDLL:
    """The library that sortie opens: the emulator has only the first of these names."""
    try:
        return c.CDLL("libcuda.so")
    except OSError:
        return c.CDLL("libcuda.so.1")


def is_emulated() -> bool:
    return hasattr(driver(), "emulator_allocated_bytes")


def call(function: str, *arguments: object) -> None:
    assert getattr(driver(), function)(*arguments) == 0, function


def new_stream(device: int = 0) -> c.c_void_p:
    """A stream that waits for no other, in the device's primary context."""
    context, stream = c.c_void_p(), c.c_void_p()
    call("cuDevicePrimaryCtxRetain", c.byref(context), device)
    call("cuCtxSetCurrent", context)
    call("cuStreamCreateWithPriority", c.byref(stream), 1, 0)
    return stream


class Tensor:
    """Takes the tensor out of a capsule. Its owner must call `delete`."""

    def __init__(self, capsule: object) -> None:
        api, handle = c.pythonapi, c.py_object(capsule)
        api.PyCapsule_GetName.restype, api.PyCapsule_GetPointer.restype = c.c_char_p, c.c_void_p
        self.name = api.PyCapsule_GetName(handle)
        self.address = api.PyCapsule_GetPointer(handle, self.name)
        assert api.PyCapsule_SetName(handle, USED_NAMES[self.name]) == 0
        layout = DLManagedTensor if self.name == b"dltensor" else DLManagedTensorVersioned
        self.managed = layout.from_address(self.address)
        self.fields = self.managed.dl_tensor

    def queue_read(self, stream: c.c_void_p) -> np.ndarray:
        """The values, once `stream` has got that far."""
        it = self.fields
        assert (it.device[0], it.ndim, it.lanes, it.strides[0], it.byte_offset) == (2, 1, 1, 1, 0)
        assert (it.data or 0) % 256 == 0
        values = np.zeros(it.shape[0], f"{'iuf'[it.code]}{it.bits // 8}")
        if values.size:
            to, size = c.c_void_p(values.ctypes.data), c.c_size_t(values.nbytes)
            call("cuMemcpyDtoHAsync_v2", to, c.c_void_p(it.data), size, stream)
        return values

    def read(self) -> np.ndarray:
        stream = new_stream(self.fields.device[1])
        values = self.queue_read(stream)
        call("cuStreamSynchronize", stream)
        call("cuStreamDestroy_v2", stream)
        return values

    def delete(self) -> None:
        self.managed.deleter(self.address)
