"""A surveyor's jobs on 10⁹ points of LAZ, each a whole process that writes its output, beside the surface model."""

from __future__ import annotations

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import Bench, same_files
from programs import Build, Failed
from surveys import IGN_CELL, Survey, ign_survey
from tables import Row, job_facts, megabytes

#: The seconds after which a job is stopped.
LIMIT = 40
GIB = 2**30


@dataclass(frozen=True)
class Job:
    name: str
    cell: float | str
    options: tuple[object, ...] = ()
    command: str = "grid"
    output: str = "out.tif"
    #: Whether it reads the terrain model that `TERRAIN` leaves.
    on_ground: bool = False
    #: The output of an earlier job, which this one's must equal.
    same_as: str | None = None
    repeats: int = 2
    #: The least share of the surface model's rate.
    target: float | None = None
    #: The most resident memory, in GiB.
    host_target: float | None = None

    def words(self, tiles: str, folder: Path) -> list[object]:
        ground = ["--ground", folder / TERRAIN.output] if self.on_ground else []
        return [self.command, tiles, "--cell", self.cell, *self.options, *ground]

    def under(self, gibibytes: int) -> Job:
        options = (*self.options, "--memory", f"{gibibytes}GiB")
        name = f"{self.name} under {gibibytes} GiB"
        return replace(self, name=name, options=options, output="out.tif", same_as=self.output, target=None)


GROUND = "dtm=min(z where classification == 2)"
# This reads from every layer of point format 6.
FIELDS = ("z", "classification", "withheld", "intensity", "scan_angle", "user_data", "point_source_id", "gps_time")
FOREST = ("--stat", "p95(height), count(where height > 2)/count")

SURFACE = Job("Surface model", IGN_CELL, repeats=3)
MODELS = Job(
    "Surface, ground and density",
    IGN_CELL,
    ("--stat", f"dsm=max(z), {GROUND}, density"),
    output="models.tif",
    target=0.7,
)
TERRAIN = Job("Terrain model, holes filled", 2 * IGN_CELL, ("--stat", GROUND, "--fill", 12), output="dtm.tif")
OTHERS = [
    Job("Surface model, coarse", 10 * IGN_CELL, repeats=1),
    Job("Every layer, coarse", 10 * IGN_CELL, ("--stat", f"max({' + '.join(FIELDS)})"), repeats=1),
    Job("p95 of z", 40 * IGN_CELL, ("--stat", "p95(z)"), repeats=1),
    Job("Mean and std", IGN_CELL, ("--stat", "mean, std"), target=0.7, host_target=2),
    Job("IDW within a radius", IGN_CELL, ("--stat", "idw", "--radius", 1.5 * IGN_CELL), target=0.7, host_target=2),
    TERRAIN,
    Job("Canopy height", IGN_CELL, ("--stat", "max(height)"), on_ground=True, target=0.7, host_target=2),
    Job("Forest metrics", 40 * IGN_CELL, FOREST, on_ground=True, target=0.7, host_target=2),
    Job("Voxel counts to Parquet", "8,8,1", ("--stat", "count"), output="out.parquet", target=0.4),
    Job("Thinning to LAZ, highest in a cell", 8, ("--keep", "highest"), "thin", "out.laz", target=0.2),
    Job("Thinning to LAZ, first in a voxel", "8,8,2", ("--keep", "first"), "thin", "out.laz", target=0.12),
]


@dataclass
class Outcome:
    """One job's figures."""

    row: Row
    host_gibibytes: float | None = None
    #: The points of every pass, over those of the survey.
    times_read: float | None = None


