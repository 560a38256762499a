"""What every benchmark needs: the programs under test, timing, and the table of results."""

from __future__ import annotations

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass
class Row:
    """Ours beside a peer or a limit, as measured in one run."""

    work: str
    ours: float
    against: str
    theirs: float
    unit: str = "Mpt/s"
    target: float | None = None
    agrees: bool | None = None
    lower_is_better: bool = False

    def markdown(self) -> str:
        ratio = self.ours / self.theirs
        verdict = ""
        if self.target is not None:
            met = ratio <= self.target if self.lower_is_better else ratio >= self.target
            verdict = f"{'≤' if self.lower_is_better else '≥'} {self.target:g}× {'met' if met else 'MISSED'}"
        answer = {None: "", True: "same", False: "DIFFERENT"}[self.agrees]
        ours, theirs = (f"{n:,.0f}" if n >= 100 else f"{n:.3g}" for n in (self.ours, self.theirs))
        cells = [self.work, f"{ours} {self.unit}", self.against, theirs, f"{ratio:.2f}×", verdict, answer]
        return f"| {' | '.join(cells)} |"


HEADING = "| Work | Ours | Beside | Theirs | Ratio | Target | Answer |\n|---|---|---|---|---|---|---|"


@dataclass
class Process:
    """What a whole process took."""

    seconds: float
    peak_bytes: int


@dataclass
class Bench:
    """The programs, and a folder for large files."""

    programs: Path
    scratch: Path
    tiles: Path | None
    scale: float
    worker: subprocess.Popen[str] | None = field(default=None, repr=False)

    def points(self, full_size: float) -> int:
        return int(full_size * self.scale)

    def worker_program(self) -> Path:
        return next(p for p in (self.programs / "bench-worker", self.programs / "examples/bench-worker") if p.exists())

    def ask(self, do: str, **request: Any) -> dict[str, Any]:
        """Sends one request to benches/worker."""
        if self.worker is None:
            self.worker = subprocess.Popen(
                [self.worker_program()], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
        assert self.worker.stdin and self.worker.stdout
        print(json.dumps({"do": do, **request}, default=str), file=self.worker.stdin, flush=True)
        answer: dict[str, Any] = json.loads(self.worker.stdout.readline())
        if "error" in answer:
            raise RuntimeError(answer["error"])
        return answer

    def close(self) -> None:
        """Ends the worker, which frees its points and its GPU."""
        if self.worker is not None:
            self.worker.communicate()
            self.worker = None

    def rate(self, repeats: int = 3, **work: Any) -> float:
        """The best rate of a job on the worker's points, in Mpt/s."""
        answers = [self.ask("fold", **work) for _ in range(repeats)]
        return max(float(a["report"]["points"]["read"] / a["seconds"] / 1e6) for a in answers)

    def grid(self, **work: Any) -> Array:
        """The result of a job on the worker's points."""
        self.ask("fold", save=self.scratch / "ours.npy", **work)
        return np.asarray(np.load(self.scratch / "ours.npy"))

    def arrays(self, points: int, double: bool = False) -> list[Array]:
        """A copy of the worker's first points, for a peer."""
        self.ask("dump", points=points, folder=self.scratch)
        columns = [np.fromfile(self.scratch / name, np.float64 if double else np.float32) for name in "xyz"]
        for name in "xyz":
            (self.scratch / name).unlink()
        return columns

    def gridfold(self, *words: object, repeats: int = 3) -> Process:
        return run(self.programs / "gridfold", *words, repeats=repeats)


Suite = Callable[[Bench], Iterator[Row]]


def run(*words: object, repeats: int = 3) -> Process:
    """The quickest of several runs of a command. Its peak memory is polled, since a child's own account of it
    starts from its parent's."""
    runs = []
    for _ in range(repeats):
        started, peak = time.perf_counter(), 0
        child = subprocess.Popen([str(word) for word in words], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        while child.poll() is None:
            time.sleep(0.002)
            peak = max(peak, resident_bytes(child.pid))
        runs.append(Process(time.perf_counter() - started, peak))
        _, said = child.communicate()
        if child.returncode:
            raise RuntimeError(f"{words} failed: {said.decode()}")
    return min(runs, key=lambda process: process.seconds)


def resident_bytes(pid: int) -> int:
    try:
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    except OSError:
        return 0


def best(work: Callable[[], Array], repeats: int = 3) -> tuple[float, Array]:
    """The seconds of the quickest call, and the last one's result."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return min(times), result


def same(ours: Array, theirs: Array) -> bool:
    """Peers leave empty cells as NaN or as 0."""
    return bool(np.array_equal(np.nan_to_num(ours), np.nan_to_num(theirs)))


def as_json(rows: list[Row]) -> str:
    return json.dumps([asdict(row) for row in rows], indent=1, ensure_ascii=False)
