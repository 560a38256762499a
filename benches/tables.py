"""The rows of the tables that the benchmarks print."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from programs import Process

#: A build that takes more than this many times as long as the baseline is marked.
SLOWER = 1.05


@dataclass
class Row:
    """Ours beside a peer or a limit, as measured in one run. With no figure of ours, the note says what went wrong."""

    HEADING: ClassVar = ["Work", "Ours", "Beside", "Theirs", "Ratio", "Target", "Answer", "Notes"]

    work: str
    ours: float | None
    against: str = ""
    theirs: float | None = None
    unit: str = "Mpt/s"
    target: float | None = None
    agrees: bool | None = None
    lower_is_better: bool = False
    note: str = ""

    def markdown(self) -> str:
        ours = "FAILED" if self.ours is None else f"{figure(self.ours)} {self.unit}"
        answer = {None: "", True: "same", False: "DIFFERENT"}[self.agrees]
        if self.ours is None or not self.theirs:
            return line([self.work, ours, self.against, "", "", "", answer, self.note])
        ratio = self.ours / self.theirs
        beside = [self.against, figure(self.theirs), f"{ratio:.2f}×", self.verdict(ratio)]
        return line([self.work, ours, *beside, answer, self.note])

    def verdict(self, ratio: float) -> str:
        if self.target is None:
            return ""
        met = ratio <= self.target if self.lower_is_better else ratio >= self.target
        return f"{'≤' if self.lower_is_better else '≥'} {self.target:.3g}× {'met' if met else 'MISSED'}"


@dataclass
class Times:
    """The seconds of each run of one work by one build."""

    seconds: list[float] = field(default_factory=list)
    failure: str = ""

    def markdown(self) -> str:
        return self.failure or (f"{figure(min(self.seconds))} s" if self.seconds else "")


@dataclass
class Change:
    """One work, as the baseline and this build did it."""

    HEADING: ClassVar = ["Suite", "Work", "Runs", "Old", "New", "New over old", ""]

    suite: str
    work: str
    old: Times = field(default_factory=Times)
    new: Times = field(default_factory=Times)

    def markdown(self) -> str:
        cells = [self.suite, self.work, str(len(self.new.seconds)), self.old.markdown(), self.new.markdown()]
        if self.new.failure or not (self.old.seconds and self.new.seconds):
            return line([*cells, "", "FAILED" if self.new.failure else ""])
        ratio = min(self.new.seconds) / min(self.old.seconds)
        return line([*cells, f"{ratio:.2f}×", "SLOWER" if ratio > SLOWER else ""])


def figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def megabytes(size: int) -> str:
    return f"{figure(size / 1e6)} MB"


def sizes(ours: Path, theirs: Path) -> str:
    """For the note of a row in which both sides write a file."""
    return f"ours writes {megabytes(ours.stat().st_size)}, and theirs {megabytes(theirs.stat().st_size)}"


def share_on_gpu(decoded: dict[str, int]) -> str:
    """From a report's `decoded`."""
    return f"{decoded['gpu'] / max(1, decoded['cpu'] + decoded['gpu']):.0%}"


def job_facts(process: Process, report: dict[str, Any]) -> list[str]:
    """What a row's note says of a whole job."""
    shape = report.get("grid", {}).get("shape")
    cells = [f"{figure(math.prod(shape) / 1e6)}M cells"] if shape else []
    return [
        f"{process.seconds:.2f} s",
        f"{share_on_gpu(report['decoded'])} decoded on the GPU",
        f"{report['passes']} pass{'' if report['passes'] == 1 else 'es'}",
        *cells,
        f"{process.peak_bytes / 2**30:.2f} GiB resident",
    ]


def line(cells: list[str]) -> str:
    """An error message may have bars and line breaks, which a cell may not."""
    tidy = (" ".join(cell.replace("|", r"\|").split()) for cell in cells)
    return f"| {' | '.join(tidy)} |"


def heading(names: list[str]) -> str:
    return f"{line(names)}\n{'|---' * len(names)}|"
