"""Our own arrays on a GPU, which other libraries take without a copy: results, and the columns of segments."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

from . import _checks as check
from . import _native
from ._files import numpy_type
from ._gpu_arrays import DEFAULT_STREAM, DLPACK_CUDA

#: With this in place of a stream, DLPack's reader does its own waiting.
NO_ORDERING = -1

_TYPES = {numpy_type(name): name for name in ("u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64", "f32", "f64")}


class _Storage(Protocol):
    """The memory behind an array."""

    @property
    def native(self) -> _native.Lease | _native.DeviceResult: ...

    @property
    def waiting(self) -> frozenset[int]:
        """The streams that wait for its values without being told to."""

    def use_on(self, streams: set[int]) -> None:
        """Makes these streams wait until its values are there."""


class DeviceArray:
    """A row-major array on a GPU, for Numba, `cupy.asarray`, `torch.as_tensor`, or any `from_dlpack`.

    Its memory stays allocated for as long as it lives, or any array that was made from it. A result keeps its values
    that long. A column of a segment keeps them until the loop goes on.
    """

    def __init__(self, storage: _Storage, address: int, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
        self._storage = storage
        self._address = address
        self._dtype = dtype
        self._shape = shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values."""
        return self._dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """Its length along each dimension."""
        return self._shape

    @property
    def size(self) -> int:
        """The number of values."""
        return math.prod(self._shape)

    def __len__(self) -> int:
        return self._shape[0]

    def __repr__(self) -> str:
        shape = " × ".join(f"{length:,}" for length in self._shape)
        return f"<gridfold.DeviceArray: {shape} {self._dtype} on cuda:{self._storage.native.ordinal}>"

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        storage = self._storage
        storage.use_on({DEFAULT_STREAM, *_current_streams(storage.native.ordinal)} - storage.waiting)
        return {
            "version": 3,
            "shape": self._shape,
            "typestr": self._dtype.str,
            "data": (self._address if self.size else 0, False),
            "strides": None,
            "stream": storage.native.stream,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CUDA, self._storage.native.ordinal

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError("the array is only lent where it is, on its GPU; make the copy with your own library")
        self._storage.use_on({int(stream or DEFAULT_STREAM)} - {NO_ORDERING})
        view = self._address, self._dtype.kind, self._dtype.itemsize, self._shape
        return self._storage.native.dlpack(view, max_version is not None and max_version[0] >= 1)


class _Result:
    waiting: frozenset[int] = frozenset()

    def __init__(self, native: _native.DeviceResult) -> None:
        self.native = native

    def use_on(self, streams: set[int]) -> None:
        for stream in streams:
            self.native.hand_to(stream)


def result(native: _native.DeviceResult, shape: tuple[int, ...] | None = None) -> DeviceArray:
    """A job's result, in its own shape or in another of the same size."""
    address, kind, own_shape = native.layout()
    return DeviceArray(_Result(native), address, numpy_type(kind), shape or tuple(own_shape))


def library_type(dtype: DTypeLike) -> str:
    """The library's name for the type of a result."""
    name = _TYPES.get(check.dtype(dtype))
    if name is None:
        raise check.wrong("dtype", "float32, float64 or an integer type for a result on a GPU", dtype)
    return name


def _current_streams(ordinal: int) -> Iterator[int]:
    """The array interface does not say where its reader will work, and torch ignores the stream that it names."""
    if (cupy := sys.modules.get("cupy")) is not None:
        yield int(cupy.cuda.get_current_stream().ptr) or DEFAULT_STREAM
    if (torch := sys.modules.get("torch")) is not None and torch.cuda.is_initialized():
        yield int(torch.cuda.current_stream(ordinal).cuda_stream) or DEFAULT_STREAM
