"""Jobs in one call. Each opens a session of its own, and has given everything back when it returns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _checks as check
from . import _native, _specs
from ._checks import Path
from ._grid import Grid
from ._inputs import Points
from ._results import BenchReport, DeviceInfo, Plan, Thinned
from ._session import Session
from .options import GridOptions, GroundOptions, JobOptions, MapOptions, PointsOptions, Raster, ThinOptions, Watcher


def grid(
    points: Points,
    *,
    progress: Watcher = None,
    timeline: Path | None = None,
    checkpoint: Path | None = None,
    checkpoint_every: float | None = None,
    resident: bool | None = None,
    **options: Unpack[GridOptions],
) -> Grid:
    """Folds points into a grid of statistics.

    Args:
        points: A dictionary of arrays, `(x, y, z)`, an N×3 or structured array, a pandas, Polars or Arrow table, an
            Arrow stream, an xarray Dataset, laspy's `LasData`, paths or `Files`; or a list or generator of arrays or
            tables. Arrays are read where they lie, on the host or the GPU. One with an extra dimension is a vector.
        cell: The cell size, or one for each axis. Three make voxels.
        shape: In place of `cell`, how many cells to divide each axis into, `x` first.
        bounds: All the low ends, then all the high ends. Without them, the grid holds every point.
        like: In place of `cell` and `bounds`, a raster whose cells to take. It must be in the points' CRS.
        origin: A point where cell edges cross. The default is zero, or the low corner of the bounds.
        axes: One to three columns to bin on, in place of `x` and `y`.
        wrap: The axes that are periodic over their bounds.
        derive: Computed columns, each of which may use those before it: `{"r": "hypot(x, y)"}`.
        lookup: A raster, or a list of them: a path, a `Grid` or an xarray DataArray. Each band becomes a column, with
            its value in the point's cell.
        stats: The bands: `{"top": "max(z)"}`, `["count", "p95(z)"]` or one string. The default is `max(z)`.
        where: Use only the points for which this expression holds.
        clip: Use only the points inside these polygons, and on a map only the cells whose centres are: the path of a
            GeoJSON file or a Shapefile, a GeoJSON mapping, anything with `__geo_interface__`, or a list of geometries.
        zones: Polygons, as for `clip`, in place of cells. Each band then has a value for each polygon, in their order,
            and `Grid.attributes` has their attributes.
        radius: Count each point in every cell whose centre is this near.
        fill: Close holes from values up to this many cells away.
        ground: A raster of the ground, which gives each point a `height` column.
        kernel: A fold kernel in CUDA C++, as its source or its path.
        params: The kernel's parameters, by name.
        tables: Look-up tables for the kernel and for `bin`, by name: an array of any shape, or a file of numbers.
        first_index: The `index` of the first point, for a part of a larger cloud.
        crs: The system that the points are in: an EPSG code, WKT, or an object of pyproj or rasterio.
        progress: `True`, `False`, or a function of a `Progress`. The default is a bar in terminals and notebooks.
        timeline: A file for when each segment was filled, copied and folded, as JSON that Perfetto opens.
        checkpoint: A file to save the work in, at intervals and on Ctrl-C, and to resume from if it is there. The
            points must be files. It stays afterwards: delete it when the result is safe.
        checkpoint_every: The seconds between saves. The default is 300.
        resident: Whether the result stays on the GPU, for `Grid.to_device`. The default is that it does if any column
            is there.
        device: This, `memory`, `threads`, `segment`, `buffers`, `narrow` and `decode` are those of `Session`.

    Example:
        >>> grid(([0.2, 0.7, 1.5], [0.1, 0.9, 0.5], [3, 5, 4]), cell=1, stats={"top": "max(z)"})["top"]
        array([[5., 4.]])
    """
    job, machine = _specs.split(options, GridOptions)
    with Session(**machine) as session:
        return session.grid(
            points,
            progress=progress,
            timeline=timeline,
            checkpoint=checkpoint,
            checkpoint_every=checkpoint_every,
            resident=resident,
            **job,
        )


def thin(
    points: Points,
    *,
    keep: str = "nearest",
    output: Path | Sequence[Path] = (),
    scale: float | Sequence[float] | None = None,
    keep_text: bool = False,
    progress: Watcher = None,
    timeline: Path | None = None,
    resident: bool | None = None,
    **options: Unpack[ThinOptions],
) -> Thinned | Any:
    """Finds one point to keep in each cell or voxel, and returns their indexes, ascending.

    Args:
        points: As for `grid`.
        keep: `nearest` (to the centre), `highest`, `lowest`, `first`, `last`, `random`, `random(SEED)`, `max(EXPR)`,
            `min(EXPR)` or `centroid`. The earliest point wins a tie.
        output: Also write the kept points, as .las, .laz, .ply, .csv, .parquet or .npy. A path with `{name}` in it
            stands for a file for each input.
        scale: The step that x, y and z are rounded to in LAS output, or one for each. The default is that of LAS
            inputs; else 0.001, or 1e-7 for degrees.
        keep_text: Whether columns of text are written too. Every output must then be .csv or .parquet.
        progress: As for `grid`.
        timeline: As for `grid`.
        resident: Whether the indexes are a `DeviceArray`. The default is that they are if any column is on the GPU,
            except with `output` or `centroid`.
        options: Those of `grid` about cells, added columns, `where`, `clip`, `crs` and the session.

    Example:
        >>> thin(([0.2, 0.7, 1.5], [0.1, 0.9, 0.5], [3, 5, 4]), cell=1, keep="highest").tolist()
        [1, 2]
    """
    job, machine = _specs.split(options, ThinOptions)
    with Session(**machine) as session:
        return session.thin(
            points,
            keep=keep,
            output=output,
            scale=scale,
            keep_text=keep_text,
            progress=progress,
            timeline=timeline,
            resident=resident,
            **job,
        )


def points(
    points: Points,
    *,
    output: Path | Sequence[Path],
    scale: float | Sequence[float] | None = None,
    keep_text: bool = False,
    dry_run: bool = False,
    progress: Watcher = None,
    timeline: Path | None = None,
    **options: Unpack[PointsOptions],
) -> dict[str, Any] | Any:
    """Writes the points that pass a filter, in their order, with some columns set. Returns the report.

    Args:
        points: As for `grid`.
        output: Where to write, as .las, .laz, .ply, .csv, .parquet or .npy. A path with `{name}` in it stands for a
            file for each input. With an empty list, the points are only counted.
        scale: As for `thin`.
        keep_text: As for `thin`.
        dry_run: Whether to write nothing, and return the `Plan`.
        progress: As for `grid`.
        timeline: As for `grid`.
        set: Columns to replace or to add, each with an expression or a number. All read the old values.
        bounds: `(xmin, ymin, xmax, ymax)`, or six numbers with `z`. The low ends are in, and the high ends are out.
        options: Those of `grid` about added columns, `where`, `clip`, `crs` and the session.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     cloud = ([0.2, 0.7, 1.5], [0.1, 0.9, 0.5], [3, 5, 4])
        ...     points(cloud, where="z > 3", set={"classification": 5}, output=f"{folder}/high.laz")["kept"]
        2
    """
    job, machine = _specs.split(options, PointsOptions)
    with Session(**machine) as session:
        return session.points(
            points,
            output=output,
            scale=scale,
            keep_text=keep_text,
            dry_run=dry_run,
            progress=progress,
            timeline=timeline,
            **job,
        )


def ground(
    points: Points,
    *,
    output: Path | Sequence[Path] = (),
    scale: float | Sequence[float] | None = None,
    dry_run: bool = False,
    progress: Watcher = None,
    timeline: Path | None = None,
    **options: Unpack[GroundOptions],
) -> NDArray[np.uint8] | Any:
    """Finds the ground. Returns each point's new class; or with `output`, writes that and returns the report.

    Ground gets class 2. Any other point keeps its class, except that a former 2, or none, becomes 1. Noise, and returns
    before the last, are never ground. Lengths are in the CRS's unit, and the defaults are converted to it.

    Args:
        points: Arrays, a table or files, as for `grid`. They are read twice, so a generator will not do.
        output: Where to write the points, as for `points`; and the terrain model, as .tif, .png or .npz.
        scale: As for `thin`.
        dry_run: Whether to do nothing, and return the `Plan`.
        progress: As for `grid`.
        timeline: As for `grid`.
        ground_cell: The size of the cells whose lowest points make the surface. The default is 1 m.
        window: The radius of the largest opening, which removes buildings up to twice as wide. The default is 32 m.
        slope: How steeply a rise can stand out and still be ground, as rise over run. The default is 0.15.
        threshold: How far from a level surface a ground point can be. The default is 0.5 m.
        where: Only the points for which this holds can be ground. The others still get a class.
        cell: This, `shape`, `like` and `origin` give the terrain model's cells, as for `grid`.
        bounds: This and `clip` limit what is written. The filter sees the points past them.
        options: Those of `grid` about added columns, `crs` and the session, and those of `Grid.save`.

    Example:
        >>> ground(([0, 1, 0, 1, 2], [0, 0, 1, 1, 1], [5, 5, 5, 5, 9])).tolist()
        [2, 2, 2, 2, 1]
    """
    job, machine = _specs.split(options, GroundOptions)
    with Session(**machine) as session:
        return session.ground(
            points, output=output, scale=scale, dry_run=dry_run, progress=progress, timeline=timeline, **job
        )


def map(
    points: Points,
    expression: str | Sequence[str] | None = None,
    *,
    out: NDArray[Any] | None = None,
    dtype: DTypeLike = np.float64,
    ground: Raster | None = None,
    lookup: Raster | Sequence[Raster] | None = None,
    derive: Mapping[str, str] | None = None,
    progress: Watcher = None,
    timeline: Path | None = None,
    resident: bool | None = None,
    **options: Unpack[MapOptions],
) -> NDArray[Any] | Any:
    """Gives each point a number, by an expression or by a `kernel` with a `map` function.

    The result has the points' shape.

    Args:
        points: As for `grid`.
        expression: Arithmetic over the columns, worked in float64. A list of k expressions gives N × k.
        out: The array for the results, which may be a memory map or one of the columns. After an error it may hold
            some of them. A bad file that is skipped has no results, so only the start of `out` is returned then.
        dtype: Their type, if there is no `out`. An integer type truncates, saturates, and makes 0 of NaN.
        ground: As for `grid`.
        lookup: As for `grid`.
        derive: As for `grid`.
        progress: As for `grid`.
        timeline: As for `grid`.
        resident: Whether the result is a `DeviceArray`. The default is that it is if any column is on the GPU and there
            is no `out`.
        options: Those of `grid` about kernels and the session.

    Example:
        >>> map({"z": [12.0, 15.5], "ground": [10, 11]}, "z - ground")
        array([2. , 4.5])
    """
    job, machine = _specs.split(options, MapOptions)
    with Session(**machine) as session:
        return session.map(
            points,
            expression,
            out=out,
            dtype=dtype,
            ground=ground,
            lookup=lookup,
            derive=derive,
            progress=progress,
            timeline=timeline,
            resident=resident,
            **job,
        )


def merge(grids: Iterable[Grid | Path], *, memory: int | str | None = None, crs: Any = None) -> Grid:
    """The grid of one job over all the points of these, taken as consecutive parts of one cloud in the order given.

    They must have the same cell size, edges, axes, statistics and filter, and a state. Quantiles, `mode`,
    `distinct`, `entropy`, `finish` and `gather` leave none.

    Args:
        grids: Grids, or the paths of .gridfold files.
        memory: If all are paths, about how much of the result to hold in RAM. The rest waits in temporary files.
        crs: Take the grids to be in this system, whatever they state.
    """
    system = None if crs is None else check.crs(crs)
    parts = check.several(grids)
    if not parts:
        raise check.wrong("grids", "one grid or more", parts)
    if all(check.is_path(part) for part in parts):
        limit = _specs.session({"memory": memory})["memory"]
        return Grid(_native.Grid.merge_files([check.path("grids", part) for part in parts], limit, system))
    opened = [part if isinstance(part, Grid) else Grid.open(part) for part in parts]
    return Grid(_native.Grid.merge([part._native for part in opened], system))


def plan(points: Points, *, keep: str | None = None, **options: Unpack[GridOptions]) -> Plan:
    """What `grid` would do and take, or with `keep`, what `thin` would.

    If neither the job nor the headers give bounds, this reads the points.
    """
    job, machine = _specs.split(options, GridOptions)
    with Session(**machine) as session:
        return session.plan(points, keep=keep, **job)


def bench(
    points: Points = None,
    *,
    segment: Sequence[int] = (),
    buffers: Sequence[int] = (),
    threads: Sequence[int] = (),
    repeats: int = 5,
    device: str | None = None,
    memory: int | str | None = None,
    narrow: bool | None = None,
    decode: str | None = None,
    **options: Unpack[JobOptions],
) -> BenchReport:
    """Finds the fastest segment size for a job on this machine, and what limits it. See `Session.bench`."""
    with Session(device=device, memory=memory, narrow=narrow, decode=decode) as session:
        return session.bench(points, segment=segment, buffers=buffers, threads=threads, repeats=repeats, **options)


def devices() -> list[DeviceInfo]:
    """The CPU, then each GPU, with what is missing for it. This starts the driver, but takes no GPU memory."""
    return [DeviceInfo(*fields) for fields in _native.devices()]
