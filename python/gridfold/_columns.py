"""One column of NumPy, pandas, Polars or Arrow as NumPy arrays that share its memory.

A column with nulls is copied, with NaN in their place. None of those libraries is imported for a user who has not.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .errors import UsageError

Chunks: TypeAlias = list[NDArray[Any]]


@dataclass(frozen=True)
class Unreadable:
    """A column that is not numeric."""

    count: int
    why: str


def is_a(value: object, module: str, *classes: str) -> bool:
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, name) for name in classes))


def column(name: str, values: Any) -> Chunks | Unreadable:
    if is_a(values, "pyarrow", "Array", "ChunkedArray"):
        return _of_arrow(name, values)
    if is_a(values, "polars", "Series"):
        return _of_polars(name, values)
    if is_a(values, "pandas", "Series", "Index") and not isinstance(values.dtype, np.dtype):
        return _of_pandas_extension(name, values)
    return _of_numpy(name, values)


def as_array(what: str, values: Any) -> NDArray[Any]:
    if hasattr(values, "__cuda_array_interface__"):
        raise UsageError(f"{what} is on a GPU, and gridfold reads host memory\n  help: copy it to the host")
    try:
        array: NDArray[Any] = np.asanyarray(values)
    except (TypeError, ValueError) as cause:
        raise UsageError(f"{what} is not an array\n  {cause}") from cause
    return array


def joined(chunks: Chunks) -> Chunks:
    """Chunks of one type. Those of a narrower one are copied."""
    types = {chunk.dtype for chunk in chunks}
    if len(types) == 1:
        return chunks
    return [chunk.astype(np.result_type(*types), copy=False) for chunk in chunks]


def _not_numeric(name: str, count: int, kind: object) -> Unreadable:
    return Unreadable(count, f"the column `{name}` is not numeric\n  it holds {kind}\n  help: convert it to numbers")


def _of_numpy(name: str, values: Any) -> Chunks | Unreadable:
    array = as_array(f"the column `{name}`", values)
    if array.ndim != 1:
        why = f"the column `{name}` has the shape {array.shape}\n  help: give one number for each point"
        return Unreadable(len(array) if array.ndim else 1, why)
    if array.dtype.kind not in "buif":
        return _not_numeric(name, len(array), array.dtype)
    if isinstance(array, np.ma.MaskedArray) and array.mask.any():
        array = np.ma.filled(array.astype(np.promote_types(array.dtype, np.float32)), np.nan)
    return [np.asarray(array, np.float64 if array.dtype.char == "g" else None)]


def _of_arrow(name: str, values: Any) -> Chunks | Unreadable:
    arrow = sys.modules["pyarrow"]
    types = arrow.types
    if types.is_dictionary(values.type):
        if not (types.is_integer(values.type.value_type) or types.is_floating(values.type.value_type)):
            return _not_numeric(name, len(values), values.type)
        values = values.cast(values.type.value_type)
    if not (types.is_floating(values.type) or types.is_integer(values.type) or types.is_boolean(values.type)):
        if not types.is_decimal(values.type):
            return _not_numeric(name, len(values), values.type)
        # Arrow's own cast can miss the nearest float by a bit, which would move a point across an edge.
        values = values.cast(arrow.string()).cast(arrow.float64())
    if values.null_count and not types.is_floating(values.type):
        values = values.cast(arrow.float64(), safe=False)
    chunks = getattr(values, "chunks", [values]) or [arrow.array([], values.type)]
    return [chunk.to_numpy(zero_copy_only=False) for chunk in chunks]


def _of_polars(name: str, values: Any) -> Chunks | Unreadable:
    polars = sys.modules["polars"]
    if not (values.dtype.is_numeric() or values.dtype == polars.Boolean):
        return _not_numeric(name, len(values), values.dtype)
    if values.dtype.is_decimal():
        values = values.cast(polars.String).cast(polars.Float64)
    elif (values.null_count() and not values.dtype.is_float()) or "128" in str(values.dtype):
        values = values.cast(polars.Float64)
    return [chunk.to_numpy() for chunk in values.get_chunks() or [values]]


def _of_pandas_extension(name: str, values: Any) -> Chunks | Unreadable:
    if is_a(values.dtype, "pandas", "ArrowDtype"):
        return _of_arrow(name, values.array.__arrow_array__())
    stored = values.dtype.categories.dtype if is_a(values.dtype, "pandas", "CategoricalDtype") else values.dtype
    if stored.kind not in "buif":
        return _not_numeric(name, len(values), values.dtype)
    if values.hasnans:
        return [values.astype("Float64").to_numpy(np.float64, na_value=np.nan)]
    return [values.to_numpy(getattr(stored, "numpy_dtype", None))]
