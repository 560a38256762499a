"""From 10⁹ points of LAZ to ground classes, terrain models and normalised tiles. Each job is a whole process."""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import Bench, each_of, same_files
from surveys import IGN_CELL, Survey, ign_survey, with_one_lake, with_ponds
from tables import Row, job_facts

#: The seconds after which a job is stopped.
LIMIT = 60
GIB = 2**30

TIN = ("--cell", IGN_CELL, "--stat", "dtm=tin(z where classification == 2)")
# The tile has an eighth of the spacing that the filter's defaults suit, so its cell and its window are scaled alike.
FILTER = ("--ground-cell", 8, "--window", 8 * 32)
TILES = "tiles/{name}.laz"


@dataclass
class Outcome:
    seconds: float
    host_gibibytes: float
    device_gibibytes: float
    note: str


@dataclass
class Trial:
    """Jobs with a folder for their outputs."""

    bench: Bench
    folder: Path

    def run(self, command: str, survey: Survey, *options: object, output: str, repeats: int = 1) -> Outcome:
        shutil.rmtree(self.folder / "tiles", ignore_errors=True)
        report = self.folder / "report.json"
        words = [command, survey.listing(), *options, "--device", self.bench.device, "--report", report]
        process = self.bench.new.gridfold(*words, "-o", self.folder / output, repeats=repeats, limit=LIMIT)
        account = json.loads(report.read_text())
        facts = [*job_facts(process, account), *account["notes"]]
        device_bytes = account["memory"]["device_bytes"]
        return Outcome(process.seconds, process.peak_bytes / GIB, device_bytes / GIB, "; ".join(facts))


def compile_kernels(trial: Trial, survey: Survey) -> None:
    """Runs each job on a few tiles, several at once, so that no timed run waits for the compiler."""
    few = survey.first(40)
    trial.bench.new.gridfold("grid", few.listing(), *TIN, "--device", "cpu", "-o", trial.folder / "few.tif")
    jobs = [
        ("grid", TIN, "out.tif"),
        ("ground", (*FILTER, "--cell", IGN_CELL), "out.tif"),
        ("ground", FILTER, TILES),
        ("points", ("--ground", trial.folder / "few.tif", "--set", "z=height"), TILES),
    ]

    def rehearse(command: str, options: tuple[object, ...], output: str) -> None:
        with TemporaryDirectory(dir=trial.folder) as own:
            replace(trial, folder=Path(own)).run(command, few, *options, "--decode", "gpu", output=output)

    with ThreadPoolExecutor(len(jobs)) as pool:
        for rehearsal in [pool.submit(rehearse, *job) for job in jobs]:
            rehearsal.result()


def beside_the_surface(trial: Trial, survey: Survey) -> Iterator[Row]:
    """The measure is the baseline's surface model if there is a baseline, and else this build's."""
    bench = trial.bench
    words = ["grid", survey.listing(), "--cell", IGN_CELL, "--device", bench.device, "-o", trial.folder / "out.tif"]
    seconds = (bench.old or bench.new).gridfold(*words, repeats=3, limit=LIMIT).seconds
    against = "the baseline's surface model" if bench.old else "the surface model"

    def row(work: str, outcome: Outcome, target: float) -> Row:
        rates = [survey.points / own / 1e6 for own in (outcome.seconds, seconds)]
        return Row(work, rates[0], against, rates[1], target=target, note=outcome.note)

    tin = trial.run("grid", survey, *TIN, output="dtm.tif", repeats=2)
    yield row("TIN terrain model", tin, 0.5)
    yield row("Ground, to a raster", trial.run("ground", survey, *FILTER, "--cell", IGN_CELL, output="out.tif"), 0.25)
    yield row("Ground, to LAZ tiles", trial.run("ground", survey, *FILTER, output=TILES), 0.07)

    ponds = with_ponds(bench, bench.points(1e9))
    for work, lakes in [("TIN, half in one lake", with_one_lake(survey)), ("TIN, half in ponds", ponds)]:
        outcome = trial.run("grid", lakes, *TIN, output="out.tif")
        yield Row(work, outcome.seconds, "no lake", tin.seconds, "s", 3, lower_is_better=True, note=outcome.note)


def normalised(trial: Trial, survey: Survey) -> Iterator[Row]:
    """The peer recodes a tenth of the survey. Tiles that we only copy must have its points, to the byte."""
    outcome = trial.run("points", survey, "--ground", trial.folder / "dtm.tif", "--set", "z=height", output=TILES)
    some = survey.tenth()
    theirs = trial.folder / "theirs"
    theirs.mkdir()
    seconds = trial.bench.new.ask("recode_laz_files", paths=some.paths, to=theirs)["seconds"]
    trial.run("points", some.first(40), "--decode", "cpu" if trial.bench.device == "cpu" else "gpu", output=TILES)
    agrees = all(chunks_of(path) == chunks_of(theirs / path.name) for path in (trial.folder / "tiles").iterdir())
    rates = [survey.points / outcome.seconds / 1e6, some.points / seconds / 1e6]
    against = "the laz crate, decoding and encoding"
    yield Row("Normalised LAZ tiles", rates[0], against, rates[1], target=3, agrees=agrees, note=outcome.note)


def chunks_of(path: Path) -> bytes:
    """The compressed points of a LAZ file, which lie between the address of their table and that table."""
    data = path.read_bytes()
    start = int.from_bytes(data[96:100], "little")
    return data[start + 8 : int.from_bytes(data[start : start + 8], "little")]


def ten_times(trial: Trial, survey: Survey) -> Iterator[Row]:
    """Under a limit, since without one a job takes what makes it quickest."""
    jobs = [("TIN", "grid", TIN), ("Ground to a raster", "ground", (*FILTER, "--cell", IGN_CELL))]
    tenth = ign_survey(trial.bench, 1e8)
    for name, command, options in jobs:
        small, large = (
            trial.run(command, own, *options, "--memory", "8GiB", output="out.tif") for own in (tenth, survey)
        )
        work = f"{name} under 8 GiB, ten times the survey"
        row = Row(work, large.seconds, "a tenth", small.seconds, "s", 12, lower_is_better=True, note=large.note)
        yield replace(
            row, agrees=same_files(trial.folder / "out.tif", trial.folder / "dtm.tif") if name == "TIN" else None
        )
        for place, sizes in [
            ("device", (large.device_gibibytes, small.device_gibibytes)),
            ("resident", (large.host_gibibytes, small.host_gibibytes)),
        ]:
            yield Row(f"{work}: {place} memory", sizes[0], "a tenth", sizes[1], "GiB", 1.1, lower_is_better=True)


def suite(bench: Bench) -> Iterator[Row]:
    survey = ign_survey(bench)
    with TemporaryDirectory(dir=bench.scratch) as folder:
        trial = Trial(bench, Path(folder))
        if bench.device != "cpu":
            compile_kernels(trial, survey)
        yield from each_of(beside_the_surface(trial, survey), normalised(trial, survey), ten_times(trial, survey))
