"""The keyword arguments of jobs. Each is the command's option of the same name, and `None` is as good as none."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias, TypedDict

from numpy.typing import ArrayLike, DTypeLike

from ._checks import Path

if TYPE_CHECKING:
    import xarray

    from ._grid import Grid

__all__ = [
    "CellOptions",
    "GridOptions",
    "GroundFilterOptions",
    "GroundJobOptions",
    "GroundOptions",
    "JobOptions",
    "KernelOptions",
    "MapOptions",
    "PointsOptions",
    "Progress",
    "RasterOptions",
    "SelectionOptions",
    "SessionOptions",
    "ThinOptions",
]


class Progress(NamedTuple):
    """How far a job has got."""

    #: Which read of the input this is, from 1.
    pass_number: int
    #: The points that this pass has read.
    points: int
    #: How many there are, if that is known. For text it is an estimate.
    total: int | None


#: `True` draws a bar and `False` none. The default is a bar in terminals and notebooks, for jobs that take a while.
Watcher = bool | Callable[[Progress], object] | None


#: What `ground`, `lookup` and `like` take: the path of a GeoTIFF or a .gridfold file, a `Grid`, or an xarray DataArray.
Raster: TypeAlias = "Path | Grid | xarray.DataArray"


#: What `clip` and `zones` take: the path of a GeoJSON file or a Shapefile, a GeoJSON mapping, an object with
#: `__geo_interface__`, or a list of geometries or features.
Polygons: TypeAlias = "Path | Mapping[str, Any] | Sequence[Any] | Any"


class CellOptions(TypedDict, total=False):
    """Where the cells are, which points count, and what columns they gain."""

    cell: float | Sequence[float] | None
    shape: int | Sequence[int] | None
    bounds: Sequence[float] | None
    like: Raster | None
    origin: float | Sequence[float] | None
    axes: str | Sequence[str] | None
    where: str | Sequence[str] | None
    clip: Polygons | None
    ground: Raster | None
    crs: Any
    wrap: str | Sequence[str] | None
    derive: Mapping[str, str] | None
    lookup: Raster | Sequence[Raster] | None
    tables: Mapping[str, ArrayLike | Path] | None


class SelectionOptions(TypedDict, total=False):
    """Which points are written, and with what values."""

    set: Mapping[str, str | float] | None
    bounds: Sequence[float] | None
    where: str | Sequence[str] | None
    clip: Polygons | None
    ground: Raster | None
    crs: Any
    derive: Mapping[str, str] | None
    lookup: Raster | Sequence[Raster] | None
    tables: Mapping[str, ArrayLike | Path] | None


class KernelOptions(TypedDict, total=False):
    """A user's kernel."""

    kernel: Path | None
    params: Mapping[str, float] | None
    tables: Mapping[str, ArrayLike | Path] | None


class JobOptions(CellOptions, KernelOptions, total=False):
    """What to compute."""

    stats: str | Sequence[str] | Mapping[str, str] | None
    radius: float | None
    zones: Polygons | None
    fill: int | None
    first_index: int | None


class SessionOptions(TypedDict, total=False):
    """Where to compute it. None of these changes an answer."""

    device: str | None
    memory: int | str | None
    threads: int | None
    segment: int | None
    buffers: int | None
    narrow: bool | None
    decode: str | None


class RasterOptions(TypedDict, total=False):
    """How GeoTIFFs are written."""

    cog: bool | None
    nodata: float | Literal["none"] | None
    compress: Literal["deflate", "zstd", "none"] | None
    split: float | None


class GroundFilterOptions(TypedDict, total=False):
    """How ground is told from what stands on it."""

    ground_cell: float | None
    window: float | None
    slope: float | None
    threshold: float | None


class GroundJobOptions(GroundFilterOptions, RasterOptions, total=False):
    """The ground filter, which points it may take, and the terrain model."""

    cell: float | Sequence[float] | None
    shape: int | Sequence[int] | None
    bounds: Sequence[float] | None
    like: Raster | None
    origin: float | Sequence[float] | None
    dtype: DTypeLike | None
    where: str | Sequence[str] | None
    clip: Polygons | None
    ground: Raster | None
    crs: Any
    derive: Mapping[str, str] | None
    lookup: Raster | Sequence[Raster] | None
    tables: Mapping[str, ArrayLike | Path] | None


class GridOptions(JobOptions, SessionOptions, total=False):
    """All the options of `grid`."""


class ThinOptions(CellOptions, SessionOptions, total=False):
    """All the options of `thin`."""


class PointsOptions(SelectionOptions, SessionOptions, total=False):
    """All the options of `points`."""


class GroundOptions(GroundJobOptions, SessionOptions, total=False):
    """All the options of `ground`."""


class MapOptions(KernelOptions, SessionOptions, total=False):
    """All the options of `map`."""
