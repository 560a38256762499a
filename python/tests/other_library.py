"""Arrays on the GPU, as another library would make them. It needs only the driver, so it runs on the emulated one."""

import ctypes

import numpy as np
from support import Driver

NON_BLOCKING = 1
DLPACK_CUDA = 2


class Tensor(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
    ]


def tensor_in(capsule, versioned):
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return Tensor.from_address(get(capsule, b"dltensor_versioned") + 32 if versioned else get(capsule, b"dltensor"))


class Library(Driver):
    """It writes its arrays on a stream of its own, and does not wait. A reader that does not wait either sees zeros."""

    def __enter__(self):
        super().__enter__()
        self.stream = self.make("cuStreamCreate", NON_BLOCKING)
        self.event = self.make("cuEventCreate", 0)
        self.allocations = []
        return self

    def __exit__(self, *_):
        self.call("cuCtxSynchronize")
        for device, pinned in self.allocations:
            self.call("cuMemFree_v2", device)
            self.call("cuMemFreeHost", pinned)
        self.call("cuEventDestroy_v2", self.event)
        self.call("cuStreamDestroy_v2", self.stream)
        super().__exit__()

    def upload(self, protocol, views):
        """A dictionary of arrays on the GPU, each with the strides of the view of the same name."""
        wholes = {name: view if view.base is None else view.base for name, view in views.items()}
        places = {}
        for name, whole in wholes.items():
            size = max(whole.nbytes, 1)
            places[name] = self.make("cuMemAlloc_v2", size), self.make("cuMemHostAlloc", size, 0)
            self.allocations.append(places[name])
            self.call("cuMemsetD8Async", places[name][0], 0, size, self.stream)
            ctypes.memmove(places[name][1], whole.ctypes.data, whole.nbytes)
        self.call("cuCtxSynchronize")
        for name, whole in wholes.items():
            self.call("cuMemcpyHtoDAsync_v2", *places[name], max(whole.nbytes, 1), self.stream)
        offsets = {name: view.ctypes.data - wholes[name].ctypes.data for name, view in views.items()}
        return {name: protocol(self, view, places[name][0] + offsets[name]) for name, view in views.items()}


class ByInterface:
    def __init__(self, library, view, address):
        described = view.__array_interface__ | {"version": 3, "data": (address, False), "stream": library.stream}
        self.__cuda_array_interface__ = described


class ByDlpack:
    """NumPy writes the capsule, and this points it at the GPU."""

    device = DLPACK_CUDA, 0

    def __init__(self, library, view, address):
        self.library, self.view, self.address = library, view, address

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, *, stream=None, max_version=None):
        self.library.call("cuEventRecord", self.library.event, self.library.stream)
        self.library.call("cuStreamWaitEvent", stream, self.library.event, 0)
        view = np.lib.stride_tricks.as_strided(self.view)
        capsule = view.__dlpack__(max_version=max_version)
        tensor = tensor_in(capsule, max_version is not None)
        tensor.data, tensor.device[:] = self.address, self.device
        return capsule


class ByFirstDlpack(ByDlpack):
    """As libraries were before DLPack had versions."""

    def __dlpack__(self, *, stream=None):
        return super().__dlpack__(stream=stream)
