"""Whatever a user gives as points, as one of the three things that the native module reads."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from . import _checks as check
from . import _las, _native
from ._columns import is_a
from ._files import Files
from ._needs import Needs
from ._tables import Table, end_to_end, table
from ._views import optional
from .errors import UsageError

Input: TypeAlias = Table | _native.Files | Iterator[Table]

#: Arrays, a table, paths or `Files`, or a list or generator of those.
Points: TypeAlias = Any

FORMS = "help: give a dictionary of arrays, (x, y, z), an N×3 array, a table, paths, or a generator of those"
FORMS_OF_LAS = "help: give the file's path, which is read a part at a time, or a list of LasData"


def opened(points: Points, needs: Needs) -> Input:
    if not isinstance(points, dict):
        if (files := _files(points, needs.crs)) is not None:
            return files
        _refuse_lazy(points)
    if (whole := table(points, needs)) is not None:
        return whole
    if hasattr(points, "__arrow_c_stream__"):
        points = _arrow_batches(points)
    if not isinstance(points, Iterable) or isinstance(points, bytes | set | frozenset):
        raise UsageError(f"the points cannot be a {type(points).__name__}\n  {FORMS}")
    items = iter(points)
    head = list(itertools.islice(items, 1))
    if head and check.is_path(head[0]):
        return Files([*head, *items], crs=needs.crs)._native
    if not (head and isinstance(points, list | tuple)):
        return _tables(head, items, needs)
    tables = list(_tables(head, items, needs))
    # A column on a GPU is one array, so such tables stay batches.
    return iter(tables) if any(each.is_on_gpu() for each in tables) else end_to_end(tables)


def numeric(points: Input) -> Input:
    """Without the columns that cannot be read, for work that reads all."""
    if isinstance(points, _native.Files):
        return points
    return points.numeric() if isinstance(points, Table) else (each.numeric() for each in points)


def _files(points: Points, crs: str | None) -> _native.Files | None:
    if isinstance(points, Files):
        return (points if crs is None else Files(points._inputs, **{**points._options, "crs": crs}))._native
    if check.is_path(points):
        return Files(points, crs=crs)._native
    clouds = points if isinstance(points, list | tuple) else [points]
    if clouds and all(is_a(cloud, "laspy", "LasData") for cloud in clouds):
        return _las.opened(clouds, crs)
    return None


def _refuse_lazy(points: Points) -> None:
    if is_a(points, "polars", "LazyFrame"):
        raise UsageError("the points are a query that has not run\n  help: give `.collect()` or `.collect_batches()`")
    if hasattr(points, "npartitions") and hasattr(points, "columns"):
        raise UsageError("the points are a Dask frame\n  help: use gridfold.dask.grid")


def _arrow_batches(stream: Any) -> Iterator[Any]:
    """One batch at a time. A stream with none still has its columns."""
    arrow = optional("pyarrow", "arrow")
    try:
        reader = stream if isinstance(stream, arrow.RecordBatchReader) else arrow.RecordBatchReader.from_stream(stream)
    except (TypeError, ValueError) as cause:
        raise UsageError(f"the points are an Arrow stream, but not of a table\n  {cause}\n  {FORMS}") from cause
    head = list(itertools.islice(reader, 1)) or [reader.schema.empty_table()]
    yield head.pop()
    yield from reader


def _tables(head: list[Any], rest: Iterator[Any], needs: Needs) -> Iterator[Table]:
    """It holds no batch while the next is made."""
    names: list[str] = []

    def converted(number: int, item: Any) -> Table:
        if (batch := table(item, needs)) is None:
            remedy = FORMS_OF_LAS if is_a(item, "laspy", "LasData", "PackedPointRecord") else FORMS
            raise UsageError(f"batch {number} is a {type(item).__name__}, which is not a table of points\n  {remedy}")
        if not names:
            names.extend(batch.names())
        return batch.in_order(names, number)

    if head:
        yield converted(0, head.pop())
        yield from map(converted, itertools.count(1), rest)
