"""A job as it travels to the workers, and the tasks that they run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _specs
from .._grid import Grid
from .._jobs import merge
from .._needs import Needs, quoted
from .._specs import Spec
from ._cloud import only, points_of
from ._worker import Machines

#: Beyond any coordinate, but with a finite width.
EVERYWHERE = 1e290


@dataclass(frozen=True)
class PartBounds:
    """What the bounds pass finds in one part."""

    points: int
    #: The range of the valid points along each axis. The list is empty if no point is valid.
    ranges: list[tuple[float, float]]


class Work:
    """A job and the machines to run it on. Not a dataclass, since Dask would take that apart to look for tasks."""

    def __init__(self, spec: Spec, axes: list[str], needs: Needs, machines: Machines) -> None:
        self.spec = spec
        self.axes = axes
        self.needs = needs
        self.machines = machines

    def changed(self, **changes: Any) -> Work:
        return Work(self.spec | changes, self.axes, self.needs, self.machines)

    def run(self, parts: list[Any], device: str | None = None) -> Grid:
        with self.machines.session(device) as session:
            return session._run(points_of(parts), self.spec)


def bounds_pass(work: Work, part: Any) -> PartBounds:
    """Counts a part's points and finds their ranges, on the CPU, which does that as fast as they can be read."""
    count = len(work.axes)
    ends = [f"{end}({quoted(axis)})" for axis in work.axes for end in ("min", "max")]
    options = {"shape": [1] * count, "bounds": [-EVERYWHERE] * count + [EVERYWHERE] * count, "axes": work.axes}
    spec = _specs.job({**options, "stats": ends})
    kept = {name: work.spec[name] for name in ("ground", "lookup", "derive", "tables", "crs", "first_index")}
    grid = work.changed(**spec | kept).run([part], "cpu")
    found = [band.item() for band in grid.values()]
    counts = grid.report["points"]
    return PartBounds(counts["read"], list(zip(found[::2], found[1::2], strict=True)) if counts["used"] else [])


def fold(work: Work, *parts: Any) -> bytes:
    return work.run(list(parts)).to_bytes()


def combine(*states: bytes) -> bytes:
    return merge([Grid.from_bytes(state) for state in states]).to_bytes()


def tile(work: Work, *parts: Any) -> NDArray[np.float64]:
    """All the bands, one after another."""
    bands = work.run(list(parts)).values()
    return np.concatenate([band.reshape(-1, *band.shape[-len(work.axes) :]) for band in bands])


def cut(work: Work, part: Any, columns: list[str], column: str, low: float, high: float) -> dict[str, NDArray[Any]]:
    """The points of a table in a closed range, in their order."""
    arrays = only(part, columns, work.needs)
    inside = np.flatnonzero((arrays[column] >= np.float64(low)) & (arrays[column] <= np.float64(high)))
    return {name: values[inside] for name, values in arrays.items()}
