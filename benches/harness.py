"""What every benchmark needs: timing our side, in turns with a baseline if there is one, and timing a peer."""

from __future__ import annotations

import filecmp
import math
import runpy
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from programs import Build, Failed, Process
from tables import Change, Row

Array = NDArray[Any]
Result = TypeVar("Result")


@dataclass
class Bench:
    """The programs, and a folder for large files.

    `rate`, `timed` and `gridfold` time the old build too. What is asked of `new` directly runs only there.
    """

    new: Build
    old: Build | None
    scratch: Path
    tiles: Path | None
    scale: float
    #: Where the jobs on whole surveys run.
    device: str
    #: Whether the CPU suites run their peers.
    peers: bool
    #: The suite that is running.
    suite: str = ""
    #: Words for the points that the workers hold.
    made: str = ""
    #: By suite and work.
    changes: dict[tuple[str, str], Change] = field(default_factory=dict)

    def points(self, full_size: float) -> int:
        return int(full_size * self.scale)

    def builds(self) -> list[Build]:
        return [self.old, self.new] if self.old else [self.new]

    def close(self) -> None:
        for build in self.builds():
            build.close()

    def make(self, points: int, double: bool = False, scan: bool = False) -> None:
        """Gives each build's worker the same made-up points."""
        self.made = f"{points:,} {'f64' if double else 'f32'} points{' in scan order' if scan else ''}"
        for build in self.builds():
            build.ask("make", points=points, double=double, scan=scan)

    def timed(self, do: str, repeats: int = 3, name: str = "", **request: Any) -> dict[str, Any]:
        """The worker's answer to the quickest of several requests."""
        settings = " ".join(f"{key}={value}" for key, value in request.items() if value is not None)
        name = name or f"{self.made}: {do} {settings}"
        return self.in_turns(name, lambda build: build.ask(do, **request), itemgetter("seconds"), repeats)

    def rate(self, repeats: int = 3, name: str = "", **work: Any) -> float:
        """The best rate of a job on the worker's points, in Mpt/s."""
        return rate_of(self.timed("fold", repeats, name, **work))

    def gridfold(self, name: str, *words: object, repeats: int = 3, limit: float = math.inf) -> Process:
        """The quickest of several runs of the command."""
        return self.in_turns(name, lambda build: build.gridfold(*words, limit=limit), lambda run: run.seconds, repeats)

    def in_turns(
        self, name: str, work: Callable[[Build], Result], seconds: Callable[[Result], float], repeats: int
    ) -> Result:
        """The new build's quickest result. Runs under one `name` are pooled in the table of changes.

        The builds take turns, so that a busy spell falls on both. The new one goes last, and leaves its files.
        """
        change = Change(self.suite, name)
        if self.old:
            change = self.changes.setdefault((self.suite, name), change)
        results = []
        for _ in range(repeats):
            if self.old and not change.old.failure:
                try:
                    change.old.seconds.append(seconds(work(self.old)))
                except Failed as failure:
                    change.old.failure = str(failure)
            try:
                results.append(work(self.new))
            except Failed as failure:
                change.new.failure = str(failure)
                raise
            change.new.seconds.append(seconds(results[-1]))
        return min(results, key=seconds)

    def old_seconds(self, name: str) -> float | None:
        """The baseline's best time for a work of this suite."""
        change = self.changes.get((self.suite, name))
        return min(change.old.seconds, default=None) if change else None

    def grid(self, **work: Any) -> Array:
        """The result of a job on the worker's points."""
        self.new.ask("fold", save=self.scratch / "ours.npy", **work)
        return np.asarray(np.load(self.scratch / "ours.npy"))

    def arrays(self, points: int, double: bool = False) -> list[Array]:
        """A copy of the worker's first points, for a peer."""
        self.new.ask("dump", points=points, folder=self.scratch)
        columns = []
        for name in "xyz":
            columns.append(np.fromfile(self.scratch / name, np.float64 if double else np.float32))
            (self.scratch / name).unlink()
        return columns


def rate_of(answer: dict[str, Any]) -> float:
    """The Mpt/s of one of the worker's jobs."""
    return float(answer["report"]["points"]["read"] / answer["seconds"] / 1e6)


def each_of(*parts: Iterator[Row]) -> Iterator[Row]:
    """The rows of each part. One that fails ends in a row that says so, and the rest still run."""
    for part in parts:
        try:
            yield from part
        except Exception as error:
            traceback.print_exc()
            yield Row(f"`{getattr(part, '__name__', 'part')}`", None, note=f"{type(error).__name__}: {error}")


def best(work: Callable[[], Result], repeats: int = 3) -> tuple[float, Result]:
    """The seconds of the quickest call, and the last one's result."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return min(times), result


def example(name: str) -> dict[str, Any]:
    """What a program in examples/python defines."""
    return runpy.run_path(str(Path(__file__).parent.parent / "examples/python" / f"{name}.py"))


def same_files(one: Path, other: Path) -> bool:
    # filecmp remembers its answers by each file's name, size and time.
    filecmp.clear_cache()
    return filecmp.cmp(one, other, shallow=False)


def same(ours: Array, theirs: Array) -> bool:
    """Peers leave empty cells as NaN or as 0."""
    return bool(np.array_equal(np.nan_to_num(ours), np.nan_to_num(theirs)))
