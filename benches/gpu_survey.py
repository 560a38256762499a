"""A surveyor's jobs on 10⁹ points of LAZ, each a whole process that writes its output, beside the surface model."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import Bench, same_files
from programs import Build, Failed
from surveys import IGN_CELL, Survey, ign_survey
from tables import Row, figure, megabytes, share_on_gpu

#: The seconds after which a job is stopped.
LIMIT = 25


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
    repeats: int = 1
    target: float | None = None

    def words(self, tiles: str, folder: Path) -> list[object]:
        ground = ["--ground", folder / TERRAIN.output] if self.on_ground else []
        return [self.command, tiles, "--cell", self.cell, *self.options, *ground]


GROUND = "dtm=min(z where classification == 2)"
MODELS = ("--stat", f"dsm=max(z), {GROUND}, density")
# This reads from every layer of point format 6.
FIELDS = ("z", "classification", "withheld", "intensity", "scan_angle", "user_data", "point_source_id", "gps_time")
FOREST = ("--stat", "p95(height), count(where height > 2)/count")

SURFACE = Job("Surface model", IGN_CELL, repeats=3)
TERRAIN = Job("Terrain model, holes filled", 2 * IGN_CELL, ("--stat", GROUND, "--fill", 12), output="dtm.tif")
ON_GROUND = [
    Job("Canopy height", IGN_CELL, ("--stat", "max(height)"), on_ground=True, repeats=2, target=0.5),
    Job("Forest metrics", 40 * IGN_CELL, FOREST, on_ground=True, repeats=2, target=0.5),
]
CRAMPED = Job("Surface, ground and density under 2 GiB", IGN_CELL, (*MODELS, "--memory", "2GiB"), same_as="models.tif")
ON_ALL = [
    Job("Surface model, coarse", 10 * IGN_CELL),
    Job("Every layer, coarse", 10 * IGN_CELL, ("--stat", f"max({' + '.join(FIELDS)})")),
    Job("Surface, ground and density", IGN_CELL, MODELS, output="models.tif"),
    Job("Surface, ground and density under 4 GiB", IGN_CELL, (*MODELS, "--memory", "4GiB"), same_as="models.tif"),
    Job("p95 of z", 40 * IGN_CELL, ("--stat", "p95(z)")),
    Job("Mean and std", IGN_CELL, ("--stat", "mean, std")),
    Job("IDW within a radius", IGN_CELL, ("--stat", "idw", "--radius", 1.5 * IGN_CELL)),
    TERRAIN,
]
ON_A_TENTH = [
    Job("Voxel counts to Parquet", "8,8,1", ("--stat", "count"), output="out.parquet"),
    Job("Thinning to LAZ, highest in a cell", 8, ("--keep", "highest"), "thin", "out.laz"),
    Job("Thinning to LAZ, first in a voxel", "8,8,2", ("--keep", "first"), "thin", "out.laz"),
]


@dataclass
class Trial:
    """Jobs on one survey, with a folder for their outputs."""

    bench: Bench
    survey: Survey
    folder: Path
    #: What follows each job's name in its row.
    part: str = ""

    def measure(self, job: Job, with_baseline: bool = True) -> Row:
        bench = self.bench if with_baseline else replace(self.bench, old=None)
        name = job.name + self.part
        out = self.folder / job.output
        report = self.folder / "report.json"
        words = [*job.words(self.survey.listing(), self.folder), "--device", bench.device, "--report", report]
        try:
            process = bench.gridfold(name, *words, "-o", out, repeats=job.repeats, limit=LIMIT)
        except Failed as failure:
            return Row(name, None, note=str(failure))
        account = json.loads(report.read_text())
        facts = [
            f"{process.seconds:.2f} s",
            f"{share_on_gpu(account['decoded'])} decoded on the GPU",
            f"{account['passes']} pass{'' if account['passes'] == 1 else 'es'}",
            f"{figure(math.prod(account['grid']['shape']) / 1e6)}M cells",
            f"{megabytes(out.stat().st_size)} written",
        ]
        row = Row(name, self.survey.points / process.seconds / 1e6, target=job.target, note="; ".join(facts))
        if job.same_as and (expected := self.folder / job.same_as).exists():
            row.agrees = same_files(out, expected)
        if old_seconds := self.bench.old_seconds(SURFACE.name + self.part):
            row.note += f"; {old_seconds / process.seconds:.2f}× the baseline's surface model"
        return row

    def beside(self, surface: Row, jobs: list[Job], with_baseline: bool = True) -> Iterator[Row]:
        for job in jobs:
            row = self.measure(job, with_baseline)
            yield replace(row, against=f"the surface model{self.part}", theirs=surface.ours)


def compile_kernels(bench: Bench, survey: Survey, folder: Path) -> None:
    """Runs each job on two tiles, several at once, so that no timed run waits for the compiler."""
    tiles = survey.first(2).listing()
    bench.new.gridfold(*TERRAIN.words(tiles, folder), "--device", "cpu", "-o", folder / TERRAIN.output)

    def rehearse(build: Build, job: Job) -> None:
        # A job that fails will say so when it is timed.
        with TemporaryDirectory(dir=folder) as own, suppress(Failed):
            out = Path(own) / job.output
            build.gridfold(
                *job.words(tiles, folder), "--device", bench.device, "--decode", "gpu", "-o", out, limit=LIMIT
            )

    jobs = [job for job in (*ON_ALL, *ON_GROUND, *ON_A_TENTH) if not job.same_as]
    with ThreadPoolExecutor(8) as pool:
        for rehearsal in [pool.submit(rehearse, build, job) for build in bench.builds() for job in jobs]:
            rehearsal.result()
    (folder / TERRAIN.output).unlink()


def suite(bench: Bench) -> Iterator[Row]:
    survey = ign_survey(bench)
    with TemporaryDirectory(dir=bench.scratch) as folder:
        if bench.device != "cpu":
            compile_kernels(bench, survey, Path(folder))

        whole = Trial(bench, survey, Path(folder))
        surface = whole.measure(SURFACE)
        yield surface
        yield from whole.beside(surface, ON_ALL)
        # A build that decodes these on the CPU takes ten times as long or more, so the baseline gets no turn.
        yield from whole.beside(surface, [*ON_GROUND, CRAMPED], with_baseline=False)

        tenth = Trial(bench, survey.tenth(), Path(folder), ", on a tenth")
        surface = tenth.measure(SURFACE)
        yield surface
        yield from tenth.beside(surface, ON_A_TENTH)
        if bench.old:
            once = [replace(job, repeats=1, target=None) for job in (TERRAIN, *ON_GROUND)]
            yield from tenth.beside(surface, once)
