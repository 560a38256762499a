"""Files of points."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np

from . import _checks as check
from . import _native
from ._checks import Path


@functools.cache
def numpy_type(name: str) -> np.dtype[Any]:
    """Of a type as the library names it: `u8`, `f64`."""
    return np.dtype(f"{name[0]}{int(name[1:]) // 8}")


def reading(**options: Any) -> dict[str, Any]:
    """The options of reading, as the native module takes them."""
    unset = dict.fromkeys(("crs", "decimal_comma", "raw"))
    return {**unset, "columns": [], "skip_bad": False, "read_all": False, **options}


class Files:
    """Files that are read as one cloud, in the order given. Opening reads only their headers.

    Any job takes plain paths too. This is for the options of reading, and for looking before a job.

    Args:
        inputs: A file, a folder, a glob, a URL, a `.vpc` file, `@list.txt` or `synthetic:N`, or several of those.
        crs: Take the inputs to be in this system, whatever they state.
        columns: Names for the columns in order (`["id", "y", "x", "z"]`), or for some (`["x=Rechtswert", "z=4"]`).
        decimal: The decimal mark in text, where the file does not settle it.
        raw: The layout of binary records with no header: `kitti`, or fields such as `x:f64,y:f64,z:f32`.
        skip_bad: Leave out lines and whole files that cannot be read. The report names them.
        read_all: Read even the files, COPC nodes and row groups that say they lie outside a job's bounds.
    """

    def __init__(
        self,
        inputs: Path | Iterable[Path],
        *,
        crs: Any = None,
        columns: str | Sequence[str] = (),
        decimal: Literal["point", "comma"] | None = None,
        raw: str | None = None,
        skip_bad: bool = False,
        read_all: bool = False,
    ) -> None:
        if decimal not in ("point", "comma", None):
            raise check.wrong("decimal", "'point' or 'comma'", decimal)
        self._inputs = [check.path("inputs", each) for each in check.several(inputs)]
        self._options: dict[str, Any] = {
            "crs": None if crs is None else check.crs(crs),
            "columns": check.names("columns", columns),
            "decimal": decimal,
            "raw": None if raw is None else check.text("raw", raw),
            "skip_bad": bool(skip_bad),
            "read_all": bool(read_all),
        }
        decimal_comma = None if decimal is None else decimal == "comma"
        self._native = _native.open_files(self._inputs, reading(**self._options, decimal_comma=decimal_comma))

    @property
    def paths(self) -> list[str]:
        """Each file, in order. A URL is given without its query and credentials."""
        return [path for path, _ in self._native.inputs()]

    @property
    def columns(self) -> dict[str, np.dtype[Any]]:
        """The type of each column's values. A scaled column's are float64."""
        return {name: numpy_type(kind) for name, kind in self._native.columns()}

    @property
    def points(self) -> int | None:
        """How many points there are, if every header says."""
        counts = [count for _, count in self._native.inputs()]
        return None if None in counts else sum(count or 0 for count in counts)

    @property
    def crs(self) -> str | None:
        """The coordinate reference system, as WKT or `EPSG:N`."""
        return self._native.crs()

    def range(self, column: str) -> tuple[float, float] | None:
        """The least and greatest value of a column, if every header states them. Headers can be wrong."""
        return self._native.range(column)

    def count_classes(self) -> dict[str, dict[int | None, int]]:
        """Reads the points, and counts those of each class and return number: `{"classes": {2: 7}, "returns": {1: 7}}`.

        The key `None` stands for all values that LAS could not hold. A column that the files lack has no counts.
        """
        return dict(zip(("classes", "returns"), self._native.count_classes(), strict=True))

    def __repr__(self) -> str:
        return f"<gridfold.Files: {len(self.paths):,} with {', '.join(self.columns)}>"
