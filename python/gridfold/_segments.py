"""Staging buffers on the GPU, lent to a user's own kernels.

Two things must hold for every stream that touches a segment: it waits for the segment's copy, and the refill waits for
it. The segment's own stream has both by construction, and the default stream is tied in with events. Any other stream
that comes to light is made to wait, and then the whole device is waited for, since its owner may destroy it.
"""

from __future__ import annotations

import itertools
from collections.abc import Generator, Iterator
from typing import Any

from . import _inputs, _native, _rows, _tables
from ._device_array import DeviceArray
from ._files import numpy_type
from ._gpu_arrays import DEFAULT_STREAM
from ._inputs import Input
from ._progress import Watch
from ._rows import Packing
from ._specs import Spec
from ._tables import Table
from .errors import UsageError

#: The most points that the library puts in a segment.
MOST_POINTS = 2**31


class _Turn:
    """One segment's time in its buffer, which its views share."""

    def __init__(self) -> None:
        self.met_other_streams = False
        self.refilled = False


class _Lent:
    """The memory behind one column of a segment."""

    waiting = frozenset([DEFAULT_STREAM])

    def __init__(self, lease: _native.Lease, name: str, turn: _Turn) -> None:
        self.native = lease
        self._name = name
        self._turn = turn

    def use_on(self, streams: set[int]) -> None:
        if self._turn.refilled:
            raise UsageError(
                f"this view of `{self._name}` is from an earlier segment, and its buffer has been refilled"
                "\n  help: copy what you want to keep before the loop goes on"
            )
        for stream in streams - {self.native.stream}:
            self.native.hand_to(stream)
            self._turn.met_other_streams |= stream != DEFAULT_STREAM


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

    def __init__(self, lease: _native.Lease, turn: _Turn, packing: Packing | None) -> None:
        row = 1 if packing is None else packing.row_bytes
        self.columns = lease.names if packing is None else list(packing.names)
        self.first_index = lease.first_index // row
        self.stream = lease.stream
        self._points = lease.points // row
        self._turn = turn
        self._packing = packing
        self._lease: _native.Lease | None = lease

    def __getitem__(self, name: str) -> DeviceArray:
        if self._lease is None:
            raise UsageError("the loop has gone on from this segment\n  help: use each segment inside the loop")
        storage = _Lent(self._lease, name, self._turn)
        if self._packing is None:
            kind, address = self._lease.column(name)
            return DeviceArray(storage, address, numpy_type(kind), (self._points,))
        offset, dtype, shape = self._packing.find(name, self._points)
        return DeviceArray(storage, self._lease.column(_rows.COLUMN)[1] + offset, dtype, shape)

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


def start(session: _native.Session, spec: Spec, points: Input, watch: Watch) -> tuple[_native.Segments, Packing | None]:
    """Starts the library's loop over points whose arrays are still whole. Says how they are packed, if they are."""
    if isinstance(points, _native.Files):
        return session.segments(spec, points, watch), None
    head = [points] if isinstance(points, Table) else list(itertools.islice(points, 1))
    names = _rows.chosen(head[0], spec["columns"]) if head else []
    packing = Packing(head[0], names) if head and _is_packed(head[0], names, spec) else None
    tables = points if isinstance(points, Table) else _chained(head, points)
    if packing is None:
        plain = _tables.of_rows(tables) if isinstance(tables, Table) else map(_tables.of_rows, tables)
        return session.segments(spec, plain if spec["columns"] else _inputs.numeric(plain), watch), None

    size = packing.row_bytes
    rows = spec["points"] or session.rows_in_a_segment(size)
    if rows * size > MOST_POINTS:
        raise UsageError(f"{rows:,} rows of {size:,} bytes are more than 2 GiB\n  help: give a smaller `segment`")
    packed = packing.whole(tables, rows) if isinstance(tables, Table) else packing.streamed(tables, rows)
    return session.segments(spec | {"columns": [], "points": rows * size}, packed, _in_rows(watch, size)), packing


def report_in_rows(report: dict[str, Any], row_bytes: int) -> dict[str, Any]:
    """The library has counted the bytes of packed arrays as points."""
    totals = {key: report[key] // row_bytes for key in ("read_in_passes", "segment_points")}
    parts = {key: {name: count // row_bytes for name, count in report[key].items()} for key in ("points", "decoded")}
    return report | totals | parts


def loop(native: _native.Segments, packing: Packing | None) -> Generator[Segment, None, None]:
    """No name here may hold a lease when the native loop ends, or the session would give its buffers up."""
    turn = None
    try:
        while (segment := _next(native, turn, packing)) is not None:
            turn = segment._turn
            try:
                segment._begin()
                yield segment
            finally:
                segment._end()
    finally:
        native.close()


def _next(native: _native.Segments, last: _Turn | None, packing: Packing | None) -> Segment | None:
    if last is not None:
        last.refilled = True
    lease = native.advance()
    if lease is not None:
        return Segment(lease, _Turn(), packing)
    if last is not None:
        last.refilled = False
    return None


def _is_packed(first: Table, names: list[str], spec: Spec) -> bool:
    if not _rows.are_wide(first, names):
        return False
    if spec["derive"] or spec["lookup"] or spec["ground"]:
        raise UsageError(
            "`derive`, `lookup` and `ground` cannot go with arrays that have more than one number in a row"
            "\n  help: leave those arrays out of `columns`, or name their elements, as in `f_0`"
        )
    return True


def _chained(head: list[Table], rest: Iterator[Table]) -> Iterator[Table]:
    """It holds no batch while the next is made."""
    if head:
        yield head.pop()
        yield from rest


def _in_rows(watch: Watch, row_bytes: int) -> Watch:
    if watch is None:
        return None
    return lambda number, done, total: watch(number, done // row_bytes, total and total // row_bytes)