@dataclass
class Trial:
    """Jobs on one survey, with a folder for their outputs."""

    bench: Bench
    survey: Survey
    folder: Path

    def measure(self, job: Job) -> Outcome:
        out = self.folder / job.output
        report = self.folder / "report.json"
        words = [*job.words(self.survey.listing(), self.folder), "--device", self.bench.device, "--report", report]
        try:
            process = self.bench.gridfold(job.name, *words, "-o", out, repeats=job.repeats, limit=LIMIT)
        except Failed as failure:
            return Outcome(Row(job.name, None, note=str(failure)))
        account = json.loads(report.read_text())
        facts = [*job_facts(process, account), f"{megabytes(out.stat().st_size)} written"]
        row = Row(job.name, self.survey.points / process.seconds / 1e6, target=job.target, note="; ".join(facts))
        if job.same_as and (expected := self.folder / job.same_as).exists():
            row.agrees = same_files(out, expected)
        return Outcome(row, process.peak_bytes / GIB, account["read_in_passes"] / self.survey.points)


def compile_kernels(bench: Bench, survey: Survey, folder: Path) -> None:
    """Runs each job on a few tiles, several at once, so that no timed run waits for the compiler."""
    tiles = survey.first(40).listing()
    bench.new.gridfold(*TERRAIN.words(tiles, folder), "--device", "cpu", "-o", folder / TERRAIN.output)

    def rehearse(build: Build, job: Job) -> None:
        # A job that fails will say so when it is timed.
        with TemporaryDirectory(dir=folder) as own, suppress(Failed):
            out = Path(own) / job.output
            build.gridfold(
                *job.words(tiles, folder), "--device", bench.device, "--decode", "gpu", "-o", out, limit=LIMIT
            )

    work = [(build, SURFACE) for build in bench.builds()] + [(bench.new, job) for job in (MODELS, *OTHERS)]
    with ThreadPoolExecutor(8) as pool:
        for rehearsal in [pool.submit(rehearse, build, job) for build, job in work]:
            rehearsal.result()
    (folder / TERRAIN.output).unlink()


def under_limits(trial: Trial, unlimited: Row) -> Iterator[Row]:
    """The three bands on a small card, and then on four times the survey."""
    cramped = trial.measure(MODELS.under(2))
    yield replace(cramped.row, against="no limit", theirs=unlimited.ours, target=0.5)
    work = f"{cramped.row.work}: points read"
    yield Row(work, cramped.times_read, "the survey", 1, "surveys", 1.3, lower_is_better=True)

    job = MODELS.under(4)
    usual = trial.measure(job)
    yield replace(usual.row, against="no limit", theirs=unlimited.ours)
    larger = replace(trial, survey=ign_survey(trial.bench, 4e9))
    large = larger.measure(replace(job, name=f"{job.name}, four times the survey", same_as=None))
    yield replace(large.row, against="the survey itself", theirs=usual.row.ours, target=0.8)
    work = f"{large.row.work}: resident memory"
    yield Row(work, large.host_gibibytes, "the survey itself", usual.host_gibibytes, "GiB", 1.1, lower_is_better=True)


def suite(bench: Bench) -> Iterator[Row]:
    survey = ign_survey(bench)
    with TemporaryDirectory(dir=bench.scratch) as folder:
        if bench.device != "cpu":
            compile_kernels(bench, survey, Path(folder))

        surface = Trial(bench, survey, Path(folder)).measure(SURFACE).row
        against, usual = "the surface model", surface.ours
        if old_seconds := bench.old_seconds(SURFACE.name):
            against, usual = "the baseline's surface model", survey.points / old_seconds / 1e6
            surface = replace(surface, against=against, theirs=usual, target=1)
        yield surface

        # The baseline is the measure of the other jobs, and gets no turn at them.
        trial = Trial(replace(bench, old=None), survey, Path(folder))
        models = trial.measure(MODELS).row
        yield replace(models, against=against, theirs=usual)
        for job in OTHERS:
            outcome = trial.measure(job)
            yield replace(outcome.row, against=against, theirs=usual)
            if job.host_target:
                work = f"{job.name}: resident memory"
                yield Row(work, outcome.host_gibibytes, "its target", job.host_target, "GiB", 1, lower_is_better=True)
        yield from under_limits(trial, models)
