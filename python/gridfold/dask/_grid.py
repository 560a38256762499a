"""Chooses between merging states and computing tiles, and runs the bounds pass where either needs it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

import dask
import distributed

from .. import _checks as check
from .. import _datasets, _inputs, _native, _polygons, _prepared, _rasters, _specs, _views
from .._columns import is_a
from .._grid import Grid
from .._needs import plain
from .._specs import Spec
from ..errors import InputError, UsageError
from ..options import GridOptions
from . import _tree, _work
from ._cloud import Cloud, cloud
from ._tiles import Tiling
from ._work import PartBounds, Work
from ._worker import Machines

if TYPE_CHECKING:
    import xarray

#: A grid whose state has more bytes than this is made in tiles.
MOST_MERGED = 256 << 20


@overload
def grid(points: Any, *, tile: Literal[False], client: Any = None, **options: Unpack[GridOptions]) -> Grid: ...
@overload
def grid(points: Any, *, tile: int, client: Any = None, **options: Unpack[GridOptions]) -> xarray.Dataset: ...
@overload
def grid(
    points: Any, *, tile: None = None, client: Any = None, **options: Unpack[GridOptions]
) -> Grid | xarray.Dataset: ...
def grid(
    points: Any, *, tile: int | None = None, client: Any = None, **options: Unpack[GridOptions]
) -> Grid | xarray.Dataset:
    """As `gridfold.grid`, on a cluster. The exact statistics have the same bits as on one machine.

    A small grid is computed now, by merging the states of the parts, and is a `Grid`. A grid of over 256 MiB, or with
    no state (a quantile, `mode`, `distinct`, `entropy`, `finish` or `gather`), is a lazy `xarray.Dataset` of tiles,
    so that no machine holds it all.

    Args:
        points: Paths or `Files` that every machine sees under the same names; a Dask frame; a Dask array, N×3 or
            structured; or a dictionary, tuple or xarray Dataset of Dask arrays.
        tile: `False` always merges. `True` always makes tiles, and a number makes them that many cells a side.
        client: The default is the current `distributed.Client`, or with none, Dask's threads.
        options: Those of `gridfold.grid`. With the default `device`, a worker uses a GPU if it has one. `memory` is
            for each worker, and `threads` defaults to the worker's own.
    """
    job, machine = _specs.split(options, GridOptions)
    if "zones" in job:
        raise UsageError("zones have no state that merges\n  help: use `gridfold.grid`, which reads the points once")
    if "crs" not in job and is_a(points, "xarray", "Dataset"):
        job["crs"] = _datasets.crs(points)
    spec = _portable(_specs.job(job))
    client = client or _current_client()
    side = None if isinstance(tile, bool | None) else check.whole("tile", tile, 1, 2**31)
    _specs.session(machine)
    native, needs = _prepared.job(spec)
    if spec["like"] is not None:
        spec["bounds"] = _extent(native.geometry([]))
    spread = _Spread(Work(spec, native.axes(), needs, Machines(machine, client)), native, cloud(points, needs), client)
    if tile is False and not spread.outline["merges"]:
        raise UsageError(
            "quantiles, `mode`, `distinct`, `entropy`, `finish` and `gather` have no state that merges"
            "\n  help: leave `tile` out"
        )
    if tile is False or (tile is None and spread.outline["merges"] and spread.state_bytes() <= MOST_MERGED):
        return spread.merged()
    return spread.tiled(side)


class _Spread:
    """One job on one cloud. The bounds pass over the parts runs at most once, and only if it is needed."""

    def __init__(self, work: Work, job: _native.Job, points: Cloud, client: Any) -> None:
        self.work = work
        self.job = job
        self.cloud = points
        self.compute: Callable[..., Any] = lambda *tasks: dask.compute(*tasks, scheduler=client)
        self.outline = job.outline(_inputs.opened(points.sample, work.needs))
        self.parts = points.parts(self.outline["columns"], work.needs)
        self.part_bounds: list[PartBounds] = []

    def state_bytes(self) -> int:
        """Estimates the state's size. Headers are believed here, since a wrong one only picks the slower method."""
        files = self.cloud.files
        stated = [found for axis in self.work.axes if files and (found := files.range(axis))]
        if self.work.spec["shape"]:
            shape = self.work.spec["shape"]
        else:
            sound = len(stated) == len(self.work.axes) and all(0 <= high - low < math.inf for low, high in stated)
            if not sound and not self.work.spec["bounds"]:
                self.bounds_pass()
            shape = [cells for _, cells, _ in self.job.geometry(stated).axes()]
        return int(math.prod(shape) * self.outline["cell_bytes"])

    def merged(self) -> Grid:
        merged = self._merge_in_a_known_grid()
        if self.work.spec["clip"] and not merged.report["points"]["used"]:
            # It fails if the polygons miss the cloud.
            self.bounds_pass()
        return merged

    def _merge_in_a_known_grid(self) -> Grid:
        unbounded = not self.work.spec["bounds"]
        needs_whole_grid = self.work.spec["shape"] or self.work.needs.may_read("cell_index")
        if self.outline["reads_index"] or (unbounded and needs_whole_grid):
            self.bounds_pass()
        try:
            return self._merge()
        except InputError:
            # With no bounds, a part that has no valid point cannot tell where its grid is.
            if self.work.spec["bounds"]:
                raise
        self.bounds_pass()
        return self._merge()

    def _merge(self) -> Grid:
        return Grid.from_bytes(*self.compute(_tree.state(self.work, self.parts, self.first_indexes())))

    def _nothing(self) -> Any:
        """Points for a tile that no part reaches: an empty table, or the smallest part if that table lacks a name."""
        try:
            self.job.outline(_inputs.opened(empty := self.cloud.empty(), self.work.needs))
        except UsageError:
            return min(zip(self.part_bounds, self.parts, strict=True), key=lambda each: each[0].points)[1]
        return empty

    def tiled(self, side: int | None) -> xarray.Dataset:
        self.bounds_pass()
        geometry = self.job.geometry([])
        files = self.cloud.files
        tiling = Tiling(
            self.work, self.outline, geometry, self.parts, self.part_bounds, self.first_indexes(), self._nothing()
        )
        crs = files.crs if files else self.work.spec["crs"]
        return _views.dataset(tiling.bands(side), geometry, crs if self.work.axes[:2] == ["x", "y"] else None)

    def first_indexes(self) -> list[int]:
        """Each part's first index. Unless `index` is a value, merging in order is enough, so they can all be equal."""
        if self.outline["reads_index"]:
            counts = [bounds.points for bounds in self.part_bounds]
        else:
            counts = [0] * len(self.parts)
        return list(itertools.accumulate(counts, initial=self.work.spec["first_index"]))

    def bounds_pass(self) -> None:
        """Finds each part's count and ranges. A job with no bounds is given the bounds of all the points."""
        if self.part_bounds:
            return
        tasks = [dask.delayed(_work.bounds_pass)(self.work, part) for part in self.parts]
        self.part_bounds = list(self.compute(*tasks))
        if self.outline["reads_index"] and any(self.work.needs.leading_columns(["index"])):
            # An axis depends on the indexes, which are known only now that the parts have been counted.
            works = [self.work.changed(first_index=first) for first in self.first_indexes()]
            self.part_bounds = list(self.compute(*map(dask.delayed(_work.bounds_pass), works, self.parts)))
        by_axis = zip(*(bounds.ranges for bounds in self.part_bounds if bounds.ranges), strict=True)
        ranges = [(min(low for low, _ in each), max(high for _, high in each)) for each in by_axis]
        if ranges and [plain(axis) for axis in self.work.axes[:2]] == ["x", "y"]:
            files = self.cloud.files
            self.job.expect_overlap(ranges[:2], bool(files.crs if files else self.work.spec["crs"]))
        if self.work.spec["bounds"]:
            return
        if not ranges:
            raise InputError(
                "cannot tell where the grid is\n  no point has finite coordinates"
                "\n  help: give bounds to get an empty grid"
            )
        origin = self.work.spec["origin"]
        if not self.work.spec["shape"]:
            # Bounds inside the outermost cells give just those cells, however their edges round.
            geometry = self.job.geometry(ranges)
            origin = origin or [0.0] * len(ranges)
            ranges = [
                (geometry.edge(at, 0) + size / 4, geometry.edge(at, cells) - size / 4)
                for at, (_, cells, size) in enumerate(geometry.axes())
            ]
        elif self.work.spec["clip"]:
            geometry = self.job.geometry(ranges)
            ranges = [
                (geometry.edge(at, 0), geometry.edge(at, cells)) for at, (_, cells, _) in enumerate(geometry.axes())
            ]
        self.work = self.work.changed(
            bounds=[*(low for low, _ in ranges), *(high for _, high in ranges)], origin=origin
        )
        self.job = _native.Job(self.work.spec)


