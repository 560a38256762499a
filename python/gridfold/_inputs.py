"""Whatever a user gives as points, as one of the three things that the native module reads."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from . import _checks as check
from . import _native
from ._columns import is_a
from ._files import Files
from ._tables import Table, end_to_end, table
from .errors import UsageError

Input: TypeAlias = Table | _native.Files | Iterator[Table]

#: Arrays, a table, paths or `Files`, or a list or generator of those.
Points: TypeAlias = Any

FORMS = "help: give a dictionary of arrays, (x, y, z), an N×3 array, a table, paths, or a generator of those"


def opened(points: Points, crs: str | None = None) -> Input:
    if isinstance(points, Files):
        return (points if crs is None else Files(points._inputs, **{**points._options, "crs": crs}))._native
    if check.is_path(points):
        return Files(points, crs=crs)._native
    if is_a(points, "polars", "LazyFrame"):
        raise UsageError("the points are a query that has not run\n  help: give `.collect()` or `.collect_batches()`")
    if hasattr(points, "npartitions") and hasattr(points, "columns"):
        raise UsageError("the points are a Dask frame\n  help: use gridfold.dask.grid")
    if (whole := table(points, crs)) is not None:
        return whole
    if not isinstance(points, Iterable) or isinstance(points, bytes | set | frozenset):
        raise UsageError(f"the points cannot be a {type(points).__name__}\n  {FORMS}")
    items = iter(points)
    head = list(itertools.islice(items, 1))
    if head and check.is_path(head[0]):
        return Files([*head, *items], crs=crs)._native
    tables = _tables(head, items, crs)
    return end_to_end(list(tables)) if head and isinstance(points, list | tuple) else tables


def numeric(points: Input) -> Input:
    """Without the columns that cannot be read, for work that reads all."""
    if isinstance(points, _native.Files):
        return points
    return points.numeric() if isinstance(points, Table) else (each.numeric() for each in points)


def _tables(head: list[Any], rest: Iterator[Any], crs: str | None) -> Iterator[Table]:
    """It holds no batch while the next is made."""
    names: Table | None = None

    def converted(number: int, item: Any) -> Table:
        nonlocal names
        if (batch := table(item, crs)) is None:
            raise UsageError(f"batch {number} is a {type(item).__name__}, which is not a table of points\n  {FORMS}")
        if names is None:
            names = Table([(name, []) for name in batch.names()])
            return batch
        return batch.like(names, number)

    if head:
        yield converted(0, head.pop())
        yield from map(converted, itertools.count(1), rest)
