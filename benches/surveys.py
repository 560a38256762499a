"""Makes large surveys by laying a real tile side by side."""

from __future__ import annotations

import math
import struct
from pathlib import Path

from harness import Bench


def find_tile(bench: Bench, tile: str) -> Path:
    found = bench.tiles and next(bench.tiles.rglob(tile), None)
    if not found:
        raise SystemExit(f"this suite needs --tiles, a folder that holds {tile}")
    return found


def copies_side_by_side(bench: Bench, tile: Path, points: int) -> tuple[list[Path], int]:
    """Files of at least `points` in all, and the points in each. Only their headers' offsets and boxes differ."""
    data = bytearray(tile.read_bytes())
    (each,) = struct.unpack_from("<Q", data, 247) if data[25] >= 4 else struct.unpack_from("<I", data, 107)
    x, y, z, east, west, north, south = struct.unpack_from("<7d", data, 155)
    copies = math.ceil(points / each)
    across, paths = math.ceil(math.sqrt(copies)), [bench.scratch / f"{tile.stem}-{n}.laz" for n in range(copies)]
    for copy, path in enumerate(paths):
        dx, dy = copy % across * math.ceil(east - west), copy // across * math.ceil(north - south)
        struct.pack_into("<7d", data, 155, x + dx, y + dy, z, east + dx, west + dx, north + dy, south + dy)
        path.write_bytes(data)
    return paths, each


def side_by_side(bench: Bench, tile: str, points: int, extension: str, point_format: int | None = None) -> Path:
    """A file of at least `points`. It is kept in the scratch folder, and made only once."""
    import laspy

    path = bench.scratch / f"{Path(tile).stem}-{points}-{point_format}.{extension}"
    if path.exists():
        return path
    source = laspy.read(find_tile(bench, tile))
    if point_format is not None:
        source = laspy.convert(source, point_format_id=point_format, file_version="1.4")
    x, y = source.X.copy(), source.Y.copy()
    copies = math.ceil(points / len(x))
    across, width, height = math.ceil(math.sqrt(copies)), x.max() - x.min() + 1, y.max() - y.min() + 1
    draft = path.with_name(f"draft.{extension}")
    with laspy.open(draft, "w", header=source.header) as writer:
        for copy in range(copies):
            source.X, source.Y = x + copy % across * width, y + copy // across * height
            writer.write_points(source.points)
    return draft.rename(path)
