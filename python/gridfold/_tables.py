"""Points in memory, in any of their usual forms, as named columns with one number for each point."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from . import _datasets
from ._columns import Column, Unreadable, as_array, column, elements, is_a, is_complex, joined, shape_of
from ._gpu_arrays import GpuArray
from ._needs import Needs
from .errors import UsageError


@dataclass(slots=True)
class Table:
    """The native module reads `columns` and `crs`. An array of several dimensions is read in row-major order."""

    columns: list[tuple[str, Column]]
    crs: str | None = None
    #: How the points are arranged.
    shape: tuple[int, ...] = (0,)

    def __len__(self) -> int:
        return math.prod(self.shape)

    def names(self) -> list[str]:
        return [name for name, _ in self.columns]

    def is_on_gpu(self) -> bool:
        return any(isinstance(values, GpuArray) for _, values in self.columns)

    def numeric(self) -> Table:
        return replace(self, columns=[each for each in self.columns if not isinstance(each[1], Unreadable)])

    def in_order(self, names: list[str], number: int) -> Table:
        """With its columns in the order of the first batch's `names`, which must be the same ones."""
        if self.names() == names:
            return self
        if sorted(self.names()) != sorted(names):
            raise UsageError(
                f"batch {number} does not have the first one's columns\n  it has {', '.join(self.names())}"
                f"\n  help: give every batch {', '.join(names)}"
            )
        own = dict(self.columns)
        return replace(self, columns=[(name, own[name]) for name in names])


def table(points: Any, needs: Needs) -> Table | None:
    """`None` for what is not one table, such as a path or a generator."""
    if isinstance(points, dict):
        return _strict(points.items(), needs)
    if isinstance(points, Table):
        return replace(points, crs=needs.crs or points.crs)
    if (named := named_columns(points)) is not None:
        return lenient(named, needs)
    if is_a(points, "xarray", "Dataset"):
        columns, shape = _datasets.columns(points, needs)
        return _arranged(columns, shape, replace(needs, crs=needs.crs or _datasets.crs(points)))
    if isinstance(points, Mapping):
        return _strict(points.items(), needs)
    if isinstance(points, tuple | list):
        return _of_sequence(points, needs)
    is_stream = hasattr(points, "__arrow_c_stream__")
    return _of_array(points, needs) if _is_array(points) and not is_stream else None


def named_columns(points: Any) -> list[tuple[object, Any]] | None:
    """The columns of a data frame or a structured array, as it has them. `None` for anything else."""
    if is_a(points, "pandas", "DataFrame"):
        return list(points.items())
    if is_a(points, "polars", "DataFrame"):
        return [(series.name, series) for series in points.get_columns()]
    if is_a(points, "pyarrow", "Table", "RecordBatch"):
        return list(zip(points.schema.names, points.columns, strict=True))
    if is_a(points, "numpy", "ndarray") and points.dtype.names and points.ndim == 1:
        return [(name, points[name]) for name in points.dtype.names]
    return None


def of_rows(whole: Table) -> Table:
    """A table whose arrays were kept whole, with each row as a point."""
    return replace(whole, columns=list(_scalars(whole.columns, whole.shape)))


def end_to_end(tables: Sequence[Table]) -> Table:
    """One table of several on the host, with no copy where their types agree. Their columns are in one order."""
    count = sum(map(len, tables))
    columns: list[tuple[str, Column]] = []
    for at, name in enumerate(tables[0].names()):
        pieces = [each.columns[at][1] for each in tables]
        if bad := next((piece for piece in pieces if isinstance(piece, Unreadable)), None):
            columns.append((name, Unreadable(count, bad.why)))
        else:
            columns.append((name, joined([chunk for piece in pieces if isinstance(piece, list) for chunk in piece])))
    return Table(columns, tables[0].crs, (count,))


def _is_array(value: object) -> bool:
    return hasattr(value, "__array__") or hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__")


def lenient(given: Iterable[tuple[object, Any]], needs: Needs) -> Table:
    """Tables often have labels and dates, which do no harm until a job reads them. Each row is a point."""
    columns = [(str(name), column(str(name), values)) for name, values in given]
    _expect_some(columns)
    return _arranged(columns, shape_of(columns[0][1])[:1], needs)


