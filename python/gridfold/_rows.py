"""Segments of arrays that have several dimensions, or are complex. They are cut along their first dimension.

The library sends columns that have one number for each point. So the arrays travel as one column of bytes, in which
each segment has a block of rows from each array. The widest type comes first, which aligns every block.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _checks as check
from ._columns import Unreadable, is_complex, shape_of
from ._gpu_arrays import GpuArray
from ._needs import plain
from ._tables import Table
from .errors import UsageError

COLUMN = "bytes"
#: Consecutive rows of each array, in the order of the blocks.
Piece: TypeAlias = list[NDArray[Any]]


@dataclass(frozen=True)
class Block:
    """One array's part of a segment."""

    name: str
    dtype: np.dtype[Any]
    row_shape: tuple[int, ...]

    @property
    def row_bytes(self) -> int:
        return self.dtype.itemsize * math.prod(self.row_shape)


def chosen(table: Table, columns: Sequence[str]) -> list[str]:
    """The table's own names for `columns`, where it has them. With none, all that are numeric."""
    own = {plain(name): name for name in table.names()} | {name: name for name in table.names()}
    return list(dict.fromkeys(own.get(name, own.get(plain(name), name)) for name in columns)) or table.numeric().names()


def are_wide(table: Table, names: Sequence[str]) -> bool:
    """Whether any of these columns has more than one number in a row."""
    return any(len(shape_of(values)) > 1 or is_complex(values) for name, values in table.columns if name in names)


class Packing:
    """Where each array lies in a segment."""

    def __init__(self, first: Table, names: list[str]) -> None:
        self.names = names
        blocks = [_block(name, _chunks(first, name)[0]) for name in names]
        self._blocks = sorted(blocks, key=lambda block: -block.dtype.itemsize)
        self.row_bytes = sum(block.row_bytes for block in blocks)

    def find(self, name: str, rows: int) -> tuple[int, np.dtype[Any], tuple[int, ...]]:
        """An array's offset in a segment of this many rows, its type, and its shape there."""
        at = self._place(name)
        block = self._blocks[at]
        return rows * sum(each.row_bytes for each in self._blocks[:at]), block.dtype, (rows, *block.row_shape)

    def whole(self, table: Table, rows: int) -> Table:
        """All the segments of a table, with no copy."""
        pieces = self._pieces(table, 0)
        return self._packed([_rows(pieces, start, start + rows) for start in range(0, len(table), rows)])

    def streamed(self, tables: Iterable[Table], rows: int) -> Iterator[Table]:
        """The rows that are left over from a batch are copied, since its generator may refill it."""
        waiting: list[Piece] = []
        for number, table in enumerate(tables):
            pieces = self._pieces(table, number)
            starts = [0, *range(rows - sum(len(piece[0]) for piece in waiting), len(table) + 1, rows)]
            segments = [_rows(pieces, start, stop) for start, stop in itertools.pairwise(starts)]
            if segments:
                yield self._packed([waiting + segments[0], *segments[1:]])
                waiting = []
            waiting += [[array.copy() for array in piece] for piece in _rows(pieces, starts[-1], len(table))]
        yield self._packed([waiting])

    def _place(self, name: str) -> int:
        names = [block.name for block in self._blocks]
        if name in names:
            return names.index(name)
        if plain(name) in map(plain, names):
            return [plain(each) for each in names].index(plain(name))
        raise UsageError(f"the segment has no column `{name}`{check.nearest(name, self.names)}")

    def _pieces(self, table: Table, number: int) -> list[Piece]:
        """The table, cut wherever one of its columns has a new chunk."""
        columns = [_chunks(table, block.name) for block in self._blocks]
        for block, chunks in zip(self._blocks, columns, strict=True):
            if odd := next((other for chunk in chunks if (other := _block(block.name, chunk)) != block), None):
                raise UsageError(
                    f"the rows of `{block.name}` in batch {number} are {odd.dtype} of the shape {odd.row_shape}"
                    f"\n  the first are {block.dtype} of the shape {block.row_shape}\n  help: make them alike"
                )
        ends = sorted({end for chunks in columns for end in itertools.accumulate(map(len, chunks), initial=0)})
        wrapped = [[[chunk] for chunk in chunks] for chunks in columns]
        return [[_rows(each, start, stop)[0][0] for each in wrapped] for start, stop in itertools.pairwise(ends)]

    def _packed(self, segments: list[list[Piece]]) -> Table:
        chunks = [
            _bytes(piece[at].astype(block.dtype, copy=False))
            for pieces in segments
            for at, block in enumerate(self._blocks)
            for piece in pieces
        ]
        return Table([(COLUMN, chunks or [np.empty(0, np.uint8)])], shape=(sum(chunk.size for chunk in chunks),))


def _chunks(table: Table, name: str) -> list[NDArray[Any]]:
    values = dict(table.columns).get(name)
    if values is None:
        raise UsageError(f"there is no column `{name}` to cut into rows{check.nearest(name, table.names())}")
    if isinstance(values, Unreadable):
        raise UsageError(values.why)
    if isinstance(values, GpuArray):
        raise UsageError(f"the column `{name}` is on the GPU already\n  help: slice it there")
    return values


def _block(name: str, array: NDArray[Any]) -> Block:
    """Types arrive as those of any other column do."""
    dtype = np.dtype({"?": np.uint8, "e": np.float32}.get(array.dtype.char, array.dtype))
    return Block(name, dtype.newbyteorder("="), array.shape[1:])


def _rows(pieces: list[Piece], start: int, stop: int) -> list[Piece]:
    """Some rows of pieces that lie end to end."""
    found = []
    for piece in pieces:
        length = len(piece[0])
        if max(start, 0) < min(stop, length):
            found.append([array[max(start, 0) : stop] for array in piece])
        start -= length
        stop -= length
    return found


def _bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    """NumPy can view an array as bytes only if its last dimension is contiguous, which one of length 1 always is."""
    return (array if array.strides[-1] == array.itemsize else array[..., np.newaxis]).view(np.uint8)
