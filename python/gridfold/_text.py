"""A table that has text, as a Parquet file in memory. The library carries text only from files."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _inputs, _native, _tables
from ._columns import Unreadable, column
from ._files import reading
from ._inputs import Input, Points
from ._needs import Needs
from ._views import optional
from .errors import UsageError


def opened(points: Points, needs: Needs, notes: list[str]) -> Input:
    """As `_inputs.opened`, with the text of a table kept. It adds a note for each column that is left out."""
    given = list(points.items()) if isinstance(points, Mapping) else _tables.named_columns(points) or []
    others = {str(name): values for name, values in given if isinstance(column(str(name), values), Unreadable)}
    if not others:
        return _inputs.opened(points, needs)
    arrow = optional("pyarrow", "arrow")
    table = _tables.lenient(given, needs)
    if table.is_on_gpu():
        raise UsageError("text cannot be kept beside columns on a GPU\n  help: copy those columns to the host")
    names, arrays = [], []
    for name, values in table.columns:
        if isinstance(values, list):
            array = arrow.chunked_array([np.asarray(chunk, chunk.dtype.newbyteorder("=")) for chunk in values])
        elif name not in others or (array := _strings(arrow, others[name])) is None:
            notes.append(f"the column `{name}` is neither numbers nor text, and was not written")
            continue
        if len(array) != len(table):
            raise UsageError(f"the columns differ in length\n  `{name}` has {len(array):,} values, not {len(table):,}")
        names.append(name)
        arrays.append(array)
    file = arrow.BufferOutputStream()
    importlib.import_module("pyarrow.parquet").write_table(arrow.table(arrays, names), file, row_group_size=1 << 16)
    return _native.open_memory([("the table", [np.frombuffer(file.getvalue(), np.uint8)])], reading(crs=needs.crs))


def _strings(arrow: Any, values: Any) -> Any:
    """The values as Arrow's strings, or `None` if they are not text."""
    try:
        is_arrow = isinstance(values, arrow.Array | arrow.ChunkedArray)
        array = values if is_arrow else arrow.array(values, from_pandas=True)
    except (arrow.ArrowException, TypeError):
        return None
    kind = array.type.value_type if arrow.types.is_dictionary(array.type) else array.type
    if str(kind) not in ("string", "large_string", "string_view", "null"):
        return None
    if arrow.types.is_dictionary(array.type):
        array = array.cast(arrow.dictionary(array.type.index_type, arrow.large_string()))
    return array.cast(arrow.large_string())
