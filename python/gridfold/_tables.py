"""Points in memory, in any of their usual forms, as named columns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ._columns import Chunks, Unreadable, as_array, column, is_a, joined
from .errors import UsageError


@dataclass(frozen=True)
class Table:
    """The native module reads these fields."""

    columns: list[tuple[str, Chunks | Unreadable]]
    crs: str | None = None

    def __len__(self) -> int:
        return _length(self.columns[0][1]) if self.columns else 0

    def names(self) -> list[str]:
        return [name for name, _ in self.columns]

    def numeric(self) -> Table:
        return Table([(name, values) for name, values in self.columns if isinstance(values, list)], self.crs)

    def like(self, first: Table, number: int) -> Table:
        """With its columns in the order of an earlier table, which must have the same ones."""
        if sorted(self.names()) != sorted(first.names()):
            raise UsageError(
                f"batch {number} does not have the first one's columns\n  it has {', '.join(self.names())}"
                f"\n  help: give every batch {', '.join(first.names())}"
            )
        own = dict(self.columns)
        return Table([(name, own[name]) for name in first.names()], self.crs)


def table(points: Any, crs: str | None = None) -> Table | None:
    """`None` for what is not one table, such as a path or a generator."""
    if isinstance(points, Table):
        return Table(points.columns, crs or points.crs)
    if is_a(points, "pandas", "DataFrame"):
        return _lenient(points.items(), crs)
    if is_a(points, "polars", "DataFrame"):
        return _lenient(((series.name, series) for series in points.get_columns()), crs)
    if is_a(points, "pyarrow", "Table", "RecordBatch"):
        return _lenient(zip(points.schema.names, points.columns, strict=True), crs)
    if isinstance(points, Mapping):
        return _strict(points.items(), crs)
    if isinstance(points, tuple | list):
        return _of_sequence(points, crs)
    return _of_array(points, crs) if _is_array(points) else None


def end_to_end(tables: Sequence[Table]) -> Table:
    """One table of several, with no copy where their types agree."""
    alike = [each.like(tables[0], number) for number, each in enumerate(tables)]
    columns: list[tuple[str, Chunks | Unreadable]] = []
    for at, name in enumerate(tables[0].names()):
        pieces = [each.columns[at][1] for each in alike]
        if bad := next((piece for piece in pieces if isinstance(piece, Unreadable)), None):
            columns.append((name, Unreadable(sum(map(_length, pieces)), bad.why)))
        else:
            columns.append((name, joined([chunk for piece in pieces if isinstance(piece, list) for chunk in piece])))
    return Table(columns, tables[0].crs)


def _is_array(value: object) -> bool:
    return hasattr(value, "__array__") or hasattr(value, "__cuda_array_interface__")


def _length(values: Chunks | Unreadable) -> int:
    return values.count if isinstance(values, Unreadable) else sum(map(len, values))


def _lenient(columns: Iterable[tuple[object, Any]], crs: str | None) -> Table:
    """Tables often have labels and dates, which do no harm until a job reads them."""
    return _even(Table([(str(name), column(str(name), values)) for name, values in columns], crs))


def _even(made: Table) -> Table:
    if not made.columns:
        raise UsageError("the points have no columns")
    for name, values in made.columns:
        if _length(values) != len(made):
            raise UsageError(
                f"the columns differ in length\n  `{name}` has {_length(values):,} values, "
                f"but `{made.columns[0][0]}` has {len(made):,}"
            )
    return made


def _strict(columns: Iterable[tuple[object, Any]], crs: str | None) -> Table:
    converted = [(str(name), column(str(name), values)) for name, values in columns]
    for _, values in converted:
        if isinstance(values, Unreadable):
            raise UsageError(values.why)
    return _even(Table(converted, crs))


def _of_sequence(points: Sequence[Any], crs: str | None) -> Table | None:
    def is_column(item: Any) -> bool:
        if isinstance(item, list | range):
            return not item or not hasattr(item[0], "__len__")
        return is_a(item, "pyarrow", "Array", "ChunkedArray") or (
            _is_array(item) and len(getattr(item, "shape", ())) == 1 and not getattr(item.dtype, "names", None)
        )

    if not points or not any(map(is_column, points)):
        return None
    if isinstance(points, list) and not all(map(_is_array, points)):
        raise UsageError(
            "a list of lists could be rows or columns\n  help: give columns as a tuple, (x, y, z), or rows as an array"
        )
    if len(points) > 3:
        raise UsageError(f"there are {len(points)} columns, and no names for them\n  help: give a dictionary")
    return _strict(zip("xyz", points, strict=False), crs)


def _of_array(points: Any, crs: str | None) -> Table:
    array = as_array("the points", points)
    if array.dtype.names and array.ndim == 1:
        return _lenient(((name, array[name]) for name in array.dtype.names), crs)
    if array.ndim != 2 or array.shape[1] not in (2, 3):
        raise UsageError(
            f"the array has the shape {array.shape}, not N×3"
            "\n  help: name its columns, as in {'x': a[:, 0], 'y': a[:, 1], 'z': a[:, 2]}"
        )
    return _strict(zip("xyz", array.T, strict=False), crs)
