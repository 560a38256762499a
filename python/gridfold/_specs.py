"""From a user's options to the plain dictionaries that the native module reads, and that can be pickled."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import timedelta
from numbers import Real
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _checks as check
from . import _polygons, _rasters
from ._columns import as_array
from ._gpu_arrays import GpuArray
from ._needs import quoted
from .errors import UsageError
from .options import JobOptions, KernelOptions, SelectionOptions, SessionOptions

Spec: TypeAlias = dict[str, Any]
T = TypeVar("T")
#: The options that say where cells are.
OF_CELLS = ("cell", "shape", "like", "bounds", "origin", "axes", "wrap")


def given(options: Mapping[str, Any], kind: type) -> dict[str, Any]:
    """The options that are not `None`. All must be keys of the typed dictionary `kind`."""
    check.expect_only(options, kind.__annotations__)
    return {name: value for name, value in options.items() if value is not None}


def split(options: Mapping[str, Any], kind: type) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options of the job, and those of the session."""
    job = given(options, kind)
    return job, {name: job.pop(name) for name in SessionOptions.__annotations__ if name in job}


def job(options: Mapping[str, Any], kind: type = JobOptions) -> Spec:
    """`resident` is an option of every kind of job."""
    resident = options.get("resident")
    options = given({name: value for name, value in options.items() if name != "resident"}, kind)
    if "zones" in options:
        if others := [name for name in OF_CELLS if name in options]:
            raise UsageError(f"`zones` and `{others[0]}` contradict each other\n  help: zones take the place of cells")
    elif "like" in options:
        if others := [name for name in ("cell", "shape", "bounds", "origin") if name in options]:
            raise UsageError(f"`like` and `{others[0]}` contradict each other\n  help: the raster settles the cells")
    elif ("cell" in options) == ("shape" in options):
        problem = "`cell` and `shape` contradict each other" if "cell" in options else "the cells have no size"
        raise UsageError(f"{problem}\n  help: give either `cell` or `shape`")
    return {
        "cell": _each(options, "cell", check.number) or [],
        "shape": _each(options, "shape", lambda name, cells: check.whole(name, cells, 1, 2**53)),
        "bounds": _each(options, "bounds", check.number),
        "origin": _each(options, "origin", check.number),
        "like": _one(options, "like", _rasters.for_cells),
        "axes": _one(options, "axes", check.names),
        "wrap": _one(options, "wrap", check.names),
        "stats": _statistics(options.get("stats", ())),
        "filters": _each(options, "where", check.text) or [],
        "sets": None,
        "clip": _one(options, "clip", _polygons.one),
        "zones": _one(options, "zones", _polygons.one),
        "radius": _one(options, "radius", check.number),
        "fill": check.whole("fill", options.get("fill", 0), 0, 2**31),
        "kernel": _one(options, "kernel", lambda _, chosen: kernel(chosen)),
        "first_index": check.whole("first_index", options.get("first_index", 0), 0, 2**53 - 1),
        "crs": _one(options, "crs", lambda _, crs: check.crs(crs)),
        "resident": check.choice("resident", resident),
        "tile": None,
        "is_part": False,
        **added_columns(options),
        **arguments(options),
    }


def selection(options: Mapping[str, Any]) -> Spec:
    """A job that writes points. It has the options of any other, less the cells."""
    options = given(options, SelectionOptions)
    sets = [
        (name, _expression(f"set[{name!r}]", value)) for name, value in check.mapping("set", options.pop("set", {}))
    ]
    return {**job({**options, "cell": ()}), "sets": sets}


def _expression(name: str, value: object) -> str:
    """A number is an expression too."""
    if isinstance(value, str):
        return value
    if not isinstance(value, Real):
        raise check.wrong(name, "an expression or a number", value)
    return repr(float(value)).replace("inf", "1 / 0")


def map(options: Mapping[str, Any]) -> Spec:
    """The options are those of a kernel, those that add columns, and `expression`."""
    own = {name: value for name, value in options.items() if name not in ("expression", "ground", "lookup", "derive")}
    chosen, expression = given(own, KernelOptions).get("kernel"), options.get("expression")
    if (expression is None) == (chosen is None):
        raise UsageError("a map takes either an expression or a `kernel`")
    rule: Spec | str | list[str]
    if chosen is not None:
        rule = kernel(chosen)
    elif isinstance(expression, list | tuple) and expression:
        rule = [check.text("expression", each) for each in expression]
    elif isinstance(expression, str):
        rule = expression
    else:
        raise check.wrong("expression", "a string, or a list of them", expression)
    return {"rule": rule, **added_columns(options), **arguments(options)}


def added_columns(options: Mapping[str, Any]) -> Spec:
    ground, lookup, derive = options.get("ground"), options.get("lookup"), options.get("derive")
    derived = [] if derive is None else check.mapping("derive", derive)
    return {
        "ground": None if ground is None else _rasters.one("ground", ground),
        "lookup": [] if lookup is None else [_rasters.one("lookup", each) for each in _rasters.listed(lookup)],
        "derive": [(name, check.text(f"derive[{name!r}]", expression)) for name, expression in derived],
    }


def arguments(options: Mapping[str, Any]) -> Spec:
    """The numbers that may change from one run of a job to the next."""
    params, tables = options.get("params"), options.get("tables")
    if params and options.get("kernel") is None:
        raise UsageError("`params` belong to a kernel, and there is none\n  help: give `kernel`")
    named = [] if tables is None else check.mapping("tables", tables)
    return {"params": parameters(params), "tables": [(name, _table(name, values)) for name, values in named]}


def parameters(params: object) -> list[tuple[str, float]]:
    named = [] if params is None else check.mapping("params", params)
    return [(name, check.number(name, value)) for name, value in named]


def optional_path(name: str, path: Any) -> str | None:
    return None if path is None else check.path(name, path)


def kernel(chosen: Any) -> Spec:
    if isinstance(chosen, str) and ("\n" in chosen or "__device__" in chosen):
        return {"name": "kernel.cu", "source": chosen}
    return {"name": check.path("kernel", chosen), "source": None}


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


def _one(options: Mapping[str, Any], name: str, checked: Callable[[str, Any], T]) -> T | None:
    return checked(name, options[name]) if name in options else None


def _each(options: Mapping[str, Any], name: str, checked: Callable[[str, Any], T]) -> list[T] | None:
    return [checked(name, value) for value in check.several(options[name])] if name in options else None


def _statistics(stats: object) -> list[str]:
    if isinstance(stats, Mapping):
        return [f"{quoted(name)}={check.text('stats', stat)}" for name, stat in check.mapping("stats", stats)]
    return [check.text("stats", stat) for stat in check.several(stats)]


def _table(name: str, values: Any) -> str | NDArray[np.float64]:
    """A contiguous array of float64 is not copied."""
    if check.is_path(values):
        return check.path(name, values)
    array = as_array(f"the table `{name}`", values)
    if isinstance(array, GpuArray):
        raise UsageError(f"the table `{name}` is on a GPU\n  help: copy it to the host")
    if array.ndim == 0 or array.dtype.kind not in "buif":
        raise check.wrong(name, "a path, or an array of real numbers", values)
    if isinstance(array, np.ma.MaskedArray):
        array = np.ma.filled(array.astype(np.float64), np.nan)
    return np.require(array, np.float64, ["C", "A", "E"])
