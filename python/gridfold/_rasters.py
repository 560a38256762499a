"""What `lookup`, `ground` and `like` take: a path, a `Grid`, or an xarray DataArray."""

from __future__ import annotations

import warnings
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _checks as check
from . import _datasets
from ._columns import is_a
from ._grid import Grid
from .errors import UsageError

if TYPE_CHECKING:
    import xarray

#: How far centres may be from evenly spaced, in cells.
UNEVEN = 1e-3


@dataclass(frozen=True)
class Raster:
    """The native module reads these fields. The lists about axes have `x` first."""

    bands: list[str]
    #: Indexed `[band, y, x]`, with each axis ascending.
    values: NDArray[np.float64]
    axes: list[str]
    corner: list[float]
    cell: list[float]
    crs: str | None


RasterSpec: TypeAlias = str | Grid | Raster


def one(option: str, value: Any) -> RasterSpec:
    if check.is_path(value):
        return check.path(option, value)
    if isinstance(value, Grid):
        _warn_of_changes(option, value)
    if isinstance(value, Grid | Raster):
        return value
    if is_a(value, "xarray", "DataArray"):
        return of_array(option, value)
    raise check.wrong(option, "a path, a Grid or an xarray DataArray", value)


def for_cells(option: str, value: Any) -> RasterSpec:
    """A raster whose values are not used. A Dataset has the cells of its first array."""
    if is_a(value, "xarray", "Dataset") and _arrays(value):
        value = _arrays(value)[0]
    return value if isinstance(value, Grid) else one(option, value)


def listed(value: Any) -> list[Any]:
    """The rasters that `lookup` names. A Dataset is its arrays."""
    given = value if isinstance(value, list | tuple) else [value]
    return [each for item in given for each in (_arrays(item) if is_a(item, "xarray", "Dataset") else [item])]


def of_array(option: str, array: xarray.DataArray) -> Raster:
    """A dimension with numbers for coordinates is an axis, over the points' column of its name. Another is bands."""
    axes = [dimension for dimension in reversed(array.dims) if _is_axis(array, dimension)]
    if set(axes) <= {"x", "y", "z"}:
        axes.sort(key=str)
    others = [dimension for dimension in array.dims if dimension not in axes]
    if not 1 <= len(axes) <= 3 or len(others) > 1 or array.dtype.kind not in "buif":
        raise UsageError(
            f"`{option}` is an array of {array.dtype} with the dimensions {array.dims}, and is no raster"
            "\n  help: give it numbers, one to three dimensions with centres for coordinates, and at most one more"
        )
    descending = [axis for axis in axes if array[axis].values[0] > array[axis].values[-1]]
    array = array.isel(dict.fromkeys(descending, slice(None, None, -1))).transpose(*others, *reversed(axes))
    cells = [_cells(option, array, axis) for axis in axes]
    values = _values(array)
    return Raster(
        bands=_bands(array, others[0] if others else None),
        values=values if others else values[np.newaxis],
        axes=[str(axis) for axis in axes],
        corner=[corner for corner, _ in cells],
        cell=[cell for _, cell in cells],
        crs=_datasets.crs(array),
    )


def of_grid(grid: Grid) -> Raster:
    """The bands as the job found them."""
    geometry = grid._geometry
    axes = geometry.axes()
    bands = grid._native.names()
    shape = [cells for _, cells, _ in reversed(axes)]
    return Raster(
        bands=bands,
        values=np.stack([grid._native.values(band).reshape(shape) for band in bands]),
        axes=[name for name, _, _ in axes],
        corner=[geometry.edge(at, 0) for at in range(len(axes))],
        cell=[cell for _, _, cell in axes],
        crs=grid.crs,
    )


def _warn_of_changes(option: str, grid: Grid) -> None:
    for name, array in grid._arrays.items():
        if not np.array_equal(array.ravel(), grid._native.values(name), equal_nan=True):
            note = f"`{option}` has the values that its job found, and not your changes to `{name}`"
            warnings.warn(f"{note}; to use them, give `grid.to_xarray()[{name!r}]`", stacklevel=2)


def _arrays(dataset: xarray.Dataset) -> list[xarray.DataArray]:
    return [array for array in dataset.data_vars.values() if array.ndim]


def _is_axis(array: xarray.DataArray, dimension: Hashable) -> bool:
    """rioxarray numbers its bands."""
    has_numbers = dimension in array.coords and array[dimension].dtype.kind in "uif"
    return has_numbers and dimension != "band" and array.sizes[dimension] > 0


def _values(array: xarray.DataArray) -> NDArray[np.float64]:
    """An array that was opened without decoding has its nodata, scale and offset among its attributes."""
    stored = array.values
    values = np.require(stored, np.float64, "A")
    if (nodata := array.attrs.get("_FillValue")) is not None:
        values = np.where(stored == nodata, np.nan, values)
    scale, offset = array.attrs.get("scale_factor", 1), array.attrs.get("add_offset", 0)
    return values if (scale, offset) == (1, 0) else values * scale + offset


def _bands(array: xarray.DataArray, dimension: Hashable | None) -> list[str]:
    """The library calls a band with an empty name `band_1`, and so on."""
    # This is what xarray calls the bands of any GeoTIFF.
    name = "" if array.name in (None, "band_data") else str(array.name)
    count = 1 if dimension is None else array.sizes[dimension]
    described = check.several(array.attrs.get("long_name", ()))
    if dimension is not None and dimension in array.coords and array[dimension].dtype.kind in "UO":
        return [str(label) for label in array[dimension].values]
    if name and count == 1 and dimension in (None, "band"):
        return [name]
    if len(described) == count:
        return [each or "" for each in described]
    return [f"{name}_{at}" if name else "" for at in range(count)]


def _cells(option: str, array: xarray.DataArray, axis: Hashable) -> tuple[float, float]:
    """The low edge and the cell size, as the shortest decimals that explain the centres."""
    stored = array[axis].values
    centres = stored.astype(np.float64)
    precision = np.finfo(stored.dtype if stored.dtype.kind == "f" else np.float64).eps
    rounding = 2 * float(precision) * float(np.abs(centres).max())
    if len(centres) == 1:
        cell = _stated_cell(option, array, axis)
    else:
        steps = len(centres) - 1
        cell = _shortest((centres[-1] - centres[0]) / steps, rounding / steps)
    even = centres[0] + cell * np.arange(len(centres))
    if not (cell > 0 and np.abs(centres - even).max() <= max(UNEVEN * cell, 2 * rounding)):
        raise UsageError(
            f"the coordinate `{axis}` of `{option}` is not evenly spaced"
            "\n  help: resample the array, or give the edges to `bin` in `derive`"
        )
    return _shortest(centres[0] - cell / 2, max(rounding, float(precision) * cell)), cell


def _stated_cell(option: str, array: xarray.DataArray, axis: Hashable) -> float:
    """From GDAL's transform, which rioxarray keeps."""
    for coordinate in array.coords.values():
        if axis in ("x", "y") and (transform := coordinate.attrs.get("GeoTransform")):
            return abs(float(transform.split()[1 if axis == "x" else 5]))
    raise UsageError(
        f"`{option}` has one cell along `{axis}`, and one centre does not tell its size"
        "\n  help: give a Grid or a file, or drop that dimension"
    )


def _shortest(value: float, tolerance: float) -> float:
    candidates = [0.0, *(float(f"{value:.{digits}e}") for digits in range(17))]
    return next((each for each in candidates if abs(each - value) <= tolerance), float(value))
