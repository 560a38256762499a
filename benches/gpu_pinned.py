"""The loop that an expert writes to feed a GPU from host arrays: pinned memory, two buffers and two streams."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import cupy as cp
import torch
from harness import Array, best

SEGMENTS = (2**20, 2**22, 2**24)

#: Makes an array on the device from a length and a type, as `cupy.empty` and Numba's `device_array` do.
Allocate = Callable[[int, Any], Any]

# torch fills the pinned buffers, because its copies use every thread and NumPy's use one.
torch.set_num_threads(len(os.sched_getaffinity(0)))


class Buffer:
    """Room for one segment of each column, in pinned memory and on the device."""

    def __init__(self, columns: list[Array], segment: int, allocate: Allocate) -> None:
        kinds = [torch.from_numpy(column).dtype for column in columns]
        self.pinned = [torch.empty(segment, dtype=kind, pin_memory=True) for kind in kinds]
        self.device = [allocate(segment, column.dtype) for column in columns]
        self.addresses = [int(array.__cuda_array_interface__["data"][0]) for array in self.device]
        self.arrived = cp.cuda.Event(disable_timing=True)
        self.finished = cp.cuda.Event(disable_timing=True)
        #: The part of the output whose values are on their way to the first pinned column.
        self.owed: Any = None

    def send(self, parts: list[Any], stream: Any) -> None:
        for part, pinned, address in zip(parts, self.pinned, self.addresses, strict=True):
            pinned[: len(part)].copy_(part)
            size = len(part) * part.element_size()
            cp.cuda.runtime.memcpyAsync(
                address, pinned.data_ptr(), size, cp.cuda.runtime.memcpyHostToDevice, stream.ptr
            )
        self.arrived.record(stream)

    def fetch(self, part: Any, stream: Any) -> None:
        """Starts to bring the first column back. `wait` puts it in `part`."""
        size = len(part) * part.element_size()
        pinned = self.pinned[0].data_ptr()
        cp.cuda.runtime.memcpyAsync(pinned, self.addresses[0], size, cp.cuda.runtime.memcpyDeviceToHost, stream.ptr)
        self.owed = part

    def wait(self) -> None:
        """Returns when the buffer may be filled again."""
        self.finished.synchronize()
        if self.owed is not None:
            self.owed.copy_(self.pinned[0][: len(self.owed)])
            self.owed = None


class Feed:
    """The host fills one buffer while the other is copied on a stream of its own, and used on the default stream."""

    def __init__(self, columns: list[Array], segment: int, allocate: Allocate) -> None:
        self.columns = [torch.from_numpy(column) for column in columns]
        self.segment = segment
        self.buffers = [Buffer(columns, segment, allocate) for _ in range(2)]
        self.copying = cp.cuda.Stream(non_blocking=True)
        cp.cuda.runtime.deviceSynchronize()

    def segments(self, out: Array | None = None) -> Iterator[list[Any]]:
        """Each segment's columns on the device. What the caller leaves in the first of them goes to `out`."""
        default = cp.cuda.Stream.null
        results = None if out is None else torch.from_numpy(out)
        for turn, start in enumerate(range(0, len(self.columns[0]), self.segment)):
            span = slice(start, start + self.segment)
            parts = [column[span] for column in self.columns]
            buffer = self.buffers[turn % 2]
            buffer.wait()
            buffer.send(parts, self.copying)
            default.wait_event(buffer.arrived)
            yield [array[: len(parts[0])] for array in buffer.device]
            if results is not None:
                buffer.fetch(results[span], default)
            buffer.finished.record(default)
        for buffer in self.buffers:
            buffer.wait()


@dataclass
class Peer:
    name: str
    #: In Mpt/s.
    rate: float
    answer: Array


def quickest(columns: list[Array], work: Callable[[Feed], Array], allocate: Allocate = cp.empty) -> Peer:
    """The work at its best segment size. The buffers are made beforehand, as those of an open session are."""
    peers = []
    for segment in SEGMENTS:
        seconds, answer = best(partial(work, Feed(columns, segment, allocate)))
        name = f"a pinned, double-buffered loop, {segment >> 20}M-point segments"
        peers.append(Peer(name, len(columns[0]) / seconds / 1e6, answer))
    return max(peers, key=lambda peer: peer.rate)
