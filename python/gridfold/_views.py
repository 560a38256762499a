"""Bands as xarray and Matplotlib show them. Neither is imported until it is needed."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ._native import Geometry
from .errors import UsageError

if TYPE_CHECKING:
    import xarray
    from matplotlib.axes import Axes


def optional(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as cause:
        raise ImportError(f"this needs {module}\n  help: install gridfold with its `{extra}` extra") from cause


def centres(geometry: Geometry) -> dict[str, NDArray[np.float64]]:
    return {name: geometry.centres(at) for at, (name, _, _) in enumerate(geometry.axes())}


def band_shapes(bands: list[str], vectors: list[tuple[str, int]]) -> dict[str, tuple[int, ...]]:
    """What each array has before the grid's own dimensions. The bands of a vector are one array, under its name."""
    owners = {f"{name}_{at}": (name, (length,)) for name, length in vectors for at in range(length)}
    return dict(owners.get(band, (band, ())) for band in bands)


def dataset(bands: Mapping[str, Any], geometry: Geometry, crs: str | None) -> xarray.Dataset:
    coordinates = centres(geometry)
    if clash := next((name for name in coordinates if name in bands), None):
        raise UsageError(f"xarray cannot have both a band and an axis named `{clash}`\n  help: rename the band")
    dimensions, attributes = list(reversed(coordinates)), {} if crs is None else {"crs": crs}
    variables = {}
    for name, values in bands.items():
        own = dimensions if values.ndim == len(dimensions) else [f"{name}_element", *dimensions]
        # rioxarray and NetCDF take a variable's nodata from its encoding.
        variables[name] = (own, values, attributes, {"_FillValue": np.nan})
    made: xarray.Dataset = optional("xarray", "xarray").Dataset(variables, coordinates, attributes)
    return made


def north_up(ascending: xarray.Dataset, geometry: Geometry) -> xarray.Dataset:
    (_, columns, _), (y, rows, _), *_ = geometry.axes()
    descending = ascending.isel({y: slice(None, None, -1)})
    if min(columns, rows) > 1:
        return descending
    # One centre does not tell the size of its cell, so rioxarray needs GDAL's transform.
    west, north = geometry.edge(0, 0), geometry.edge(1, rows)
    transform = (west, geometry.edge(0, 1) - west, 0, north, 0, geometry.edge(1, rows - 1) - north)
    return descending.assign_coords(spatial_ref=((), 0, {"GeoTransform": " ".join(map(str, transform))}))


def plot(name: str, values: NDArray[np.float64], geometry: Geometry, ax: Axes | None, style: dict[str, Any]) -> Axes:
    axes = [
        (axis, geometry.edge(at, 0), geometry.edge(at, cells)) for at, (axis, cells, _) in enumerate(geometry.axes())
    ]
    if len(axes) > 2:
        raise UsageError("voxels cannot be drawn as one picture\n  help: draw a layer, with `.to_xarray().isel(z=0)`")
    drawn: Axes = optional("matplotlib.pyplot", "plot").subplots()[1] if ax is None else ax
    drawn.set_xlabel(axes[0][0])
    if len(axes) == 1:
        drawn.stairs(values, np.linspace(*axes[0][1:], len(values) + 1), **style)
        drawn.set_ylabel(name)
        return drawn
    (across, left, right), (up, bottom, top) = axes
    usual: dict[str, Any] = {"aspect": "equal" if (across, up) == ("x", "y") else "auto"}
    picture = drawn.imshow(values, origin="lower", extent=(left, right, bottom, top), **(usual | style))
    drawn.set_ylabel(up)
    drawn.figure.colorbar(picture, ax=drawn, label=name)
    return drawn
