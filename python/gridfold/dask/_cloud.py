"""Files and Dask's collections as a list of consecutive parts."""

from __future__ import annotations

import math
import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from numpy.typing import NDArray

from .. import _checks as check
from .. import _datasets, _inputs
from .._columns import Unreadable, is_a
from .._files import Files
from .._needs import Needs
from .._tables import Table, table
from ..errors import UsageError


class Unopened:
    """A file, unopened, so that it can travel to a worker."""

    def __init__(self, path: str, options: dict[str, Any]) -> None:
        self.path = path
        self.options = options


def points_of(parts: list[Any]) -> _inputs.Points:
    """On a worker: consecutive parts as the points of one job."""
    if not isinstance(parts[0], Unopened):
        return parts
    return Files([part.path for part in parts], **parts[0].options)


def only(part: Any, columns: list[str], needs: Needs) -> dict[str, NDArray[Any]]:
    """On a worker: these columns of a table."""
    arrays = {}
    for name, values in _table(part, needs).columns:
        if name in columns:
            if isinstance(values, Unreadable):
                raise UsageError(values.why)
            if not isinstance(values, list):
                raise UsageError(
                    f"the column `{name}` is on a GPU, and cannot be cut into tiles\n  help: give `tile=False`"
                )
            arrays[name] = values[0].reshape(-1) if len(values) == 1 else np.concatenate(values, axis=None)
    return arrays


@dataclass
class Cloud:
    """Points that are in files or on the workers, and not in this process."""

    #: Files, or a frame, an array, or a dictionary of arrays of Dask's.
    whole: Any
    #: Points with the same columns, which cost nothing to have.
    sample: Any

    @property
    def files(self) -> Files | None:
        return self.whole if isinstance(self.whole, Files) else None

    def parts(self, columns: list[str], needs: Needs) -> list[Any]:
        """The cloud's parts. Each is `Unopened`, or a delayed table with just these columns."""
        if files := self.files:
            addresses = files._native.addresses()
            counts = [count for _, count in files._native.inputs()]
            paths = [path for path, count in zip(addresses, counts, strict=True) if count != 0] or addresses[:1]
            return [Unopened(_from_anywhere(path), files._options) for path in paths]
        if isinstance(self.whole, da.Array):
            whole = self.whole.rechunk({1: -1}) if self.whole.ndim == 2 else self.whole
            return [
                dask.delayed(partial(only, columns=columns, needs=needs))(block) for block in whole.to_delayed().ravel()
            ]
        if isinstance(self.whole, dict):
            arrays = {name: self.whole[name] for name in _holding(columns, self.whole)}
            blocks = [array.to_delayed(optimize_graph=False).ravel() for array in _aligned(arrays)]
            return [dask.delayed(dict)(list(zip(arrays, each, strict=True))) for each in zip(*blocks, strict=True)]
        wanted = _holding(columns, [str(name) for name in self.whole.columns])
        return list(self.whole[[name for name in self.whole.columns if str(name) in wanted]].to_delayed())

    def empty(self) -> dict[str, Any]:
        """A table of no points, with these columns."""
        if files := self.files:
            return {name: np.empty(0, dtype) for name, dtype in files.columns.items()}
        return {name: values[0].reshape(-1) for name, values in self.sample.numeric().columns}


def cloud(points: Any, needs: Needs) -> Cloud:
    crs = needs.crs
    if is_a(points, "xarray", "Dataset") and dask.is_dask_collection(points):
        broadcast, _ = _datasets.arrays(points, needs, lambda variable: variable.chunk())
        points = {
            name: each
            for name, each in broadcast.items()
            if not isinstance(each, Unreadable) and each.dtype.kind in "buifc"
        }
    if isinstance(points, tuple | list) and 0 < len(points) <= 3 and all(map(dask.is_dask_collection, points)):
        points = dict(zip("xyz", points, strict=False))
    if isinstance(points, Mapping) and any(map(dask.is_dask_collection, points.values())):
        arrays = {str(name): _array(values) for name, values in _datasets.in_one_order(list(points.items()))}
        return Cloud(arrays, _table({name: _none_of(array) for name, array in arrays.items()}, needs))
    if isinstance(points, da.Array):
        return Cloud(points, _table(_none_of(points), needs))
    if dask.is_dask_collection(points) and hasattr(points, "columns"):
        return Cloud(points, _table(points._meta, needs))
    if isinstance(points, Files):
        if points._options["skip_bad"]:
            raise UsageError(
                "`skip_bad` cannot be spread over workers"
                "\n  help: `gridfold info --scan --skip-bad` names the bad files; leave those out"
            )
        files = points if crs is None else Files(points._inputs, **{**points._options, "crs": crs})
    elif check.is_path(points) or (
        isinstance(points, Iterable)
        and table(points, needs) is None
        and all(map(check.is_path, points := list(points)))
    ):
        files = Files(points, crs=crs)
    else:
        raise UsageError(
            "the points are neither files, nor Dask's arrays or frame"
            "\n  help: gridfold.grid takes points that are in this process"
        )
    return Cloud(files, files)


def _from_anywhere(path: str) -> str:
    """An absolute path, which a worker can open from any folder. A URL or `synthetic:1M` is left as it is."""
    return os.path.abspath(path) if os.path.exists(path) else path


def _holding(columns: list[str], names: Collection[str]) -> list[str]:
    """The names of the arrays that hold these columns. A vector `f` holds `f_0`, `f_1` and so on."""
    return list(dict.fromkeys(column if column in names else column.rpartition("_")[0] for column in columns))


def _table(points: Any, needs: Needs) -> Table:
    made = table(points, needs)
    assert made is not None
    return made


def _none_of(array: Any) -> Any:
    return np.empty((0, *array.shape[1:]) if array.ndim else (), array.dtype)


def _array(values: Any) -> Any:
    if not hasattr(values, "to_dask_array"):
        return da.asarray(values)
    may_have_nulls = not isinstance(values.dtype, np.dtype) and values.dtype.kind in "buif"
    return (values.astype("Float64").astype(np.float64) if may_have_nulls else values).to_dask_array()


def _aligned(arrays: dict[str, Any]) -> list[Any]:
    """The arrays in chunks of whole rows, to match the first. Where sizes are not known, each part checks its own."""
    arrays = {name: array.rechunk(dict.fromkeys(range(1, array.ndim), -1)) for name, array in arrays.items()}
    (first_name, first), *_ = arrays.items()
    unknown = any(math.isnan(array.shape[0]) for array in arrays.values())
    for name, array in arrays.items():
        if unknown and array.numblocks[0] != first.numblocks[0]:
            raise UsageError(f"`{name}` is not in the chunks of `{first_name}`\n  help: call `.compute_chunk_sizes()`")
        if not unknown and len(array) != len(first):
            raise UsageError(
                f"the columns differ in length\n  `{name}` has {len(array):,} values, "
                f"but `{first_name}` has {len(first):,}"
            )
    return [array if unknown else array.rechunk({0: first.chunks[0]}) for array in arrays.values()]
