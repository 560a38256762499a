"""LAZ decoded on the GPU: whole processes, from distinct tiles in the page cache to a compressed GeoTIFF."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from harness import Bench, each_of, same_files
from surveys import IGN_CELL, Survey, copies_side_by_side, find_tile, ign_survey
from tables import Row, megabytes

MODELS = ("--stat", "dsm=max(z), dtm=min(z where classification == 2)")
#: About as many points fall in a cell of this size as in one of `IGN_CELL`.
AUTZEN_CELL = 5
#: The seconds after which a job is stopped.
LIMIT = 25


@dataclass
class Gridding:
    """A survey, and the cell that suits it."""

    bench: Bench
    survey: Survey
    cell: float

    def words(self, out: Path, *options: object) -> list[object]:
        return ["grid", self.survey.listing(), "--cell", self.cell, *options, "-o", out]

    def rate(self, work: str, out: Path, *options: object, repeats: int = 2) -> float:
        process = self.bench.gridfold(work, *self.words(out, *options), repeats=repeats, limit=LIMIT)
        return self.survey.points / process.seconds / 1e6

    def agrees_on_a_tenth(self, *options: object) -> bool:
        """Whether the GPU writes the file that the CPU does. Each build's kernels are then compiled."""
        tenth = replace(self, survey=self.survey.tenth())
        found = self.bench.scratch / "gpu.tif"
        expected = self.bench.scratch / "cpu.tif"
        for build in self.bench.builds():
            build.gridfold(*tenth.words(found, *options, "--device", self.bench.device, "--decode", "gpu"))
        self.bench.new.gridfold(*tenth.words(expected, *options, "--device", "cpu"))
        return same_files(found, expected)

    def beside_the_crate(self, work: str, out: Path, target: float) -> Row:
        bare = self.bench.new.ask("bare_laz_files", paths=self.survey.tenth().paths)
        theirs = bare["points"] / bare["seconds"] / 1e6
        agrees = self.agrees_on_a_tenth()
        ours = self.rate(work, out, "--device", self.bench.device)
        size = f"{self.survey.points:,} points in {len(self.survey.paths):,} tiles, to {megabytes(out.stat().st_size)}"
        note = f"{size}; the crate's rate and the answer are of a tenth"
        return Row(work, ours, "the laz crate", theirs, target=target, agrees=agrees, note=note)


def format_6(bench: Bench) -> Iterator[Row]:
    tiles = Gridding(bench, ign_survey(bench), IGN_CELL)
    gpu = ("--device", bench.device)
    surface = bench.scratch / "surface.tif"
    out = bench.scratch / "laz.tif"
    first = tiles.beside_the_crate("Format 6, max", surface, 8)
    yield first

    trace = bench.scratch / "trace.json"
    bench.new.gridfold(*tiles.words(out, *gpu, "--timeline", trace))
    busy = sum(event["dur"] for event in json.loads(trace.read_text())["traceEvents"] if event["name"] == "kernel")
    if busy:
        yield Row("Format 6, the kernels alone", tiles.survey.points / busy, "the aim", 600, target=1)

    work = "Format 6, surface and ground"
    agrees = tiles.agrees_on_a_tenth(*MODELS)
    rate = tiles.rate(work, out, *gpu, *MODELS, repeats=1)
    yield Row(work, rate, "max", first.ours, target=0.85, agrees=agrees, note="the answer is of a tenth")

    work = "Format 6, max, under 2 GiB"
    rate = tiles.rate(work, out, *gpu, "--memory", "2GiB", repeats=1)
    yield Row(work, rate, first.against, first.theirs, target=4, agrees=same_files(out, surface))
    surface.unlink()


def older_formats(bench: Bench) -> Iterator[Row]:
    coloured = find_tile(bench, "autzen_trim.laz")
    plain = bench.scratch / "autzen_1.laz"
    bench.new.ask("drop_colour", path=coloured, to=plain)
    for point_format, tile in (3, coloured), (1, plain):
        tiles = Gridding(bench, copies_side_by_side(bench, tile, bench.points(5e8)), AUTZEN_CELL)
        yield tiles.beside_the_crate(f"Format {point_format}, max", bench.scratch / "laz.tif", 7)


def choice_of_device(bench: Bench) -> Iterator[Row]:
    survey = ign_survey(bench)
    expected = bench.scratch / "cpu.tif"
    out = bench.scratch / "laz.tif"
    for count in (1, 10, 35, 55, 80, 160):
        tiles = Gridding(bench, survey.first(count), IGN_CELL)
        millions = tiles.survey.points / 1e6
        cpu = millions / bench.new.gridfold(*tiles.words(expected, "--device", "cpu"), repeats=2).seconds
        gpu = millions / bench.new.gridfold(*tiles.words(out, "--device", bench.device), repeats=2).seconds
        work = f"auto, {tiles.survey.points:,} points"
        auto = tiles.rate(work, out, "--device", "auto")
        better = f"the CPU; the GPU has {gpu:.3g}" if cpu > gpu else f"the GPU; the CPU has {cpu:.3g}"
        yield Row(work, auto, better, max(cpu, gpu), target=1 / 1.15, agrees=same_files(out, expected))


def suite(bench: Bench) -> Iterator[Row]:
    return each_of(format_6(bench), older_formats(bench), choice_of_device(bench))
