"""Where a map's results go. The native module writes only to a plain array that none of its inputs overlaps."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _checks as check
from ._inputs import Input
from ._tables import Table
from .errors import UsageError


def write(
    points: Input, out: NDArray[Any], each: tuple[int, ...], run: Callable[[Input, NDArray[Any], str | None], int]
) -> NDArray[Any]:
    """Returns `out`, or the part of it that has results, if bad files were skipped.

    `each` is the shape of one point's results. `run` is given the points, the array to write to, and the name of the
    column that it also is, if it is one. It returns the number of points.
    """
    _expect_room(points, out, each)
    chunks = _chunks(points) if isinstance(points, Table) else []
    written = np.dtype(np.float64 if out.dtype.char in "?eg" else out.dtype).newbyteorder("=")
    plain = out.flags.c_contiguous and out.flags.aligned and out.dtype == written
    if plain and isinstance(points, Iterator):
        count = run(map(partial(_apart_from, out), points), out, None)
    elif plain and not any(np.may_share_memory(out, chunk) for _, chunk in chunks):
        count = run(points, out, None)
    elif plain and _is_the_only_column(out, points):
        count = run(points, out, chunks[0][0])
    else:
        results = np.empty(out.shape, written)
        count = run(points, results, None)
        out[:count] = np.nan_to_num(results[:count], copy=False) if out.dtype == bool else results[:count]
    return out if count * math.prod(each) == out.size else out[:count]


def _expect_room(points: Input, out: object, each: tuple[int, ...]) -> None:
    """The library checks the number of points."""
    arranged = isinstance(points, Table) and len(points.shape) > 1
    if isinstance(out, np.ndarray) and out.dtype.kind in "buif" and out.flags.writeable:
        if out.ndim > 0 and out.shape[1:] == each:
            return
        if isinstance(points, Table) and out.shape == (*points.shape, *each):
            return
    if isinstance(points, Table) and (arranged or each):
        raise check.wrong("out", f"a writable array of numbers with the shape {(*points.shape, *each)}", out)
    raise check.wrong("out", f"a writable array of numbers {f'N × {each[0]}' if each else 'in one dimension'}", out)


def _chunks(points: Table) -> list[tuple[str, NDArray[Any]]]:
    return [(name, chunk) for name, values in points.columns if isinstance(values, list) for chunk in values]


def _is_the_only_column(out: NDArray[Any], points: Input) -> bool:
    if not isinstance(points, Table) or points.is_on_gpu():
        return False
    chunks = _chunks(points)
    return len(chunks) == 1 and chunks[0][1].__array_interface__ == out.__array_interface__


def _apart_from(out: NDArray[Any], batch: Table) -> Table:
    """Earlier results may already have replaced the values of a batch that overlaps them."""
    for name, chunk in _chunks(batch):
        if np.may_share_memory(out, chunk):
            raise UsageError(
                f"the column `{name}` of a batch shares memory with `out`"
                "\n  help: give the arrays whole or as a list, or write to another array"
            )
    return batch
