"""Where a map's results go. The native module writes only to a plain array that none of its inputs overlaps."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _checks as check
from ._inputs import Input
from ._tables import Table


def write(points: Input, out: NDArray[Any], run: Callable[[NDArray[Any], str | None], None]) -> None:
    """`run` is given the array to write to, and the name of the column that it also is, if it is one."""
    if not (isinstance(out, np.ndarray) and out.ndim == 1 and out.dtype.kind in "buif" and out.flags.writeable):
        raise check.wrong("out", "a writable array of numbers in one dimension", out)
    columns = points.numeric().columns if isinstance(points, Table) else []
    chunks = [chunk for _, values in columns if isinstance(values, list) for chunk in values]
    written = np.dtype(np.float64 if out.dtype.char in "?eg" else out.dtype).newbyteorder("=")
    plain = out.flags.c_contiguous and out.flags.aligned and out.dtype == written
    if plain and not any(np.may_share_memory(out, chunk) for chunk in chunks):
        run(out, None)
    elif plain and len(chunks) == 1 and chunks[0].__array_interface__ == out.__array_interface__:
        run(out, columns[0][0])
    else:
        results = np.empty(len(out), written)
        run(results, None)
        out[:] = results
