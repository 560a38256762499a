"""A device that is opened once, and runs job after job."""

from __future__ import annotations

import gc
import json
import os
import threading
import warnings
import weakref
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _checks as check
from . import _inputs, _maps, _native, _results, _segments, _specs
from ._checks import Path
from ._grid import Grid
from ._inputs import Input, Points
from ._progress import watching
from ._results import Allocation, BenchReport, Plan, Thinned
from ._segments import Segment
from ._tables import Table
from .errors import UsageError
from .options import CellOptions, JobOptions, KernelOptions, SessionOptions, Watcher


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
        self._lock = threading.Lock()
        self._user: int | None = None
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
        **options: Unpack[JobOptions],
    ) -> Grid:
        """As `gridfold.grid`."""
        spec = _specs.job(options)
        saving = _specs.checkpoint(checkpoint, checkpoint_every)
        job = _native.Job(spec)
        trace = _specs.optional_path("timeline", timeline)
        with self._turn() as native, watching(progress) as watch:
            return Grid(native.grid(job, _inputs.opened(points, spec["crs"]), watch, trace, saving))

    def _run(self, points: Points, spec: _specs.Spec) -> Grid:
        """For a job whose options were checked in another process."""
        with self._turn() as native:
            return Grid(native.grid(_native.Job(spec), _inputs.opened(points, spec["crs"]), None, None, None))

    def thin(
        self,
        points: Points,
        *,
        keep: str = "nearest",
        output: Path | Sequence[Path] = (),
        scale: float | Sequence[float] | None = None,
        progress: Watcher = None,
        timeline: Path | None = None,
        **options: Unpack[CellOptions],
    ) -> Thinned:
        """As `gridfold.thin`."""
        spec = _specs.job(options, CellOptions)
        job = _native.Job(spec)
        thinning = {
            "keep": check.text("keep", keep),
            "outputs": [check.path("output", path) for path in check.several(output)],
            "scales": None if scale is None else check.steps(scale),
            "timeline": _specs.optional_path("timeline", timeline),
        }
        with self._turn() as native, watching(progress) as watch:
            opened = _inputs.opened(points, spec["crs"])
            notes = []
            if thinning["outputs"] and isinstance(opened, Table):
                left_out = set(opened.names()) - set(opened.numeric().names())
                notes = [f"the column `{name}` is not numeric, and was not written" for name in sorted(left_out)]
                opened = opened.numeric()
            indexes, centroids, report, more = native.thin(job, thinning, opened, watch)
        for note in notes + more:
            warnings.warn(note, stacklevel=2)
        thinned = indexes.view(Thinned)
        thinned.report, thinned.centroids = json.loads(report), dict(centroids)
        return thinned

    def map(
        self,
        points: Points,
        expression: str | None = None,
        *,
        out: NDArray[Any] | None = None,
        dtype: DTypeLike = np.float64,
        ground: Path | None = None,
        progress: Watcher = None,
        timeline: Path | None = None,
        **options: Unpack[KernelOptions],
    ) -> NDArray[Any]:
        """As `gridfold.map`."""
        kernel = _specs.kernel(_specs.given(options, KernelOptions))
        if (expression is None) == (kernel is None):
            raise UsageError("a map takes either an expression or a `kernel`")
        spec = {
            "rule": kernel or check.text("expression", expression),
            "ground": _specs.optional_path("ground", ground),
            "timeline": _specs.optional_path("timeline", timeline),
        }
        with self._turn() as native, watching(progress) as watch:
            opened = _inputs.opened(points)
            results = np.empty(_count(native, opened), check.dtype(dtype)) if out is None else out
            return _maps.write(opened, results, partial(native.map, spec, progress=watch))

    def plan(self, points: Points, *, keep: str | None = None, **options: Unpack[JobOptions]) -> Plan:
        """As `gridfold.plan`."""
        spec, rule = _specs.job(options), None if keep is None else check.text("keep", keep)
        with self._turn() as native:
            return _results.plan(native.plan(_native.Job(spec), rule, _inputs.opened(points, spec["crs"])))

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
        job = _native.Job(_specs.job(options if options.get("shape") is not None else {"cell": 1, **options}))
        sweep = {
            "segments": [_specs.segment("segment", each) for each in check.several(segment)],
            "buffers": [_specs.buffers("buffers", each) for each in check.several(buffers)],
            "threads": [_specs.threads("threads", each) for each in check.several(threads)],
            "repeats": check.whole("repeats", repeats, 1, 1000),
        }
        with self._turn() as native:
            opened = Table([]) if points is None else _inputs.opened(points)
            return BenchReport(native.bench(job, opened, points is None, sweep))

    def segments(
        self,
        points: Points,
        *,
        columns: str | Sequence[str] = (),
        segment: int | None = None,
        ground: Path | None = None,
        progress: Watcher = False,
        timeline: Path | None = None,
    ) -> Generator[Segment, None, None]:
        """Streams the points to the GPU, and yields each segment in order, for kernels of your own.

        The next segment is copied while this one's kernels run, and no buffer is refilled until they are done. When
        the loop ends, all that it launched has finished.

        Args:
            points: As for `gridfold.grid`.
            columns: Those to send. The default is all that are numeric. Scaled columns arrive as float64.
            segment: The points in every segment but the last. The default is the greatest power of two that fits in
                256 MiB, or fewer if memory is short.
            ground: As for `gridfold.grid`. Name `height` in `columns`, or leave those out.
            progress: As for `gridfold.grid`, but the default is no bar.
            timeline: As for `gridfold.grid`. It is written when the loop has run to its end.
        """
        spec = {
            "columns": check.names("columns", columns),
            "points": None if segment is None else _specs.segment("segment", segment),
            "ground": _specs.optional_path("ground", ground),
            "timeline": _specs.optional_path("timeline", timeline),
        }
        opened = _inputs.opened(points)

        def loop() -> Generator[Segment, None, None]:
            with self._turn() as native, watching(progress) as watch:
                lent = opened if spec["columns"] else _inputs.numeric(opened)
                yield from _segments.loop(native.segments(spec, lent, watch))

        self._loops.add(started := loop())
        return started

    @property
    def last_report(self) -> dict[str, Any] | None:
        """The account of the last job of any kind, as in `Grid.report`. It is `None` if that job failed."""
        with self._turn(even_if_closed=True) as native:
            report = native.last_report()
        return None if report is None else dict(json.loads(report))

    def held(self) -> list[Allocation]:
        """All that the session holds between jobs, and any buffers that views of segments still keep alive."""
        with self._turn(even_if_closed=True) as native:
            return _results.allocations(native.held())

    def release(self) -> None:
        """Gives back all that the session holds, its share of the CUDA context included. The next job starts afresh."""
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
            native.release(wait)
            if not wait or not _results.allocations(native.held()):
                return
            # A view that is only in a cycle of garbage is not being kept.
            gc.collect()
            if kept := sum(row.bytes for row in _results.allocations(native.held())):
                warnings.warn(
                    f"views of segments are still alive, and keep {kept:,} bytes of GPU memory and the CUDA context; "
                    "delete them, and the arrays made from them, to give those back",
                    RuntimeWarning,
                    stacklevel=depth,
                )

    @contextmanager
    def _turn(self, even_if_closed: bool = False) -> Iterator[_native.Session]:
        if self._closed and not even_if_closed:
            raise UsageError("the session is closed\n  help: open a new one")
        if self._process != os.getpid():
            # What a fork inherits belongs to the parent, and threads that are gone may have held its locks.
            _INHERITED.append(self._native)
            self._open()
        if self._user == threading.get_ident():
            raise UsageError(
                "the session is in the middle of a job, or of a loop over segments"
                "\n  help: finish or close that first, or use a second session"
            )
        with self._lock:
            self._user = threading.get_ident()
            try:
                yield self._native
            finally:
                self._user = None


_INHERITED: list[_native.Session] = []


def _count(native: _native.Session, points: Input) -> int:
    if isinstance(points, Table):
        return len(points)
    if not isinstance(points, _native.Files):
        raise UsageError("a generator does not say how many points it has\n  help: give `out`, with room for them")
    counts = [count for _, count in points.inputs()]
    if None not in counts:
        return sum(count or 0 for count in counts)
    counting = _specs.job({"shape": 1, "axes": [points.columns()[0][0]], "bounds": (0, 1), "stats": "count"})
    return int(Grid(native.grid(_native.Job(counting), points, None, None, None)).report["points"]["read"])
