"""A device that is opened once, and runs job after job."""

from __future__ import annotations

import gc
import os
import warnings
import weakref
from collections.abc import Generator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _checks as check
from . import _device_array, _ground, _inputs, _maps, _native, _prepared, _results, _segments, _specs, _text, _wording
from ._checks import Path
from ._grid import Grid
from ._inputs import Input, Points
from ._needs import quoted
from ._progress import watching
from ._results import Allocation, BenchReport, Plan, Thinned
from ._segments import Segment
from ._tables import Table
from .errors import UsageError
from .options import (
    CellOptions,
    GroundJobOptions,
    JobOptions,
    KernelOptions,
    Raster,
    SelectionOptions,
    SessionOptions,
    Watcher,
)

#: What `held` calls the buffers that views of segments can keep alive.
LENT_BUFFERS = ("staging buffers", "a segment of values")


class Session:
    """Runs jobs on the CPU or a GPU, and keeps its buffers and compiled kernels from one to the next.

    Leaving its `with` block, or `close`, gives all of that back. Threads may share a session, and take turns.

    Args:
        device: `auto` (the default) takes whichever should finish first. `cuda` or `cuda:N` never falls back to `cpu`.
        memory: The most that a job may allocate on its device, in bytes or like `"2GiB"`. On the CPU, that is RAM.
        threads: Host threads. The default is one for each core.
        segment: Points per segment.
        buffers: Staging buffers on a GPU.
        narrow: Whether the host finds the cells, and sends a GPU those in place of the coordinates.
        decode: Where LAZ is decompressed in a job on a GPU: `auto` (the default), `cpu` or `gpu`.
    """

    def __init__(self, **options: Unpack[SessionOptions]) -> None:
        self._spec = _specs.session(options)
        self._closed = False
        self._open()

    def _open(self) -> None:
        self._native = _native.Session(self._spec)
        self._process = os.getpid()
        self._jobs = _prepared.Recent(_prepared.job)
        self._maps = _prepared.Recent(_prepared.map)
        #: The report of the last loop over packed arrays, and the bytes in its rows.
        self._packed: tuple[str | None, int] = (None, 1)
        self._loops: weakref.WeakSet[Generator[Segment, None, None]] = weakref.WeakSet()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # After Ctrl-C, a job that is slow to stop must not hold up its caller.
        self._close(wait=kind is None or issubclass(kind, Exception))

    def __repr__(self) -> str:
        return f"<gridfold.Session on {self._spec['device']}{', closed' if self._closed else ''}>"

    def grid(
        self,
        points: Points,
        *,
        progress: Watcher = None,
        timeline: Path | None = None,
        checkpoint: Path | None = None,
        checkpoint_every: float | None = None,
        resident: bool | None = None,
        **options: Unpack[JobOptions],
    ) -> Grid:
        """As `gridfold.grid`."""
        job, needs = self._jobs.get({**options, "resident": resident}, _specs.job, "grid")
        saving = _specs.checkpoint(checkpoint, checkpoint_every)
        trace = _specs.optional_path("timeline", timeline)
        with self._turn() as native, watching(progress) as watch:
            return Grid(native.grid(job, _inputs.opened(points, needs), watch, trace, saving))

    def _run(self, points: Points, spec: _specs.Spec) -> Grid:
        """For a job whose options were checked in another process."""
        job, needs = _prepared.job(spec)
        with self._turn() as native:
            return Grid(native.grid(job, _inputs.opened(points, needs), None, None, None))

    def thin(
        self,
        points: Points,
        *,
        keep: str = "nearest",
        output: Path | Sequence[Path] = (),
        scale: float | Sequence[float] | None = None,
        keep_text: bool = False,
        progress: Watcher = None,
        timeline: Path | None = None,
        resident: bool | None = None,
        **options: Unpack[CellOptions],
    ) -> Thinned | Any:
        """As `gridfold.thin`."""
        job, needs = self._jobs.get(dict(options), partial(_specs.job, kind=CellOptions), "thin")
        rule = check.text("keep", keep)
        thinning = _writing(output, scale, timeline) | {"keep": rule}
        thinning["keep_text"] = bool(check.choice("keep_text", keep_text))
        outputs = thinning["outputs"]
        needs_host = bool(outputs) or rule.strip().lower() == "centroid"
        if check.choice("resident", resident) and needs_host:
            raise UsageError("`output` and centroids are made on the host\n  help: leave `resident` out")
        with self._turn() as native, watching(progress) as watch:
            notes: list[str] = []
            needs = replace(needs, text=None if outputs else f"{needs.text} {rule}")
            opened = _text.opened(points, needs, notes) if keep_text and outputs else _inputs.opened(points, needs)
            if not needs_host and _stays_on_gpu(opened, resident):
                return _device_array.result(native.thin_to_device(job, rule, opened, watch, thinning["timeline"]))
            if outputs and isinstance(opened, Table):
                opened = _numeric(opened, notes)
            indexes, centroids, report, more = native.thin(job, thinning, opened, watch)
        for note in notes + more:
            warnings.warn(_wording.for_python(note), stacklevel=2)
        thinned = indexes.view(Thinned)
        thinned.report, thinned.centroids = _wording.report(report), dict(centroids)
        return thinned

    def points(
        self,
        points: Points,
        *,
        output: Path | Sequence[Path],
        scale: float | Sequence[float] | None = None,
        keep_text: bool = False,
        dry_run: bool = False,
        progress: Watcher = None,
        timeline: Path | None = None,
        **options: Unpack[SelectionOptions],
    ) -> dict[str, Any] | Any:
        """As `gridfold.points`."""
        job, needs = self._jobs.get(dict(options), _specs.selection, "points")
        writing = _writing(output, scale, timeline) | {"dry_run": bool(dry_run)}
        writing["keep_text"] = bool(check.choice("keep_text", keep_text))
        notes: list[str] = []
        with self._turn() as native, watching(progress) as watch:
            opened = _text.opened(points, needs, notes) if keep_text else _inputs.opened(points, needs)
            if isinstance(opened, Table):
                opened = _numeric(opened, notes)
            elif not isinstance(opened, _native.Files):
                opened = (_numeric(batch, notes) for batch in opened)
            account, more = native.points(job, writing, opened, watch)
        if dry_run:
            return _results.plan(account)
        for note in notes + more:
            warnings.warn(_wording.for_python(note), stacklevel=2)
        return _wording.report(account)

    def ground(
        self,
        points: Points,
        *,
        output: Path | Sequence[Path] = (),
        scale: float | Sequence[float] | None = None,
        dry_run: bool = False,
        progress: Watcher = None,
        timeline: Path | None = None,
        **options: Unpack[GroundJobOptions],
    ) -> NDArray[np.uint8] | Any:
        """As `gridfold.ground`."""
        spec, work = _ground.split(options)
        job, needs = _prepared.job(spec)
        work |= _writing(output, scale, timeline) | {"dry_run": bool(dry_run)}
        notes: list[str] = []
        with self._turn() as native, watching(progress) as watch:
            # With no output, only the columns that the job or the filter reads are loaded.
            read = _prepared.needs(spec, [], [*spec["filters"], _ground.COLUMNS])
            text = None if work["outputs"] else read.text
            opened = _inputs.opened(points, replace(needs, text=text))
            if isinstance(opened, Table):
                opened = _numeric(opened, notes)
            classes, account, more = native.ground(job, work, opened, watch)
        if dry_run:
            return _results.plan(account)
        if not work["outputs"]:
            return classes.reshape(opened.shape) if isinstance(opened, Table) else classes
        for note in notes + more:
            warnings.warn(_wording.for_python(note), stacklevel=2)
        return _wording.report(account)

    def map(
        self,
        points: Points,
        expression: str | Sequence[str] | None = None,
        *,
        out: NDArray[Any] | None = None,
        dtype: DTypeLike = np.float64,
        ground: Raster | None = None,
        lookup: Raster | Sequence[Raster] | None = None,
        derive: Mapping[str, str] | None = None,
        progress: Watcher = None,
        timeline: Path | None = None,
        resident: bool | None = None,
        **options: Unpack[KernelOptions],
    ) -> NDArray[Any] | Any:
        """As `gridfold.map`."""
        added = {"expression": expression, "ground": ground, "lookup": lookup, "derive": derive}
        mapping, needs = self._maps.get({**options, **added}, _specs.map, "map")
        each = () if expression is None or isinstance(expression, str) else (len(expression),)
        trace = _specs.optional_path("timeline", timeline)
        if check.choice("resident", resident) and out is not None:
            raise UsageError("`out` is on the host, and `resident` asks for the GPU\n  help: give one of them")
        with self._turn() as native, watching(progress) as watch:
            opened = _inputs.opened(points, needs)
            if out is None and _stays_on_gpu(opened, resident):
                made = native.map_to_device(mapping, opened, _device_array.library_type(dtype), watch, trace)
                return _device_array.result(made, (*opened.shape, *each) if isinstance(opened, Table) else None)
            results = np.empty((*_shape(native, opened), *each), check.dtype(dtype)) if out is None else out
            return _maps.write(opened, results, each, partial(native.map, mapping, progress=watch, timeline=trace))

    def plan(self, points: Points, *, keep: str | None = None, **options: Unpack[JobOptions]) -> Plan:
        """As `gridfold.plan`."""
        job, needs = _prepared.job(_specs.job(options))
        rule = None if keep is None else check.text("keep", keep)
        with self._turn() as native:
            opened = _inputs.opened(points, replace(needs, text=f"{needs.text} {rule}"))
            return _results.plan(native.plan(job, rule, opened))

    def bench(
        self,
        points: Points = None,
        *,
        segment: Sequence[int] = (),
        buffers: Sequence[int] = (),
        threads: Sequence[int] = (),
        repeats: int = 5,
        **options: Unpack[JobOptions],
    ) -> BenchReport:
        """Finds the fastest segment size for a job on this device, and what limits it.

        Args:
            points: Arrays or files. The default is made-up points in memory.
            segment: The sizes to try. The default is a range that suits the device.
            buffers: Numbers of staging buffers to try on a GPU.
            threads: Numbers of host threads to try.
            repeats: How often each setting is timed.
            options: The job, as for `gridfold.grid`. The default is `max(z)` at a cell of 1.
        """
        has_cells = any(options.get(name) is not None for name in ("shape", "like", "zones"))
        job, needs = _prepared.job(_specs.job(options if has_cells else {"cell": 1, **options}))
        sweep = {
            "segments": [_specs.segment("segment", each) for each in check.several(segment)],
            "buffers": [_specs.buffers("buffers", each) for each in check.several(buffers)],
            "threads": [_specs.threads("threads", each) for each in check.several(threads)],
            "repeats": check.whole("repeats", repeats, 1, 1000),
        }
        with self._turn() as native:
            opened = Table([]) if points is None else _inputs.opened(points, needs)
            return BenchReport(native.bench(job, opened, points is None, sweep))

    def segments(
        self,
        points: Points,
        *,
        columns: str | Sequence[str] = (),
        segment: int | None = None,
        ground: Raster | None = None,
        lookup: Raster | Sequence[Raster] | None = None,
        derive: Mapping[str, str] | None = None,
        tables: Mapping[str, ArrayLike | Path] | None = None,
        progress: Watcher = False,
        timeline: Path | None = None,
    ) -> Generator[Segment, None, None]:
        """Streams the points to the GPU, and yields each segment in order, for kernels of your own.

        The next segment is copied while this one's kernels run, and no buffer is refilled until they are done. When
        the loop ends, all that it launched has finished.

        Args:
            points: As for `gridfold.grid`. An array of several dimensions is cut along its first.
            columns: Those to send. The default is all that are numeric. Scaled columns arrive as float64.
            segment: The points in every segment but the last. The default is the greatest power of two that fits in
                256 MiB, or fewer if memory is short.
            ground: As for `gridfold.grid`. Name `height` in `columns`, or leave those out.
            lookup: As for `gridfold.grid`. Name its bands in `columns`.
            derive: As for `gridfold.grid`. Name its columns in `columns`.
            tables: As for `gridfold.grid`.
            progress: As for `gridfold.grid`, but the default is no bar.
            timeline: As for `gridfold.grid`. It is written when the loop has run to its end.
        """
        size = self._spec["segment"] if segment is None else _specs.segment("segment", segment)
        spec = {
            "columns": check.names("columns", columns),
            "points": size,
            "timeline": _specs.optional_path("timeline", timeline),
            **_specs.added_columns({"ground": ground, "lookup": lookup, "derive": derive}),
            **_specs.arguments({"tables": tables}),
        }
        needs = _prepared.needs(spec, [quoted(name) for name in spec["columns"]], [])
        opened = _inputs.opened(points, replace(needs, keeps_rows=True, text=needs.text if spec["columns"] else None))

        def loop() -> Generator[Segment, None, None]:
            with self._turn() as native, watching(progress) as watch:
                started, packing = _segments.start(native, spec, opened, watch)
                yield from _segments.loop(started, packing)
                if packing is not None:
                    self._packed = native.last_report(), packing.row_bytes

        self._loops.add(started := loop())
        return started

    @property
    def last_report(self) -> dict[str, Any] | None:
        """The account of the last job of any kind, as in `Grid.report`. It is `None` if that job failed."""
        with self._turn(even_if_closed=True) as native:
            text = native.last_report()
        if text is None:
            return None
        report = _wording.report(text)
        return _segments.report_in_rows(report, self._packed[1]) if text == self._packed[0] else report

    def held(self) -> list[Allocation]:
        """All that the session holds between jobs, its results on the GPU, and what views of segments keep alive."""
        with self._turn(even_if_closed=True) as native:
            return _results.allocations(native.held())

    def release(self) -> None:
        """Gives back all that the session holds, its share of the CUDA context included. The next job starts afresh.

        A result on the GPU stays valid, and keeps its own memory and the context until it is deleted.
        """
        self._release(wait=True, depth=3)

    def close(self) -> None:
        """Ends any loop over segments, gives everything back, and refuses further jobs."""
        self._close(wait=True)

    def _close(self, wait: bool) -> None:
        if self._closed or self._process != os.getpid():
            self._closed = True
            return
        self._closed = True
        try:
            for loop in list(self._loops):
                loop.close()
        finally:
            self._release(wait)

    def _release(self, wait: bool, depth: int = 4) -> None:
        with self._turn(even_if_closed=True) as native:
            self._jobs.clear()
            self._maps.clear()
            native.release(wait)
            if not wait or not _lent_bytes(native):
                return
            # A view that is only in a cycle of garbage is not being kept.
            gc.collect()
            if kept := _lent_bytes(native):
                warnings.warn(
                    f"views of segments are still alive, and keep {kept:,} bytes of GPU memory and the CUDA context; "
                    "delete them, and the arrays made from them, to give those back",
                    RuntimeWarning,
                    stacklevel=depth,
                )

    def _turn(self, even_if_closed: bool = False) -> _native.Session:
        """A `with` block over the result has the session to itself."""
        if self._closed and not even_if_closed:
            raise UsageError("the session is closed\n  help: open a new one")
        if self._process != os.getpid():
            # What a fork inherits belongs to the parent, and threads that are gone may have held its locks.
            _INHERITED.append(self._native)
            self._open()
        return self._native


