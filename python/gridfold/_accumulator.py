"""A grid that takes its points batch by batch."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Self, Unpack

from . import _inputs, _native, _prepared, _results, _specs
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
    A `timeline` of all the batches so far is written with each snapshot. `resident` is about the snapshots.
    """

    def __init__(
        self, *, timeline: Path | None = None, resident: bool | None = None, **options: Unpack[GridOptions]
    ) -> None:
        job, session = _specs.split(options, GridOptions)
        native, self._needs = _prepared.job(_specs.job(job | {"resident": resident}))
        trace = _specs.optional_path("timeline", timeline)
        self._native = _native.Accumulator(native, _specs.session(session), trace)
        self._process = os.getpid()
        self._names: list[str] = []
        self._pushed = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def push(self, points: Points, *, params: Mapping[str, float] | None = None, progress: Watcher = False) -> None:
        """Folds more points, which may be changed once this returns. They must have the first batch's columns.

        `params` are the kernel's parameters for these points alone, such as where the sensor was.
        `progress` is as for `gridfold.grid`, but it starts afresh with each batch, and the default is no bar.
        """
        values = _specs.parameters(params)
        opened = _inputs.opened(points, self._needs)
        # A batch at a time, so that a generator can take snapshots, and its failure spoils nothing.
        for batch in [opened] if isinstance(opened, Table | _native.Files) else opened:
            if isinstance(batch, Table) and self._names:
                batch = batch.in_order(self._names, self._pushed)
            with watching(progress) as watch:
                self._own().push(batch, values, watch)
            if isinstance(batch, Table):
                self._names = batch.names()
                self._pushed += 1

    def clear(self) -> None:
        """Empties the grid, and keeps its memory and its kernels. Snapshots stay as they were."""
        self._own().clear()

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
