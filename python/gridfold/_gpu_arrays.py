"""Another library's array on a GPU, as DLPack or the CUDA array interface describes it. Nothing here reads it."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _native
from .errors import UsageError

#: DLPack's kinds of device.
DLPACK_CUDA = 2
DLPACK_GPUS = {DLPACK_CUDA, 13}
DLPACK_HOSTS = {1, 3}
#: CUDA's legacy default stream, as both protocols number it. Work on it waits for each thread's default stream too.
DEFAULT_STREAM = 1

#: The library's name for each kind and width of number that it reads.
TYPES = {(kind, bits): f"{kind}{bits}" for kind in "iu" for bits in (8, 16, 32, 64)}
TYPES |= {("b", 8): "u8", ("f", 32): "f32", ("f", 64): "f64", ("c", 64): "c64", ("c", 128): "c128"}
#: The same, by torch's names for the real types.
TORCH_TYPES = {f"torch.{np.dtype(f'{kind}{bits // 8}')}": name for (kind, bits), name in TYPES.items() if kind != "c"}
#: The type and the bytes of each half of a complex number.
HALVES = {"c64": ("f32", 4), "c128": ("f64", 8)}


class GpuArray(NamedTuple):
    """The native module reads these fields, in this order."""

    address: int
    shape: tuple[int, ...]
    #: In bytes.
    strides: tuple[int, ...]
    dtype: str
    #: Its GPU, if the protocol says.
    ordinal: int | None
    #: A job waits for the work that this stream has been given.
    stream: int
    #: What keeps it allocated.
    owner: object

    @property
    def real(self) -> GpuArray:
        return self._replace(dtype=HALVES[self.dtype][0])

    @property
    def imag(self) -> GpuArray:
        return self.real._replace(address=self.address + HALVES[self.dtype][1])

    def element(self, at: int) -> GpuArray:
        """As `array[..., at]`."""
        address, shape, strides, dtype, ordinal, stream, owner = self
        return GpuArray(address + at * strides[-1], shape[:-1], strides[:-1], dtype, ordinal, stream, owner)


def gpu_array(what: str, values: Any) -> GpuArray | None:
    """`None` for anything that is not on a GPU. DLPack comes first, since torch names no stream in the other."""
    if isinstance(values, GpuArray):
        return values
    if (tensor := _of_torch(values)) is not None:
        return tensor
    try:
        device, ordinal = _dlpack_device(values)
        if device in DLPACK_HOSTS:
            return None
        if device in DLPACK_GPUS:
            return _of_dlpack(values, ordinal if device == DLPACK_CUDA else None)
        if device is not None:
            raise BufferError(f"it is on a device that is not CUDA's, of DLPack's kind {int(device)}")
        described = getattr(values, "__cuda_array_interface__", None)
        return None if described is None else _of_interface(values, described)
    except (BufferError, RuntimeError, TypeError, ValueError) as cause:
        raise UsageError(f"{what} cannot be read where it is\n  {cause}") from cause


def _of_torch(values: Any) -> GpuArray | None:
    """A plain CUDA tensor, described by its own methods. Its `__dlpack__` takes longer than a frame's kernels do."""
    torch = sys.modules.get("torch")
    if type(values) is not getattr(torch, "Tensor", None) or torch is None or not values.is_cuda:
        return None
    dtype = TORCH_TYPES.get(str(values.dtype))
    if dtype is None or values.layout is not torch.strided or values.requires_grad or values.is_neg():
        return None
    ordinal, size = values.get_device(), values.element_size()
    # The public function makes a new object each time, which takes ten times as long.
    raw_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    stream = raw_stream(ordinal) if raw_stream else torch.cuda.current_stream(ordinal).cuda_stream
    strides = tuple([size * step for step in values.stride()])
    # Stream 2 is this thread's default, and a job may run on another thread.
    stream = DEFAULT_STREAM if stream in (0, 2) else stream
    return GpuArray(values.data_ptr(), tuple(values.shape), strides, dtype, ordinal, stream, values)


def _dlpack_device(values: Any) -> tuple[int | None, int]:
    """Arrow's arrays refuse to say where they are if they have nulls, or a type that DLPack lacks."""
    try:
        device: tuple[int, int] = values.__dlpack_device__()
    except (AttributeError, TypeError):
        return None, 0
    return device


def _of_dlpack(values: Any, ordinal: int | None) -> GpuArray:
    """The array's library makes the stream that is named here wait until the array is ready."""
    try:
        capsule = values.__dlpack__(stream=DEFAULT_STREAM, max_version=(1, 0))
    except TypeError:
        capsule = values.__dlpack__(stream=DEFAULT_STREAM)
    address, shape, strides, kind, bits = _native.read_dlpack(capsule)
    steps = _row_major(shape, bits // 8) if strides is None else tuple(strides)
    return GpuArray(address, tuple(shape), steps, _type(kind, bits), ordinal, DEFAULT_STREAM, capsule)


def _of_interface(values: Any, described: dict[str, Any]) -> GpuArray:
    dtype = np.dtype(described["typestr"])
    if described.get("mask") is not None:
        raise BufferError("it has a mask\n  help: put NaN in place of the masked values")
    if not dtype.isnative:
        raise BufferError("its bytes are in another order than the GPU's\n  help: convert it")
    shape = tuple(described["shape"])
    strides = tuple(described.get("strides") or _row_major(shape, dtype.itemsize))
    # Numba names no stream for its default one. Stream 2 is this thread's default, and a job may run on another thread.
    stream = described.get("stream")
    stream = DEFAULT_STREAM if stream in (None, 0, 2) else stream
    return GpuArray(described["data"][0], shape, strides, _type(dtype.kind, 8 * dtype.itemsize), None, stream, values)


def _type(kind: str | None, bits: int) -> str:
    if kind is None or (kind, bits) not in TYPES:
        raise BufferError(
            f"its {bits}-bit type is none that gridfold reads on a GPU"
            "\n  help: convert it to float32, float64, a complex type of those, or integers"
        )
    return TYPES[kind, bits]


def _row_major(shape: Sequence[int], size: int) -> tuple[int, ...]:
    return tuple(size * math.prod(shape[at + 1 :]) for at in range(len(shape)))
