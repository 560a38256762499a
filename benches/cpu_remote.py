"""Whole processes on URLs, beside the same files on disk. The server shares the processor."""

from __future__ import annotations

import json
import shutil
import struct
from collections.abc import Iterator
from pathlib import Path

from harness import Bench, same_files
from programs import Process
from slow_server import Server, serving
from surveys import IGN_CELL, Survey, copies_side_by_side, find_tile
from tables import Row

MOST_BYTES = 1.3
TILES = 200
Window = tuple[float, float, float, float]


def tiles_of(bench: Bench, tile: str, count: int) -> Survey:
    path = find_tile(bench, tile)
    return copies_side_by_side(bench, path, count * copies_side_by_side(bench, path, 1).tile_points)


def write_list(survey: Survey) -> Path:
    """A `.vpc` file beside the tiles."""
    items = []
    for path in survey.paths:
        properties = {"pc:count": survey.tile_points, "proj:bbox": Survey([path], 0).bounds()}
        items.append({"type": "Feature", "properties": properties, "assets": {"data": {"href": path.name}}})
    path = survey.paths[0].with_name("all.vpc")
    path.write_text(json.dumps({"type": "FeatureCollection", "features": items}))
    return path


def both(bench: Bench, server: Server, path: Path, *words: object, out: str) -> tuple[Process, Process, bool]:
    """The quickest runs on the file and on its URL, which take turns, and whether they wrote the same bytes.

    The server's log is of the last run.
    """
    outputs = [bench.scratch / f"{side}-{out}" for side in ("local", "remote")]
    local, remote = [], []
    for _ in range(3):
        server.take_log()
        local.append(bench.new.gridfold(*words, path, "--device", "cpu", "-o", outputs[0]))
        remote.append(bench.new.gridfold(*words, server.url(path), "--device", "cpu", "-o", outputs[1]))
    return min(local, key=lambda run: run.seconds), min(remote, key=lambda run: run.seconds), same_files(*outputs)


def bytes_row(work: str, log: list[tuple[str, int]], against: str, needed: int, agrees: bool) -> Row:
    fetched = sum(size for _, size in log)
    note = f"{len(log):,} requests, for {len({name for name, _ in log}):,} files"
    return Row(work, fetched / 1e6, against, needed / 1e6, "MB", MOST_BYTES, agrees, lower_is_better=True, note=note)


def touches(box: Window, window: Window) -> bool:
    return box[0] <= window[2] and box[2] >= window[0] and box[1] <= window[3] and box[3] >= window[1]


def bytes_of_nodes(copc: bytes, window: Window) -> int:
    """Of the nodes that touch the window, and of everything in the file that is no node."""
    x, y, _, half, _, *root = struct.unpack_from("<5d2Q", copc, 375 + 54)
    outside = 0
    pages = [root]
    while pages:
        at, length = pages.pop()
        for level, i, j, _, start, size, points in struct.iter_unpack("<4iQ2i", copc[at : at + length]):
            side = 2 * half / 2**level
            west, south = x - half + i * side, y - half + j * side
            if points < 0:
                pages.append([start, size])
            elif not touches((west, south, west + side, south + side), window):
                outside += size
    return len(copc) - outside


def bytes_for_heights(laz: bytes) -> int:
    """Of the heads of a layered file's chunks, and their layers of `x` and `y` and of `z`. It has no colour."""
    (start,) = struct.unpack_from("<I", laz, 96)
    (stride,) = struct.unpack_from("<H", laz, 105)
    (table,) = struct.unpack_from("<Q", laz, start)
    layers = 9 + stride - 30
    at, needed = start + 8, 0
    while at < table:
        sizes = struct.unpack_from(f"<{layers}I", laz, at + stride + 4)
        head = stride + 4 + 4 * layers
        needed += head + sizes[0] + sizes[1]
        at += head + sum(sizes)
    return needed


def window_of_copc(bench: Bench, server: Server) -> Iterator[Row]:
    path = Path(shutil.copyfile(find_tile(bench, "lone_star.copc.laz"), bench.scratch / "a.copc.laz"))
    west, south, east, north = Survey([path], 0).bounds()
    window = (west, south, west + (east - west) / 4, south + (north - south) / 4)
    *_, agrees = both(bench, server, path, "points", "--bounds", ",".join(map(str, window)), out="window.laz")
    needed = bytes_of_nodes(path.read_bytes(), window)
    yield bytes_row("The points in a window of COPC", server.take_log(), "its nodes and headers", needed, agrees)


def window_of_list(bench: Bench, server: Server) -> Iterator[Row]:
    survey = tiles_of(bench, "autzen_trim.laz", 1000)
    listing = write_list(survey)
    west, south, east, north = Survey([survey.paths[500]], 0).bounds()
    window = ((west + east) // 2, (south + north) // 2, east + 100, north + 100)
    options = ["--cell", 3, "--bounds", ",".join(map(str, window))]
    *_, agrees = both(bench, server, listing, "grid", *options, out="window.tif")
    wanted = [listing, *(path for path in survey.paths if touches(Survey([path], 0).bounds(), window))]
    log = server.take_log()
    agrees &= {Path(name).name for name, _ in log} == {path.name for path in wanted}
    needed = sum(path.stat().st_size for path in wanted)
    yield bytes_row("A window of 1,000 tiles in a list", log, "the list, and the tiles that touch it", needed, agrees)


def whole_survey(bench: Bench, server: Server) -> Iterator[Row]:
    survey = tiles_of(bench, "ign_tile.laz", TILES)
    listing = write_list(survey)
    job = ["grid", "--cell", IGN_CELL, "--stat", "max(z)"]
    server.delay = 0.05
    local, remote, agrees = both(bench, server, listing, *job, out="survey.tif")
    needed = TILES * bytes_for_heights(survey.paths[0].read_bytes())
    yield bytes_row(f"max z from {TILES} tiles of format 6", server.take_log(), "the layers it needs", needed, agrees)
    rates = [survey.points / run.seconds / 1e6 for run in (remote, local)]
    note = f"{remote.peak_bytes / 2**20:.0f} MiB resident, and {local.peak_bytes / 2**20:.0f} from disk"
    work = "The same with 50 ms added to every reply"
    yield Row(work, rates[0], "from disk", rates[1], target=0.8, agrees=agrees, note=note)

    server.faults = 0.25
    out = bench.scratch / "faulty.tif"
    faulty = bench.new.gridfold(*job, server.url(listing), "--device", "cpu", "-o", out)
    agrees = same_files(out, bench.scratch / "local-survey.tif")
    work = "The same with one reply in four cut short or refused"
    yield Row(work, survey.points / faulty.seconds / 1e6, "from disk", rates[1], agrees=agrees)
    server.faults = 0

    survey = tiles_of(bench, "autzen_trim.laz", TILES)
    local, remote, agrees = both(bench, server, write_list(survey), "grid", "--cell", 3, out="survey.tif")
    rates = [survey.points / run.seconds / 1e6 for run in (remote, local)]
    work = f"{TILES} smaller tiles of format 3, with 50 ms"
    yield Row(work, rates[0], "from disk", rates[1], target=0.8, agrees=agrees)


def suite(bench: Bench) -> Iterator[Row]:
    with serving(bench.scratch) as server:
        yield from window_of_copc(bench, server)
        yield from window_of_list(bench, server)
        yield from whole_survey(bench, server)
