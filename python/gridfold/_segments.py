"""Staging buffers on the GPU, lent to a user's own kernels.

Two things must hold for every stream that touches a segment: it waits for the segment's copy, and the refill waits for
it. The segment's own stream has both by construction, and the default stream is tied in with events. Any other stream
that comes to light is made to wait, and then the whole device is waited for, since its owner may destroy it.
"""

from __future__ import annotations

import sys
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np

from . import _native
from ._files import numpy_type
from .errors import UsageError

DLPACK_CUDA = 2
#: As DLPack numbers them. Zero is the default stream too, to CUDA and to many callers.
NO_ORDERING, DEFAULT_STREAM = -1, 1
DEFAULT_STREAMS = {0, DEFAULT_STREAM}


class _Turn:
    """One segment's time in its buffer, which its views share."""

    def __init__(self) -> None:
        self.met_other_streams = False
        self.refilled = False


class DeviceArray:
    """One column of a segment, for Numba, `cupy.asarray`, `torch.as_tensor`, or any `from_dlpack`.

    It holds the segment's values until the loop goes on, and keeps the buffer allocated for as long as it lives.
    """

    def __init__(self, lease: _native.Lease, name: str, turn: _Turn) -> None:
        self._lease, self._name, self._turn = lease, name, turn
        self._kind, self._address = lease.column(name)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values."""
        return numpy_type(self._kind)

    @property
    def shape(self) -> tuple[int]:
        """The number of points, as a tuple."""
        return (len(self),)

    @property
    def size(self) -> int:
        """The number of points."""
        return len(self)

    def __len__(self) -> int:
        return self._lease.points

    def __repr__(self) -> str:
        return f"<gridfold.DeviceArray: {len(self):,} {self.dtype} of `{self._name}` on cuda:{self._lease.ordinal}>"

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        self._use_on(set(_current_streams(self._lease.ordinal)) - DEFAULT_STREAMS)
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": self.dtype.str,
            "data": (self._address, False),
            "strides": None,
            "stream": self._lease.stream,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CUDA, self._lease.ordinal

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError("a segment is only lent where it is, on its GPU; make the copy with your own library")
        self._use_on({int(stream or DEFAULT_STREAM)} - {NO_ORDERING})
        return self._lease.dlpack(self._name, max_version is not None and max_version[0] >= 1)

    def _use_on(self, streams: set[int]) -> None:
        if self._turn.refilled:
            raise UsageError(
                f"this view of `{self._name}` is from an earlier segment, and its buffer has been refilled"
                "\n  help: copy what you want to keep before the loop goes on"
            )
        for stream in streams - {self._lease.stream}:
            self._lease.hand_to(stream)
            self._turn.met_other_streams |= stream not in DEFAULT_STREAMS


class Segment:
    """Consecutive points on the GPU. `segment[name]` is a column, and `len(segment)` the number of points.

    Kernels may overwrite the columns. A segment holds no memory once the loop has gone on.
    """

    #: The names of its columns.
    columns: list[str]
    #: The index of its first point in the whole cloud.
    first_index: int
    #: The `CUstream` on which work costs no waiting. It lasts until the session is released or closed.
    stream: int

    def __init__(self, lease: _native.Lease, turn: _Turn) -> None:
        self.columns, self.first_index, self.stream = lease.names, lease.first_index, lease.stream
        self._points, self._turn = lease.points, turn
        self._lease: _native.Lease | None = lease

    def __getitem__(self, name: str) -> DeviceArray:
        if self._lease is None:
            raise UsageError("the loop has gone on from this segment\n  help: use each segment inside the loop")
        return DeviceArray(self._lease, name, self._turn)

    def __iter__(self) -> Iterator[DeviceArray]:
        """Its columns in order, so that `x, y, z = segment` unpacks them."""
        return (self[name] for name in self.columns)

    def __len__(self) -> int:
        return self._points

    def __repr__(self) -> str:
        return f"<gridfold.Segment: {len(self):,} points of {', '.join(self.columns)}, from {self.first_index:,}>"

    def __cuda_stream__(self) -> tuple[int, int]:
        """The protocol by which libraries take a stream from one another."""
        return 0, self.stream

    def _begin(self) -> None:
        assert self._lease is not None
        # The user's own arrays may still be being made on the default stream.
        self._lease.take_from_default()
        self._lease.hand_to(DEFAULT_STREAM)

    def _end(self) -> None:
        lease, self._lease = self._lease, None
        assert lease is not None
        lease.synchronize() if self._turn.met_other_streams else lease.take_from_default()


def loop(native: _native.Segments) -> Generator[Segment, None, None]:
    """No name here may hold a lease when the native loop ends, or the session would give its buffers up."""
    turn = None
    try:
        while (segment := _next(native, turn)) is not None:
            turn = segment._turn
            try:
                segment._begin()
                yield segment
            finally:
                segment._end()
    finally:
        native.close()


def _next(native: _native.Segments, last: _Turn | None) -> Segment | None:
    if last is not None:
        last.refilled = True
    lease = native.advance()
    if lease is not None:
        return Segment(lease, _Turn())
    if last is not None:
        last.refilled = False
    return None


def _current_streams(ordinal: int) -> Iterator[int]:
    """The array interface does not say where its reader will work, and torch ignores the stream that it names."""
    if (cupy := sys.modules.get("cupy")) is not None:
        yield int(cupy.cuda.get_current_stream().ptr)
    if (torch := sys.modules.get("torch")) is not None and torch.cuda.is_initialized():
        yield int(torch.cuda.current_stream(ordinal).cuda_stream)
