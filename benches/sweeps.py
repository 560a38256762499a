"""The default segment size beside the best of a sweep, over varied jobs."""

from __future__ import annotations

from collections.abc import Iterator

from harness import Bench
from tables import Row

# Whether the points are f64, whether they are in scan order, the grid's side, and the statistics.
JOBS = [
    (False, False, 1024, "max"),
    (False, False, 4096, "count"),
    (False, False, 256, "max_by(index, z)"),
    (False, True, 64, "mean, std"),
    (True, False, 1024, "min, max, count(where z > 0.5)"),
]


def suite(bench: Bench, device: str, points: int) -> Iterator[Row]:
    made = None
    for double, scan, side, stat in JOBS:
        plot = bench.scratch / f"sweep-{device}.svg" if made is None else None
        if made != (double, scan):
            made = (double, scan)
            bench.make(points, double, scan)
        work = f"{stat}, {'f64' if double else 'f32'}, {side}²{', scan order' if scan else ''}"
        if bench.old:
            # Of a sweep, only the default setting is compared with the baseline.
            bench.rate(3, work, device=device, side=side, stat=stat)
        settings = bench.new.ask("sweep", device=device, side=side, stat=stat, save=plot)["settings"]
        default = next(setting for setting in settings if setting["default"])
        top = max(settings, key=lambda setting: setting["rate"])
        yield Row(work, default["rate"] / 1e6, f"segments of {top['segment']:,}", top["rate"] / 1e6, target=0.9)