def _strict(given: Iterable[tuple[object, Any]], needs: Needs) -> Table:
    columns = [(str(name), column(str(name), values)) for name, values in _datasets.in_one_order(list(given))]
    _expect_some(columns)
    shape = shape_of(columns[0][1])
    is_plain = len(shape) == 1
    for _, values in columns:
        if isinstance(values, Unreadable):
            raise UsageError(values.why)
        is_plain = is_plain and shape_of(values) == shape and not is_complex(values)
    if is_plain:
        return Table(columns, needs.crs, shape)
    leader, shape = _points_shape(dict(columns), needs)
    for name, values in columns:
        _expect_fit(name, shape_of(values), leader, shape, needs)
    return _arranged(columns, shape, needs)


def _expect_some(columns: Sequence[object]) -> None:
    if not columns:
        raise UsageError("the points have no columns")


def _points_shape(columns: dict[str, Column], needs: Needs) -> tuple[str, tuple[int, ...]]:
    """The column that gives the points' shape, and that shape. If the job names none, it has the fewest dimensions."""
    fewest = min(columns, key=lambda name: len(shape_of(columns[name])))
    name, as_vector = next(needs.leading_columns(columns), (fewest, False))
    shape = shape_of(columns[name])
    if needs.keeps_rows:
        return name, shape[:1]
    if as_vector and is_complex(columns[name]):
        return fewest, shape_of(columns[fewest])
    return name, shape[:-1] if as_vector and len(shape) > 1 else shape


def _expect_fit(name: str, own: tuple[int, ...], leader: str, shape: tuple[int, ...], needs: Needs) -> None:
    if own[: len(shape)] == shape and (len(own) <= len(shape) + 1 or needs.keeps_rows) and 0 not in own[len(shape) :]:
        return
    if len(shape) == 1 and own[0] != shape[0]:
        raise UsageError(
            f"the columns differ in length\n  `{name}` has {own[0]:,} values, but `{leader}` has {shape[0]:,}"
        )
    remedy = "give each column that shape, or one more dimension for a vector"
    if own == shape[:-1]:
        remedy += f"; if `{leader}` is a vector, name one element, such as {leader}_0"
    raise UsageError(
        f"the column `{name}` has the shape {own}\n  `{leader}` gives the points the shape {shape}\n  help: {remedy}"
    )


def _arranged(columns: list[tuple[str, Column]], shape: tuple[int, ...], needs: Needs) -> Table:
    return Table(columns if needs.keeps_rows else list(_scalars(columns, shape)), needs.crs, shape)


def _scalars(columns: list[tuple[str, Column]], shape: tuple[int, ...]) -> Iterator[tuple[str, Column]]:
    """A vector `f` is the columns `f_0`, `f_1` and so on."""
    for name, values in columns:
        own = shape_of(values)
        if isinstance(values, Unreadable):
            yield name, Unreadable(math.prod(shape), values.why)
        elif len(own) > len(shape) + 1:
            why = f"the column `{name}` has the shape {own}\n  help: give one number or one vector for each point"
            yield name, Unreadable(math.prod(shape), why)
        elif len(own) > len(shape) or is_complex(values):
            yield from ((f"{name}_{at}", each) for at, each in enumerate(elements(values, len(shape))))
        else:
            yield name, values


def _of_sequence(points: Sequence[Any], needs: Needs) -> Table | None:
    def is_column(item: Any) -> bool:
        if isinstance(item, list | range):
            return not item or not hasattr(item[0], "__len__")
        if is_a(item, "pyarrow", "Array", "ChunkedArray"):
            return True
        if not _is_array(item) or is_a(item, "xarray", "Dataset"):
            return False
        shape = item.shape if hasattr(item, "shape") else as_array("a column", item).shape
        return len(shape) == 1 and not getattr(getattr(item, "dtype", None), "names", None)

    if not points or not any(map(is_column, points)):
        return None
    if isinstance(points, list) and not all(map(_is_array, points)):
        raise UsageError(
            "a list of lists could be rows or columns\n  help: give columns as a tuple, (x, y, z), or rows as an array"
        )
    if len(points) > 3:
        raise UsageError(f"there are {len(points)} columns, and no names for them\n  help: give a dictionary")
    return _strict(zip("xyz", points, strict=False), needs)


def _of_array(points: Any, needs: Needs) -> Table:
    array = as_array("the points", points)
    if (named := named_columns(array)) is not None:
        return lenient(named, needs)
    if len(array.shape) != 2 or array.shape[1] not in (2, 3):
        raise UsageError(
            f"the array has the shape {array.shape}, not N×3"
            "\n  help: name its columns, as in {'x': a[:, 0], 'y': a[:, 1], 'z': a[:, 2]}"
        )
    columns = map(array.element, range(array.shape[1])) if isinstance(array, GpuArray) else array.T
    return _strict(zip("xyz", columns, strict=False), needs)
