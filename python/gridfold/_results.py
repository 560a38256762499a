"""What jobs return, other than grids."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _checks as check
from . import _native, _wording
from ._checks import Path


class Thinned(np.ndarray[tuple[int], np.dtype[np.int64]]):
    """The indexes of the kept points, ascending. What is computed from it is a plain array."""

    #: What became of the points, and what the run took.
    report: dict[str, Any]
    #: With `keep="centroid"`, the mean `x`, `y` and `z` in the cell of each index. Otherwise it is empty.
    centroids: dict[str, NDArray[np.float64]]

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(self)[key]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        return np.asarray(array)[()]


@dataclass(frozen=True)
class Allocation:
    """One buffer, or several of a kind."""

    name: str
    place: Literal["device", "pinned", "host"]
    bytes: int


def allocations(text: str) -> list[Allocation]:
    return [Allocation(**row) for row in json.loads(text)]


@dataclass(frozen=True)
class Plan:
    """What a job would do and take. It prints as the table of `--dry-run`."""

    device: str
    #: `axes`, `corner`, `cell` and `shape`, each with `x` first.
    grid: dict[str, list[Any]]
    passes: int
    storage: str
    segment_points: int
    threads: int
    buffers: list[Allocation]
    #: `device_bytes`, `pinned_bytes` and `host_bytes`.
    memory: dict[str, int]
    #: On a GPU, what the CUDA context and other programs hold. No limit counts it.
    context_bytes: int | None
    notes: list[str]
    _text: str = field(repr=False)

    def __repr__(self) -> str:
        return self._text.rstrip()


def plan(text: str) -> Plan:
    fields = _wording.report(text)
    fields["_text"] = _wording.for_python(fields["_text"])
    return Plan(**{**fields, "buffers": [Allocation(**row) for row in fields["buffers"]]})


class BenchReport(Mapping[str, Any]):
    """What a benchmark found, under the keys of `gridfold bench -o FILE.json`. It prints as a table."""

    def __init__(self, native: _native.BenchReport) -> None:
        self._native = native
        self._fields: dict[str, Any] = json.loads(native.json())

    def __getitem__(self, key: str) -> Any:
        return self._fields[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return _wording.for_python(self._native.text().rstrip())

    def save(self, path: Path) -> None:
        """Writes the figures (.json, .csv) or a plot (.svg, .png)."""
        self._native.save(check.path("path", path))

    def save_as_default(self) -> str:
        """Makes the recommended setting this user's default for the device. Returns the file that holds it."""
        return str(self._native.save_as_default())


@dataclass(frozen=True)
class DeviceInfo:
    """A device, or a kind of device that this machine lacks."""

    name: str
    description: str
    #: Why no job can run on it, if none can.
    problem: str | None
