"""One column of NumPy, pandas, Polars or Arrow as NumPy arrays that share its memory, or as an array on a GPU.

A column with nulls is copied, with NaN in their place. None of those libraries is imported for a user who has not.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._gpu_arrays import HALVES, GpuArray, gpu_array
from .errors import UsageError

Chunks: TypeAlias = list[NDArray[Any]]

#: What long doubles are read as.
NARROWED = {"g": np.float64, "G": np.complex128}


@dataclass(frozen=True)
class Unreadable:
    """A column that is not numeric."""

    count: int
    why: str


Column: TypeAlias = Chunks | GpuArray | Unreadable


def is_a(value: object, module: str, *classes: str) -> bool:
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, name) for name in classes))


def column(name: str, values: Any) -> Column:
    """It may have any dimensions, and be complex."""
    if type(values) is np.ndarray:
        return _of_numpy(name, values)
    if (on_gpu := gpu_array(f"the column `{name}`", values)) is not None:
        return on_gpu if on_gpu.shape else _one_number(name)
    if is_a(values, "pyarrow", "Array", "ChunkedArray"):
        return _of_arrow(name, values)
    if is_a(values, "polars", "Series"):
        return _of_polars(name, values)
    if is_a(values, "pandas", "Series", "Index") and not isinstance(values.dtype, np.dtype):
        return _of_pandas_extension(name, values)
    return _of_numpy(name, _on_host(f"the column `{name}`", values))


def as_array(what: str, values: Any) -> NDArray[Any] | GpuArray:
    return gpu_array(what, values) or _on_host(what, values)


def _on_host(what: str, values: Any) -> NDArray[Any]:
    only_dlpack = hasattr(values, "__dlpack__") and not hasattr(values, "__array__")
    try:
        array: NDArray[Any] = np.from_dlpack(values) if only_dlpack else np.asanyarray(values)
    except (BufferError, RuntimeError, TypeError, ValueError) as cause:
        raise UsageError(f"{what} is not an array\n  {cause}") from cause
    return array


def shape_of(values: Column) -> tuple[int, ...]:
    if isinstance(values, list):
        return values[0].shape if len(values) == 1 else (sum(map(len, values)), *values[0].shape[1:])
    return values.shape if isinstance(values, GpuArray) else (values.count,)


def is_complex(values: Column) -> bool:
    if isinstance(values, list):
        return values[0].dtype.kind == "c"
    return isinstance(values, GpuArray) and values.dtype in HALVES


def elements(values: Chunks | GpuArray, dimensions: int) -> list[Column]:
    """A view of each element of a vector, for points of these dimensions. A complex number is two elements."""
    shape = shape_of(values)
    places = range(shape[-1]) if len(shape) > dimensions else [None]
    if isinstance(values, GpuArray):
        parts = [values.real, values.imag] if is_complex(values) else [values]
        return [part if at is None else part.element(at) for at in places for part in parts]
    halves = [[chunk.real for chunk in values], [chunk.imag for chunk in values]] if is_complex(values) else [values]
    return [half if at is None else [chunk[..., at] for chunk in half] for at in places for half in halves]


def joined(chunks: Chunks) -> Chunks:
    """Chunks of one type. Those of a narrower one are copied."""
    types = {chunk.dtype for chunk in chunks}
    if len(types) == 1:
        return chunks
    return [chunk.astype(np.result_type(*types), copy=False) for chunk in chunks]


def _not_numeric(name: str, count: int, kind: object, remedy: str = "convert it to numbers") -> Unreadable:
    return Unreadable(count, f"the column `{name}` is not numeric\n  it holds {kind}\n  help: {remedy}")


def _lists_of_any_length(name: str, count: int, fixed_size_type: str) -> Unreadable:
    return _not_numeric(name, count, "lists of any length", f"for a vector, cast it to {fixed_size_type}")


def _one_number(name: str) -> Unreadable:
    return Unreadable(1, f"the column `{name}` has the shape ()\n  help: give one number for each point")


def _of_numpy(name: str, array: NDArray[Any]) -> Chunks | Unreadable:
    if not array.ndim:
        return _one_number(name)
    if array.dtype.kind not in "buifc":
        return _not_numeric(name, len(array), array.dtype)
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray) and array.mask.any():
        missing = complex(np.nan, np.nan) if array.dtype.kind == "c" else np.nan
        array = np.ma.filled(array.astype(np.promote_types(array.dtype, np.float32)), missing)
    return [np.asarray(array, NARROWED.get(array.dtype.char))]


def _of_arrow(name: str, values: Any) -> Chunks | Unreadable:
    arrow = sys.modules["pyarrow"]
    types = arrow.types
    if types.is_fixed_size_list(values.type):
        return _of_arrow_lists(name, values)
    if types.is_list(values.type) or types.is_large_list(values.type):
        return _lists_of_any_length(name, len(values), "`pyarrow.list_(TYPE, LENGTH)`")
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


def _of_arrow_lists(name: str, values: Any) -> Chunks | Unreadable:
    """Lists of a fixed size are a vector."""
    if values.null_count:
        return Unreadable(
            len(values), f"the column `{name}` has lists that are null\n  help: fill them, or drop those rows"
        )
    lists = getattr(values, "chunks", [values])
    flat = _of_arrow(
        name, sys.modules["pyarrow"].chunked_array([each.flatten() for each in lists], values.type.value_type)
    )
    if isinstance(flat, Unreadable) or flat[0].ndim > 1 or not values.type.list_size:
        return _not_numeric(name, len(values), values.type)
    return [chunk.reshape(-1, values.type.list_size) for chunk in flat]


def _of_polars(name: str, values: Any) -> Chunks | Unreadable:
    polars = sys.modules["polars"]
    if values.dtype == polars.Array and values.dtype.inner.is_numeric() and not values.dtype.inner.is_decimal():
        return _of_numpy(name, values.to_numpy())
    if values.dtype == polars.List:
        return _lists_of_any_length(name, len(values), "`polars.Array(TYPE, LENGTH)`")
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
