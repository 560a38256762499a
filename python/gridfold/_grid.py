"""The result of a job."""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _checks as check
from . import _device_array, _layout, _native, _views, _wording
from ._checks import Path
from ._device_array import DeviceArray
from .errors import UsageError
from .options import RasterOptions

if TYPE_CHECKING:
    import xarray
    from matplotlib.axes import Axes


class Grid(Mapping[str, NDArray[np.float64]]):
    """Named bands over one set of cells.

    `grid[name]` is a float64 array, indexed `[y, x]` (voxels `[z, y, x]`), both ascending. It is made when it is first
    asked for. It is yours to change, but `save`, `to_device`, `lookup` and `ground` have what the job found. A vector
    of bands is one array with its elements first, `[element, y, x]`.
    """

    # A mapping's own `==` would compare the arrays.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(self, native: _native.Grid) -> None:
        self._native = native
        self._arrays: dict[str, NDArray[np.float64]] = {}

    @cached_property
    def _geometry(self) -> _native.Geometry:
        return self._native.geometry()

    @cached_property
    def _names(self) -> dict[str, tuple[int, ...]]:
        return _views.band_shapes(self._native.names(), self._native.vectors())

    @classmethod
    def open(cls, path: Path) -> Self:
        """Reads a .gridfold file, as `save` writes it."""
        return cls(_native.Grid.merge_files([check.path("path", path)], None, None))

    @classmethod
    def from_bytes(cls, state: bytes) -> Self:
        """The grid that `to_bytes` was called on."""
        return cls(_native.Grid.from_bytes(state))

    def to_bytes(self) -> bytes:
        """The content of a .gridfold file, which is also how a grid is pickled. One with a quantile has none."""
        return self._native.to_bytes()

    def __reduce__(self) -> tuple[object, tuple[bytes]]:
        return type(self).from_bytes, (self.to_bytes(),)

    def __getitem__(self, name: str) -> NDArray[np.float64]:
        if name not in self._names:
            raise KeyError(f"there is no band {name!r}; there are: {', '.join(self._names)}")
        if name not in self._arrays:
            shape = [cells for _, cells, _ in reversed(self._geometry.axes())]
            self._arrays[name] = self._native.values(name).reshape(*self._names[name], *shape)
        return self._arrays[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        shape = " × ".join(f"{cells:,}" for _, cells, _ in self._geometry.axes())
        return f"<gridfold.Grid: {shape} cells of {', '.join(self._names)}>"

    @cached_property
    def report(self) -> dict[str, Any]:
        """What became of the points, where the cells are, and what the run took: the JSON of `--report`."""
        return _wording.report(self._native.report())

    @property
    def crs(self) -> str | None:
        """The coordinate reference system of `x` and `y` with any vertical one, as WKT, `EPSG:N` or `EPSG:N+M`."""
        return self._native.crs()

    @property
    def centres(self) -> dict[str, NDArray[np.float64]]:
        """The centres of the cells along each axis, `x` first."""
        return _views.centres(self._geometry)

    @cached_property
    def attributes(self) -> dict[str, list[Any]]:
        """For a job with `zones`, each attribute of the polygons, with a value for each. Any other job has none."""
        return dict(json.loads(self._native.attributes() or "[]"))

    def save(self, *paths: Path, dtype: DTypeLike | None = None, **options: Unpack[RasterOptions]) -> None:
        """Writes files, all or none. Each name ends in .tif, .png, .npy, .npz, .csv, .parquet or .gridfold.

        Zones are written as .csv, .parquet or .geojson.

        Args:
            dtype: The type of the values in .tif, .npy and .npz. With an integer type, bands named `red`, `green` and
                `blue` make a GeoTIFF a colour image.
            cog: Whether GeoTIFFs are cloud-optimised, with overviews.
            nodata: The value of a GeoTIFF's empty cells, or `"none"` to state none.
            compress: `"deflate"`, `"zstd"` or `"none"`.
            split: Write a GeoTIFF for each square of this size that has a value. In a path, `{x}` and `{y}` stand for
                a square's low corner, and a .vrt is their mosaic.
        """
        if not paths:
            raise check.wrong("paths", "one path or more", paths)
        layout = _layout.spec(dtype, options)
        for note in self._native.save([check.path("paths", path) for path in paths], layout):
            warnings.warn(_wording.for_python(note), stacklevel=2)

    def to_device(self, dtype: DTypeLike = np.float64) -> DeviceArray:
        """All the bands as one array on the GPU, `[band, y, x]`, with a band for each element of a vector.

        The bands of a resident grid never touch the host. Any other grid's are uploaded.
        """
        return _device_array.result(self._native.to_device(_device_array.library_type(dtype)))

    def to_xarray(self, *, north_up: bool = False) -> xarray.Dataset:
        """The bands as a dataset, with the cells' centres for coordinates and NaN for nodata. It shares their memory.

        `y` ascends, unless `north_up` makes it descend as in a GeoTIFF, which `rio.to_raster` needs.
        A vector `f` has the first dimension `f_element`.
        """
        if north_up and len(self._geometry.axes()) < 2:
            raise check.wrong("north_up", "False for a grid with one axis", north_up)
        dataset = _views.dataset(self, self._geometry, self.crs)
        return _views.north_up(dataset, self._geometry) if north_up else dataset

    def plot(self, band: str | None = None, *, ax: Axes | None = None, **style: Any) -> Axes:
        """Draws a band, by default the first, with Matplotlib. `style` goes to `imshow`, or for one axis `stairs`."""
        name = self._native.names()[0] if band is None else band
        vector, _, element = name.rpartition("_")
        if name not in self and name in self._native.names():
            return _views.plot(name, self[vector][int(element)], self._geometry, ax, style)
        if self._names.get(name):
            raise UsageError(f"`{name}` is a vector of bands\n  help: draw one of them, such as `{name}_0`")
        return _views.plot(name, self[name], self._geometry, ax, style)
