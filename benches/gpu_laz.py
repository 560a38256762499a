"""LAZ decoded on the GPU: whole processes, from tiles in the page cache to a compressed GeoTIFF."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness import Bench, Row
from surveys import copies_side_by_side, find_tile

# The survey is listed this many times, so that it need not be this large on disk.
TIMES = 20
MODELS = "dsm=max(z), dtm=min(z where classification == 2)"


@dataclass
class Survey:
    """Copies of one tile, and the cell that suits it."""

    bench: Bench
    paths: list[Path]
    tile_points: int
    cell: float

    def grid(self, paths: list[Path], *options: object, repeats: int = 2) -> tuple[float, bytes]:
        """The rate in Mpt/s, and the GeoTIFF."""
        listing, out = self.bench.scratch / "tiles.txt", self.bench.scratch / "laz.tif"
        listing.write_text("".join(f"{path}\n" for path in paths))
        process = self.bench.gridfold("grid", f"@{listing}", "--cell", self.cell, "-o", out, *options, repeats=repeats)
        return len(paths) * self.tile_points / process.seconds / 1e6, out.read_bytes()

    def beside_the_crate(self, work: str, target: float) -> Row:
        bare = self.bench.ask("bare_laz_files", paths=self.paths)
        ours, found = self.grid(self.paths * TIMES, "--device", "cuda")
        agrees = found == self.grid(self.paths, "--device", "cpu", repeats=1)[1]
        return Row(work, ours, "the laz crate", bare["points"] / bare["seconds"] / 1e6, target=target, agrees=agrees)


def survey(bench: Bench, tile: Path, cell: float) -> Survey:
    return Survey(bench, *copies_side_by_side(bench, tile, bench.points(2e9 / TIMES)), cell)


def format_6(tiles: Survey) -> Iterator[Row]:
    first, all_tiles, gpu = tiles.beside_the_crate("Format 6, max", 8), tiles.paths * TIMES, ("--device", "cuda")
    yield first

    trace = tiles.bench.scratch / "trace.json"
    _, expected = tiles.grid(all_tiles, *gpu, "--timeline", trace, repeats=1)
    busy = sum(event["dur"] for event in json.loads(trace.read_text())["traceEvents"] if event["name"] == "kernel")
    yield Row("Format 6, the kernels alone", len(all_tiles) * tiles.tile_points / busy, "the aim", 600, target=1)

    rate, found = tiles.grid(all_tiles, *gpu, "--memory", "2GiB", repeats=1)
    yield Row("Format 6, max, under 2 GiB", rate, first.against, first.theirs, target=4, agrees=found == expected)

    rate, found = tiles.grid(all_tiles, *gpu, "--stat", MODELS)
    agrees = found == tiles.grid(tiles.paths, "--device", "cpu", "--stat", MODELS, repeats=1)[1]
    yield Row("Format 6, surface and ground", rate, "max", first.ours, target=0.85, agrees=agrees)


def choice_of_device(tiles: Survey) -> Iterator[Row]:
    for count in (1, 10, 35, 55, 80, 160):
        paths = (tiles.paths * TIMES)[:count]
        runs = {device: tiles.grid(paths, "--device", device) for device in ("cpu", "cuda", "auto")}
        (cpu, expected), (gpu, _), (auto, found) = runs.values()
        better = f"the CPU; the GPU has {gpu:.3g}" if cpu > gpu else f"the GPU; the CPU has {cpu:.3g}"
        work = f"auto, {count * tiles.tile_points:,} points"
        yield Row(work, auto, better, max(cpu, gpu), target=1 / 1.15, agrees=found == expected)


def suite(bench: Bench) -> Iterator[Row]:
    ign = survey(bench, find_tile(bench, "ign_tile.laz"), 5)
    yield from format_6(ign)
    autzen, converted = find_tile(bench, "autzen_trim.laz"), bench.scratch / "autzen_1.laz"
    bench.ask("drop_colour", path=autzen, to=converted)
    yield survey(bench, autzen, 10).beside_the_crate("Format 3, max", 7)
    yield survey(bench, converted, 10).beside_the_crate("Format 1, max", 7)
    yield from choice_of_device(ign)
