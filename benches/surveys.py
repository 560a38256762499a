"""Makes large surveys by laying a real tile side by side."""

from __future__ import annotations

import math
from pathlib import Path

from harness import Bench


def side_by_side(bench: Bench, tile: str, points: int, extension: str, point_format: int | None = None) -> Path:
    """A file of at least `points`. It is kept in the scratch folder, and made only once."""
    import laspy

    if bench.tiles is None:
        raise SystemExit(f"this suite needs --tiles, a folder that holds {tile}")
    path = bench.scratch / f"{Path(tile).stem}-{points}-{point_format}.{extension}"
    if path.exists():
        return path
    source = laspy.read(next(bench.tiles.rglob(tile)))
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
