"""An xarray Dataset as points. Its variables and coordinates are the columns, broadcast by their dimensions' names."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any

from ._columns import Column, Unreadable, column, is_a
from ._needs import Needs
from .errors import UsageError

if TYPE_CHECKING:
    import xarray


def columns(dataset: xarray.Dataset, needs: Needs) -> tuple[list[tuple[str, Column]], tuple[int, ...]]:
    """The columns, and the points' shape. A variable on disk or in Dask is loaded only if the job may read it."""
    given, shape = arrays(dataset, needs, lambda variable: variable.compute())
    made = [(name, each if isinstance(each, Unreadable) else column(name, each)) for name, each in given.items()]
    return made, shape[:1] if needs.keeps_rows else shape


def arrays(
    dataset: xarray.Dataset, needs: Needs, prepare: Callable[[xarray.Variable], Any]
) -> tuple[dict[str, Any], tuple[int, ...]]:
    """Each variable's array with the points' dimensions first, or why it has none; and the points' shape."""
    variables = {str(name): variable for name, variable in dataset.variables.items()}
    if not variables:
        raise UsageError("the points have no columns")
    sizes = {dimension: dataset.sizes[dimension] for dimension in _dimensions(dataset, variables, needs)}
    made = {}
    for name, variable in variables.items():
        others = {dimension: size for dimension, size in variable.sizes.items() if dimension not in sizes}
        if len(others) > 1 or (others and len(others) == variable.ndim):
            why = (
                f"the variable `{name}` has the dimensions {variable.dims}\n  the points have {tuple(sizes)}"
                "\n  help: select along the others, or leave one for a vector"
            )
            made[name] = Unreadable(0, why)
        elif needs.may_read(name):
            made[name] = prepare(variable.to_base_variable()).set_dims(sizes | others).data
        else:
            made[name] = Unreadable(0, f"the variable `{name}` was not loaded\n  help: name it in the job")
    return made, tuple(sizes.values())


def in_one_order(given: list[tuple[object, Any]]) -> list[tuple[object, Any]]:
    """Transposes the columns that are DataArrays to one order: that of the first one with the fewest dimensions."""
    named = [values.dims for _, values in given if is_a(values, "xarray", "DataArray")]
    if not named:
        return given
    order = min(named, key=len)

    def in_order(values: Any) -> Any:
        has_them = is_a(values, "xarray", "DataArray") and set(order) <= set(values.dims)
        return values.transpose(*order, ...) if has_them else values

    return [(name, in_order(values)) for name, values in given]


def crs(data: xarray.Dataset | xarray.DataArray) -> str | None:
    """As rioxarray and CF's grid mappings state it, or else as `Grid.to_xarray` does."""
    variables = getattr(data, "variables", data.coords).values()
    stated = [each.attrs.get("crs_wkt") or each.attrs.get("spatial_ref") for each in variables if each.ndim == 0]
    return next((text for text in (*stated, data.attrs.get("crs")) if text and isinstance(text, str)), None)


def _dimensions(dataset: xarray.Dataset, variables: Mapping[str, xarray.Variable], needs: Needs) -> list[Hashable]:
    """Those of all the axes, so that the coordinates `x` and `y` of a raster make a point of each pixel."""
    found: dict[Hashable, None] = {}
    leading = []
    for name, as_vector in needs.leading_columns(variables):
        dimensions = variables[name].dims
        leading.append(dimensions)
        found |= dict.fromkeys(dimensions[:-1] if as_vector and variables[name].dtype.kind != "c" else dimensions)
    data = [variable.dims for variable in dataset.data_vars.values() if variable.ndim]
    if not found:
        return list(min(data, key=len, default=dataset.sizes))
    # The points are numbered in the order in which the data is stored.
    stored = next((dimensions for dimensions in leading + data if found.keys() <= set(dimensions)), tuple(found))
    return [dimension for dimension in stored if dimension in found]
