"""A grid that takes its points batch by batch."""

from __future__ import annotations

import os
from typing import Self, Unpack

from . import _inputs, _native, _results, _specs
from ._checks import Path
from ._grid import Grid
from ._inputs import Points
from ._progress import watching
from ._results import Allocation
from ._tables import Table
from .errors import UsageError
from .options import GridOptions, Watcher


class Accumulator:
    """Folds points as they arrive, and gives the grid so far whenever it is asked. The planes stay on the device.

    It takes the options of `gridfold.grid`. It must have `bounds`, and its grid must fit in memory at once.
    A `timeline` of all the batches so far is written with each snapshot.
    """

    def __init__(self, *, timeline: Path | None = None, **options: Unpack[GridOptions]) -> None:
        job, session = _specs.split(options, GridOptions)
        self._spec = _specs.job(job)
        trace = _specs.optional_path("timeline", timeline)
        self._native = _native.Accumulator(_native.Job(self._spec), _specs.session(session), trace)
        self._process = os.getpid()
        self._names: Table | None = None
        self._pushed = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def push(self, points: Points, *, progress: Watcher = False) -> None:
        """Folds more points, which may be changed once this returns. They must have the first batch's columns.

        `progress` is as for `gridfold.grid`, but it starts afresh with each batch, and the default is no bar.
        """
        opened = _inputs.opened(points, self._spec["crs"])
        if isinstance(opened, Table):
            self._push(opened if self._names is None else opened.like(self._names, self._pushed), progress)
            self._names = Table([(name, []) for name in opened.names()]) if self._names is None else self._names
            self._pushed += 1
        elif isinstance(opened, _native.Files):
            self._push(opened, progress)
        else:
            # A batch at a time, so that a generator can take snapshots, and its failure spoils nothing.
            for batch in opened:
                self.push(batch, progress=progress)

    def _push(self, batch: Table | _native.Files, progress: Watcher) -> None:
        with watching(progress) as watch:
            self._own().push(batch, watch)

    def snapshot(self) -> Grid:
        """The grid of all the points so far. There must have been a batch, even an empty one."""
        return Grid(self._own().snapshot())

    def held(self) -> list[Allocation]:
        """All that it holds on a GPU, and its compiled kernels."""
        return _results.allocations(self._own().held())

    def close(self) -> None:
        """Gives everything back. Snapshots stay valid."""
        if self._process == os.getpid():
            self._native.close()

    def _own(self) -> _native.Accumulator:
        if self._process != os.getpid():
            raise UsageError("an accumulator cannot be used after a fork\n  help: make one in each process")
        return self._native
