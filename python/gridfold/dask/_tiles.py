"""Computes a large grid, or a grid with quantiles. Each tile is a job of its own, on the parts that reach it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import dask
import dask.array as da
import numpy as np

from .._native import Geometry
from .._needs import plain
from .._views import band_shapes
from ..errors import UsageError
from . import _work
from ._cloud import Unopened
from ._work import PartBounds, Work

#: A tile has about this many cells and points at most.
TILE_CELLS = 2**24
TILE_POINTS = 50_000_000
#: Dask spends about a millisecond on each task before it runs any.
MOST_TILES = 200_000


@dataclass
class Tiling:
    """One job's tiles."""

    work: Work
    outline: dict[str, Any]
    geometry: Geometry
    parts: list[Any]
    part_bounds: list[PartBounds]
    first_indexes: list[int]
    #: The points to give a tile that no part reaches.
    empty: Any
    _axes: list[tuple[str, int, float]] = field(init=False)

    def __post_init__(self) -> None:
        self._axes = self.geometry.axes()

    def bands(self, side: int | None) -> dict[str, Any]:
        """A Dask array for each band, or vector of bands. `side` is a tile's length in cells."""
        side = side or self._usual_side()
        if (count := self._count(side)) > MOST_TILES:
            raise UsageError(
                f"the grid would be {count:,} tiles of {side:,} cells a side"
                "\n  help: give a larger `cell` or `tile`, or `bounds` that leave out stray points"
            )
        reaching = {at: part for at, part in enumerate(self.parts) if self.part_bounds[at].ranges}
        stacked = da.block(self._blocks(side, [], reaching))
        bands = {}
        at = 0
        for name, shape in band_shapes(self.outline["bands"], self.outline["vectors"]).items():
            bands[name] = stacked[at : at + shape[0]] if shape else stacked[at]
            at += math.prod(shape)
        return bands

    def _count(self, side: int) -> int:
        return math.prod(math.ceil(cells / side) for _, cells, _ in self._axes)

    def _usual_side(self) -> int:
        wanted = max(2 * len(self.work.machines), sum(bounds.points for bounds in self.part_bounds) // TILE_POINTS)
        side = round(float(TILE_CELLS ** (1 / len(self._axes))))
        while side > 1 and self._count(side) < wanted:
            side //= 2
        return side

    def _blocks(self, side: int, chosen: list[range], reaching: dict[int, Any]) -> Any:
        """Nested lists, last axis outermost, as arrays are indexed. `chosen` has the cells of the outer axes."""
        if len(chosen) == len(self._axes):
            return self._tile(chosen, reaching)
        axis = len(self._axes) - 1 - len(chosen)
        cells = range(self._axes[axis][1])
        spans = [cells[start : start + side] for start in cells[::side]]
        return [self._blocks(side, [span, *chosen], self._narrowed(reaching, axis, span)) for span in spans]

    def _narrowed(self, reaching: dict[int, Any], axis: int, span: range) -> dict[int, Any]:
        """The parts that reach these cells too. Tables are cut down, so that only what is needed travels."""
        if self.outline["sees_every_point"]:
            return reaching
        size = self._axes[axis][2]
        # Holes are filled from the cells across a tile's edge, within a layer.
        fill = self.work.spec["fill"] if axis < 2 else 0
        margin = (self.work.spec["radius"] or 0) + self.outline["distance"] + (self.outline["reach"] + fill) * size
        # One more cell covers the margin's rounding.
        margin += size if margin else 0
        low = self.geometry.edge(axis, span.start) - margin
        high = self.geometry.edge(axis, span.stop) + margin
        narrowed = {}
        for at, part in reaching.items():
            least, greatest = self.part_bounds[at].ranges[axis]
            if least <= high and greatest >= low:
                whole = isinstance(part, Unopened) or not self._can_cut() or (low <= least and greatest <= high)
                columns = self.outline["columns"]
                narrowed[at] = (
                    part if whole else dask.delayed(_work.cut)(self.work, part, columns, columns[axis], low, high)
                )
        return narrowed

    def _can_cut(self) -> bool:
        """Cutting would change indexes, and an axis that is computed is not in the table to cut by."""
        axes = [plain(axis) for axis in self.work.axes]
        computed = {plain(name) for name, _ in self.work.spec["derive"]} | (
            {"height"} if self.work.spec["ground"] else set()
        )
        are_stored = [plain(column) for column in self.outline["columns"][: len(axes)]] == axes
        return are_stored and computed.isdisjoint(axes) and not self.outline["reads_index"]

    def _tile(self, spans: list[range], reaching: dict[int, Any]) -> Any:
        work = self.work.changed(tile=[(span.start, span.stop) for span in spans])
        parts = list(reaching.values())
        if self.outline["reads_index"] and reaching:
            work = work.changed(first_index=self.first_indexes[min(reaching)])
            parts = self.parts[min(reaching) : max(reaching) + 1]
        values = dask.delayed(_work.tile)(work, *(parts or [self.empty]))
        return da.from_delayed(values, (len(self.outline["bands"]), *map(len, reversed(spans))), np.float64)
