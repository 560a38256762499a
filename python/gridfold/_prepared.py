"""Jobs and maps that are ready to run. A session remembers its latest, so that a repeated one is not parsed again."""

from __future__ import annotations

import os
import pickle
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Generic, NamedTuple, TypeVar

from . import _checks as check
from . import _native, _rasters, _specs
from ._grid import Grid
from ._needs import Needs, quoted
from ._specs import Spec
from .errors import Error

Native = TypeVar("Native", _native.Job, _native.Map)

REMEMBERED = 16
#: A file that changed less than this many seconds ago could change again and keep its times.
SETTLED = 2.0
#: The files beside a raster that count as part of it.
SIDECARS = (".aux.xml", ".msk")


class Prepared(NamedTuple, Generic[Native]):
    native: Native
    needs: Needs


def job(spec: Spec) -> Prepared[_native.Job]:
    native = _native.Job(spec)
    if spec["sets"] is not None:
        return Prepared(native, replace(needs(spec, ["x"], []), text=None))
    axes = ["x", "y"] if spec["zones"] else [quoted(axis) for axis in native.axes()]
    return Prepared(native, needs(spec, axes, [*spec["stats"], *spec["filters"], *native.kernel_columns()]))


def map(spec: Spec) -> Prepared[_native.Map]:
    native = _native.Map(spec)
    expressions = [] if isinstance(spec["rule"], dict) else check.several(spec["rule"])
    return Prepared(native, needs(spec, [*expressions, *(quoted(name) for name in native.kernel_columns())], []))


def needs(spec: Spec, leading: list[str], others: list[str]) -> Needs:
    """Of work whose points have the shape of the `leading` expressions, and that has these `others`."""
    rasters = [*spec["lookup"], spec["ground"]]
    looked_up = [axis for each in rasters if isinstance(each, _rasters.Raster) for axis in each.axes]
    looked_up += [axis for each in rasters if isinstance(each, Grid) for axis in each.centres]
    text = " ".join([*leading, *others, *looked_up, *(expression for _, expression in spec["derive"])])
    return Needs(spec.get("crs"), leading, spec["derive"], text)


class Recent(Generic[Native]):
    """The latest jobs, or the latest maps, by their options."""

    def __init__(self, prepare: Callable[[Spec], Prepared[Native]]) -> None:
        self._prepare: Callable[[Spec], Prepared[Native]] = prepare
        #: Each is kept with its rasters, so that no other `Grid` can come to have the identity of one of them.
        self._known: dict[bytes, tuple[Prepared[Native], list[Any]]] = {}

    def get(
        self, options: dict[str, Any], to_spec: Callable[[Mapping[str, Any]], Spec], label: str
    ) -> Prepared[Native]:
        """`label` tells apart the kinds of job that allow different options."""
        fixed = options
        if "params" in options or "tables" in options:
            fixed = {name: value for name, value in options.items() if name not in ("params", "tables")}
        rasters = _rasters_of(fixed) if "ground" in fixed or "lookup" in fixed or "like" in fixed else []
        key = _key(label, fixed, rasters)
        known = None if key is None else self._known.get(key)
        prepared = self._prepare(to_spec(fixed)) if known is None else known[0]
        if known is None and key is not None:
            self._remember(key, prepared, rasters)
        if fixed is options:
            return prepared
        return Prepared(prepared.native.with_arguments(_specs.arguments(options)), prepared.needs)

    def clear(self) -> None:
        self._known = {}

    def _remember(self, key: bytes, prepared: Prepared[Native], rasters: list[Any]) -> None:
        # Rasters can be large, so only one job keeps any.
        latest = list(self._known.items())[1 - REMEMBERED :]
        self._known = {other: each for other, each in latest if not (rasters and each[1])} | {key: (prepared, rasters)}


def _rasters_of(options: Mapping[str, Any]) -> list[Any]:
    named = (options.get("like"), options.get("ground"), *_rasters.listed(options.get("lookup")))
    return [each for each in named if each is not None]


def _key(label: str, options: dict[str, Any], rasters: list[Any]) -> bytes | None:
    """Bytes that are equal only for the same job, or `None` if what the options name could change unnoticed."""
    if any(check.is_path(options.get(name)) for name in ("clip", "zones")):
        return None
    source = None
    stamps = []
    try:
        if options.get("kernel") is not None:
            kernel = _specs.kernel(options["kernel"])
            source = kernel["source"] or _native.read_text(kernel["name"])
            if any("include" in line and '"' in line for line in source.splitlines() if "#" in line):
                return None
        if rasters:
            stamps = [_stamp(raster) for raster in rasters]
            options = {**options, **{name: options.get(name) is None for name in ("like", "ground")}, "lookup": None}
        return None if None in stamps else pickle.dumps((label, options, source, stamps))
    except (Error, OSError, pickle.PicklingError, AttributeError, TypeError):
        # Preparing the job says what is wrong with it, if anything is.
        return None


def _stamp(raster: Any) -> object:
    """What tells a raster from any other, and from itself after a change."""
    if isinstance(raster, Grid):
        return id(raster)
    if not check.is_path(raster):
        return None
    path = check.path("lookup", raster)
    if _native.is_url(path):
        # Only its server knows whether it has changed.
        return None
    beside = [path + ending for ending in SIDECARS]
    files = [os.stat(each) for each in (path, *filter(os.path.exists, beside))]
    if any(time.time() - max(file.st_mtime, file.st_ctime) < SETTLED for file in files):
        return None
    return [(path, file.st_dev, file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns) for file in files]
