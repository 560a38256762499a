"""Makes large surveys by laying a real tile side by side."""

from __future__ import annotations

import math
import os
import struct
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from harness import Bench
from programs import Failed

#: In a LAS header: the offsets of x, y and z, and then the greatest and least of x and of y.
PLACE = struct.Struct("<7d")
PLACE_AT = 155
#: The IGN tile has 4.6 points in a cell of this size, as a survey of 18 points a square metre has at 0.5 m.
IGN_CELL = 4


@dataclass
class Survey:
    """Distinct tiles, row by row from the south-west."""

    paths: list[Path]
    tile_points: int

    @property
    def points(self) -> int:
        return len(self.paths) * self.tile_points

    def first(self, tiles: int) -> Survey:
        return Survey(self.paths[:tiles], self.tile_points)

    def tenth(self) -> Survey:
        return self.first(math.ceil(len(self.paths) / 10))

    def listing(self) -> str:
        """The tiles as one input of the command."""
        folder = self.paths[0].parent
        path = folder.with_name(f"{folder.name}-first-{len(self.paths)}.txt")
        path.write_text("".join(f"{tile}\n" for tile in self.paths))
        return f"@{path}"

    def bounds(self) -> tuple[float, float, float, float]:
        """West, south, east and north, in whole units and with every point inside."""
        boxes = []
        for path in self.paths:
            with path.open("rb") as file:
                boxes.append(PLACE.unpack_from(file.read(PLACE_AT + PLACE.size), PLACE_AT)[3:])
        east, west, north, south = zip(*boxes, strict=True)
        return min(west) // 1, min(south) // 1, max(east) // 1 + 1, max(north) // 1 + 1


def find_tile(bench: Bench, tile: str) -> Path:
    found = bench.tiles and next(bench.tiles.rglob(tile), None)
    if not found:
        raise Failed(f"this needs --tiles, a folder that holds {tile}")
    return found


def ign_survey(bench: Bench, points: float = 1e9) -> Survey:
    """The survey that the GPU suites share. It is of format 6, and 10⁹ points take 10.6 GB."""
    return copies_side_by_side(bench, find_tile(bench, "ign_tile.laz"), bench.points(points))


def with_one_lake(survey: Survey) -> Survey:
    """A square survey, less the tiles within a circle that has half of its area."""
    across = math.ceil(math.sqrt(len(survey.paths)))
    middle = (across - 1) / 2
    radius = across / math.sqrt(2 * math.pi)
    places = [divmod(at, across) for at in range(len(survey.paths))]
    land = [
        path for path, place in zip(survey.paths, places, strict=True) if math.dist(place, (middle, middle)) > radius
    ]
    return Survey(land, survey.tile_points)


def outside_a_lake(bounds: tuple[float, float, float, float]) -> str:
    """A filter that leaves out a circle in the middle of a square, with half of its area."""
    west, south, east, north = bounds
    radius = (east - west) / math.sqrt(2 * math.pi)
    return f"hypot(x - {(west + east) / 2}, y - {(south + north) / 2}) > {radius}"


def with_ponds(bench: Bench, points: int) -> Survey:
    """The IGN survey of this many points, less those within a circle that has half of each tile's area."""
    tile = find_tile(bench, "ign_tile.laz")
    whole = copies_side_by_side(bench, tile, 1)
    pond = bench.scratch / "pond.laz"
    bench.new.gridfold("points", tile, "--where", outside_a_lake(whole.bounds()), "--device", "cpu", "-o", pond)
    each = copies_side_by_side(bench, pond, 1).tile_points
    return copies_side_by_side(bench, pond, each * math.ceil(points / whole.tile_points))


def copies_side_by_side(bench: Bench, tile: Path, points: int) -> Survey:
    """Files of at least `points` in all. They are kept in a folder of their own, and made only once."""
    data = tile.read_bytes()
    (each,) = struct.unpack_from("<Q", data, 247) if data[25] >= 4 else struct.unpack_from("<I", data, 107)
    copies = math.ceil(points / each)
    folder = bench.scratch / f"{tile.stem}-{tile.suffix[1:]}-{copies}"
    names = [f"{copy:05}{tile.suffix}" for copy in range(copies)]
    if not folder.exists():
        draft = folder.with_name(f"{folder.name}-draft")
        draft.mkdir(exist_ok=True)
        write_copies(data, [draft / name for name in names])
        draft.rename(folder)
        # Otherwise they would go to the disk during the first timings.
        os.sync()
    return Survey([folder / name for name in names], each)


def write_copies(tile: bytes, paths: list[Path]) -> None:
    """In a square. Coordinates are stored from the header's offsets, so only the header changes."""
    x, y, z, east, west, north, south = PLACE.unpack_from(tile, PLACE_AT)
    across = math.ceil(math.sqrt(len(paths)))

    def write(copy: int) -> None:
        dx = copy % across * math.ceil(east - west)
        dy = copy // across * math.ceil(north - south)
        with paths[copy].open("wb") as file:
            file.write(tile)
            file.seek(PLACE_AT)
            file.write(PLACE.pack(x + dx, y + dy, z, east + dx, west + dx, north + dy, south + dy))

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(len(paths))))


def cpu_survey(bench: Bench, points: int, extension: str, point_format: int = 3) -> Path:
    """An input of at least `points`, in format 3 or 6.

    It is one file, which laspy makes. A run with no peers may have no laspy, and gets a folder of tiles.
    """
    if bench.peers:
        return one_file(bench, points, extension, point_format)
    tile = find_tile(bench, {3: "autzen_trim.laz", 6: "ign_tile.laz"}[point_format])
    if extension == "las":
        plain = bench.scratch / f"{tile.stem}.las"
        # Voxels as fine as the coordinates keep every distinct point.
        bench.new.gridfold("thin", tile, "--cell", "0.01,0.01,0.01", "--keep", "first", "--device", "cpu", "-o", plain)
        tile = plain
    return copies_side_by_side(bench, tile, points).paths[0].parent


def one_file(bench: Bench, points: int, extension: str, point_format: int) -> Path:
    """Copies of the Autzen tile. The file is kept in the scratch folder, and made only once."""
    import laspy

    path = bench.scratch / f"autzen-{points}-{point_format}.{extension}"
    if path.exists():
        return path
    source = laspy.read(find_tile(bench, "autzen_trim.laz"))
    if extension == "laz":
        source = laspy.convert(source, point_format_id=point_format, file_version="1.4")
    x = source.X.copy()
    y = source.Y.copy()
    copies = math.ceil(points / len(x))
    across = math.ceil(math.sqrt(copies))
    draft = path.with_name(f"draft.{extension}")
    with laspy.open(draft, "w", header=source.header) as writer:
        for copy in range(copies):
            source.X = x + copy % across * (x.max() - x.min() + 1)
            source.Y = y + copy // across * (y.max() - y.min() + 1)
            writer.write_points(source.points)
    return draft.rename(path)
