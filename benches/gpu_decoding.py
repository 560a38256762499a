"""Segments, maps, accumulators and `gridfold bench` on 10⁸ points of LAZ, decoded on the GPU and on the CPU."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import gridfold
import numpy as np
from harness import Array, Bench, best, each_of
from surveys import IGN_CELL, Survey, ign_survey
from tables import Row, share_on_gpu


@dataclass
class Outcome:
    rate: float
    #: The points that were decoded on the `cpu` and on the `gpu`.
    decoded: dict[str, int]
    answer: Array | None


def opened(survey: Survey) -> gridfold.Files:
    return gridfold.Files(survey.paths)


def last_decoded(session: Any) -> dict[str, int]:
    return dict(session.last_report["decoded"])


def segments(bench: Bench, survey: Survey, options: dict[str, Any]) -> Outcome:
    """The work on each segment is a sum of each column's bits, which is exact in any order."""
    import cupy as cp

    def checksums() -> Array:
        totals = cp.zeros(3, cp.uint64)
        for segment in session.segments(opened(survey), columns=["x", "y", "z"]):
            totals += cp.stack([cp.asarray(column).view(cp.uint64).sum() for column in segment])
        return np.asarray(totals.get())

    with gridfold.Session(**options) as session:
        seconds, answer = best(checksums, 2)
        return Outcome(survey.points / seconds / 1e6, last_decoded(session), answer)


def maps(bench: Bench, survey: Survey, options: dict[str, Any]) -> Outcome:
    out = np.empty(survey.points)
    with gridfold.Session(**options) as session:
        seconds, answer = best(lambda: session.map(opened(survey), "x + y + z", out=out, progress=False), 2)
        return Outcome(survey.points / seconds / 1e6, last_decoded(session), answer)


def accumulator(bench: Bench, survey: Survey, options: dict[str, Any]) -> Outcome:
    bounds = survey.bounds()

    def surface() -> tuple[Array, dict[str, int]]:
        with gridfold.Accumulator(cell=IGN_CELL, bounds=bounds, stats="max", **options) as so_far:
            so_far.push(opened(survey))
            grid = so_far.snapshot()
            return grid["max"], grid.report["decoded"]

    seconds, (answer, decoded) = best(surface, 2)
    return Outcome(survey.points / seconds / 1e6, decoded, answer)


def sweep(bench: Bench, survey: Survey, options: dict[str, Any]) -> Outcome:
    """The rate that it finds for the default setting. It writes no grid, so there is no answer to compare."""
    out = bench.scratch / "sweep.json"
    machine = [f"--{name}={value}" for name, value in options.items()]
    briefly = ["--segment", 2**20, "--repeats", 2]
    bench.new.gridfold("bench", survey.listing(), "--cell", IGN_CELL, *machine, *briefly, "-o", out, limit=30)
    found = json.loads(out.read_text())
    default = next(setting for setting in found["settings"] if setting["default"])
    return Outcome(default["rate"] / 1e6, found["decoded"], None)


def both_ways(bench: Bench, work: str, job: Callable[[Bench, Survey, dict[str, Any]], Outcome]) -> Iterator[Row]:
    survey = ign_survey(bench).tenth()
    ours = job(bench, survey, {"device": bench.device, "decode": "gpu"})
    theirs = job(bench, survey, {"device": bench.device, "decode": "cpu"})
    row = Row(work, ours.rate, "decoding on the CPU", theirs.rate)
    row.note = f"{share_on_gpu(ours.decoded)} decoded on the GPU, beside {share_on_gpu(theirs.decoded)}"
    if ours.answer is not None and theirs.answer is not None:
        row.agrees = bool(np.array_equal(ours.answer, theirs.answer, equal_nan=True))
    yield row


def suite(bench: Bench) -> Iterator[Row]:
    return each_of(
        both_ways(bench, "`Session.segments`, a CuPy sum of each column", segments),
        both_ways(bench, "`Session.map`, x + y + z", maps),
        both_ways(bench, "An `Accumulator`, max, with a snapshot", accumulator),
        both_ways(bench, "`gridfold bench`, max, the rate that it reports", sweep),
    )