def _current_client() -> Any:
    try:
        return distributed.get_client()
    except ValueError:
        return None


def _extent(geometry: _native.Geometry) -> list[float]:
    """All the low ends, then all the high ends."""
    shape = [cells for _, cells, _ in geometry.axes()]
    return [geometry.edge(axis, end * cells) for end in (0, 1) for axis, cells in enumerate(shape)]


def _portable(spec: Spec) -> Spec:
    """The spec with paths that do not depend on this process's folder, and a kernel's source in place of its path."""
    if (kernel := spec["kernel"]) is not None and kernel["source"] is None:
        # Its headers are looked for beside this name.
        kernel = {"name": check.absolute(kernel["name"]), "source": _native.read_text(kernel["name"])}
    return spec | {
        "kernel": kernel,
        "clip": _polygons.portable(spec["clip"]),
        "is_part": True,
        "tables": [(name, check.absolute(each) if isinstance(each, str) else each) for name, each in spec["tables"]],
        "like": spec["like"] and _portable_raster(spec["like"]),
        "ground": spec["ground"] and _portable_raster(spec["ground"]),
        "lookup": [_portable_raster(each) for each in spec["lookup"]],
    }


def _portable_raster(raster: _rasters.RasterSpec) -> _rasters.RasterSpec:
    if isinstance(raster, str):
        return check.absolute(raster)
    return _rasters.of_grid(raster) if isinstance(raster, Grid) and not _has_state(raster) else raster


def _has_state(grid: Grid) -> bool:
    """A grid is pickled as its state."""
    try:
        grid.to_bytes()
    except UsageError:
        return False
    return True
