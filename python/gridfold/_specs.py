"""From a user's options to the plain dictionaries that the native module reads, and that can be pickled."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any, TypeAlias, TypeVar

import numpy as np

from . import _checks as check
from .errors import UsageError
from .options import JobOptions, SessionOptions

Spec: TypeAlias = dict[str, Any]
T = TypeVar("T")


def given(options: Mapping[str, Any], kind: type) -> dict[str, Any]:
    """The options that are not `None`. All must be keys of the typed dictionary `kind`."""
    check.expect_only(options, kind.__annotations__)
    return {name: value for name, value in options.items() if value is not None}


def split(options: Mapping[str, Any], kind: type) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options of the job, and those of the session."""
    job = given(options, kind)
    return job, {name: job.pop(name) for name in SessionOptions.__annotations__ if name in job}


def job(options: Mapping[str, Any], kind: type = JobOptions) -> Spec:
    options = given(options, kind)
    if ("cell" in options) == ("shape" in options):
        problem = "`cell` and `shape` contradict each other" if "cell" in options else "the cells have no size"
        raise UsageError(f"{problem}\n  help: give either `cell` or `shape`")
    return {
        "cell": _each(options, "cell", check.number) or [],
        "shape": _each(options, "shape", lambda name, cells: check.whole(name, cells, 1, 2**53)),
        "bounds": _each(options, "bounds", check.number),
        "origin": _each(options, "origin", check.number),
        "axes": _one(options, "axes", check.names),
        "stats": _statistics(options.get("stats", ())),
        "filters": _each(options, "where", check.text) or [],
        "radius": _one(options, "radius", check.number),
        "fill": check.whole("fill", options.get("fill", 0), 0, 2**31),
        "ground": _one(options, "ground", check.path),
        "kernel": kernel(options),
        "first_index": check.whole("first_index", options.get("first_index", 0), 0, 2**53 - 1),
        "crs": _one(options, "crs", lambda _, crs: check.crs(crs)),
        "tile": None,
    }


def optional_path(name: str, path: Any) -> str | None:
    return None if path is None else check.path(name, path)


def kernel(options: Mapping[str, Any]) -> Spec | None:
    if "kernel" not in options:
        if options.get("params") or options.get("tables"):
            raise UsageError("`params` and `tables` belong to a kernel, and there is none\n  help: give `kernel`")
        return None
    chosen = options["kernel"]
    is_source = isinstance(chosen, str) and ("\n" in chosen or "__device__" in chosen)
    params, tables = (check.mapping(name, options.get(name, {})) for name in ("params", "tables"))
    return {
        "name": "kernel.cu" if is_source else check.path("kernel", chosen),
        "source": chosen if is_source else None,
        "params": [(name, check.number(name, value)) for name, value in params],
        "tables": [(name, _table(name, values)) for name, values in tables],
    }


def session(options: Mapping[str, Any]) -> Spec:
    options = given(options, SessionOptions)
    memory = options.get("memory")
    return {
        "device": check.text("device", options.get("device", "auto")),
        "memory": memory if isinstance(memory, str | None) else str(check.whole("memory", memory, 0, 2**63)),
        "threads": _one(options, "threads", threads),
        "segment": _one(options, "segment", segment),
        "buffers": _one(options, "buffers", buffers),
        "narrow": _one(options, "narrow", lambda _, narrow: bool(narrow)),
        "decode": check.text("decode", options.get("decode", "auto")),
    }


def checkpoint(path: object, every: object) -> tuple[str, timedelta | None] | None:
    if path is None and every is not None:
        raise UsageError("`checkpoint_every` is given, and there is no file to save to\n  help: give `checkpoint`")
    if every is not None and not 0 <= check.number("checkpoint_every", every) < 1e9:
        raise check.wrong("checkpoint_every", "a number of seconds", every)
    interval = None if every is None else timedelta(seconds=check.number("checkpoint_every", every))
    return None if path is None else (check.path("checkpoint", path), interval)


def threads(name: str, value: object) -> int:
    return check.whole(name, value, 1, 1024)


def segment(name: str, value: object) -> int:
    return check.whole(name, value, 1, 2**31)


def buffers(name: str, value: object) -> int:
    return check.whole(name, value, 1, 64)


def quoted(name: str) -> str:
    """A name as an expression can hold it, whatever its characters."""
    return '"' + name.replace('"', '""') + '"'


def _one(options: Mapping[str, Any], name: str, checked: Callable[[str, Any], T]) -> T | None:
    return checked(name, options[name]) if name in options else None


def _each(options: Mapping[str, Any], name: str, checked: Callable[[str, Any], T]) -> list[T] | None:
    return [checked(name, value) for value in check.several(options[name])] if name in options else None


def _statistics(stats: object) -> list[str]:
    if isinstance(stats, Mapping):
        return [f"{quoted(name)}={check.text('stats', stat)}" for name, stat in check.mapping("stats", stats)]
    return [check.text("stats", stat) for stat in check.several(stats)]


def _table(name: str, values: Any) -> str | list[float]:
    if check.is_path(values):
        return check.path(name, values)
    array = np.asarray(values)
    if array.ndim != 1 or array.dtype.kind not in "buif":
        raise check.wrong(name, "a path, or numbers in one dimension", values)
    return [float(value) for value in array.tolist()]