_INHERITED: list[_native.Session] = []


def _lent_bytes(native: _native.Session) -> int:
    return sum(row.bytes for row in _results.allocations(native.held()) if row.name in LENT_BUFFERS)


def _numeric(table: Table, notes: list[str]) -> Table:
    """The columns that can be written. It adds a note for each of the others, unless `notes` has it."""
    numeric = table.numeric()
    left_out = sorted(set(table.names()) - set(numeric.names()))
    said = [f"the column `{name}` is not numeric, and was not written" for name in left_out]
    notes.extend([note for note in said if note not in notes])
    return numeric


def _writing(
    output: Path | Sequence[Path], scale: float | Sequence[float] | None, timeline: Path | None
) -> dict[str, Any]:
    """The checked arguments that every job which writes points has."""
    return {
        "outputs": [check.path("output", path) for path in check.several(output)],
        "scales": None if scale is None else check.steps(scale),
        "timeline": _specs.optional_path("timeline", timeline),
    }


def _stays_on_gpu(points: Input, resident: bool | None) -> bool:
    return isinstance(points, Table) and points.is_on_gpu() if resident is None else resident


def _shape(native: _native.Session, points: Input) -> tuple[int, ...]:
    if isinstance(points, Table):
        return points.shape
    if not isinstance(points, _native.Files):
        raise UsageError(
            "a generator does not say how many points it has"
            "\n  streams, and lists of tables on a GPU, count as generators\n  help: give `out`, with room for them"
        )
    counts = [count for _, count in points.inputs()]
    if None not in counts:
        return (sum(count or 0 for count in counts),)
    counting = _specs.job({"shape": 1, "axes": [points.columns()[0][0]], "bounds": (0, 1), "stats": "count"})
    return (Grid(native.grid(_native.Job(counting), points, None, None, None)).report["points"]["read"],)
