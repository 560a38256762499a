"""Runs benchmarks, each beside its peer, and prints the tables of docs/performance.md."""

from __future__ import annotations

import argparse
import importlib
import importlib.metadata
import json
import platform
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

from harness import Bench, each_of
from programs import Build
from tables import Change, Row, heading

SUITES = [
    "cpu_arrays",
    "cpu_dask",
    "cpu_files",
    "cpu_formats",
    "cpu_frames",
    "cpu_jobs",
    "cpu_kernels",
    "cpu_memory",
    "cpu_remote",
    "cpu_segments",
    "cpu_terrain",
    # This times the opening of the GPU, so it comes before any suite whose peers hold a context in this process.
    "gpu_python",
    "gpu_arrays",
    "gpu_frames",
    "gpu_large_grids",
    "gpu_jobs",
    "gpu_kernels",
    "gpu_laz",
    "gpu_survey",
    "gpu_terrain",
    "gpu_remote",
    "gpu_decoding",
    "gpu_segments",
    "gpu_memory",
]


PEERS = ("boost-histogram", "cupy", "dask", "datashader", "laspy", "numba", "polars", "pyarrow", "scipy", "torch")


def machine() -> str:
    """The processor, and the versions of the peers that are installed."""
    described = Path("/proc/cpuinfo")
    lines = described.read_text().splitlines() if described.exists() else []
    processor = next((line.split(": ")[1] for line in lines if line.startswith("model name")), platform.machine())
    installed = {f"{each.name} {each.version}" for each in importlib.metadata.distributions()}
    return ", ".join([processor, *sorted(name for name in installed if name.startswith(PEERS))])


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+", metavar="SUITE", help=f"cpu, gpu, or any of {', '.join(SUITES)}")
    parser.add_argument(
        "--programs", type=Path, default=Path(__file__).parent.parent / "target/release", help="where gridfold is"
    )
    parser.add_argument("--baseline", type=Path, metavar="FOLDER", help="also time the older programs that are here")
    parser.add_argument("--only-ours", action="store_true", help="leave out the peers of the CPU suites")
    parser.add_argument("--tiles", type=Path, help="a folder of real tiles; docs/performance.md names them")
    parser.add_argument("--scratch", type=Path, help="keep the large files here, for the next run")
    parser.add_argument("--scale", type=float, default=1, help="multiply every size, for a quick look")
    parser.add_argument(
        "--device", default="cuda", help="where the jobs on surveys run; gpu_survey and gpu_terrain take cpu"
    )
    parser.add_argument("--json", type=Path, help="also write the rows here, after each suite")
    options = parser.parse_args()
    if unknown := set(options.suites) - {"cpu", "gpu", *SUITES}:
        parser.error(f"no such suite: {', '.join(sorted(unknown))}")
    for folder in filter(None, [options.programs, options.baseline]):
        if not (folder / "gridfold").exists():
            parser.error(f"there is no gridfold in {folder}")
    options.suites = [suite for suite in SUITES if suite in options.suites or suite.split("_")[0] in options.suites]
    return options


def run_suite(bench: Bench, name: str, rows: list[Row]) -> None:
    """Prints each row as it comes, and adds it to `rows`."""
    started = time.monotonic()
    bench.suite = name
    module = importlib.import_module(name)
    print(f"\n{module.__doc__}\n\n{heading(Row.HEADING)}", flush=True)
    for row in each_of(module.suite(bench)):
        rows.append(row)
        print(row.markdown(), flush=True)
    bench.close()
    print(f"\n{name} took {time.monotonic() - started:.0f} s", flush=True)


def save(path: Path, rows: dict[str, list[Row]], changes: list[Change]) -> None:
    found = {
        "rows": [{"suite": suite, **asdict(row)} for suite in rows for row in rows[suite]],
        "changes": [asdict(change) for change in changes],
    }
    path.write_text(json.dumps(found, indent=1, ensure_ascii=False))


def print_changes(changes: list[Change]) -> None:
    print(f"\nThe best time of the baseline and of this build, which took turns.\n\n{heading(Change.HEADING)}")
    for change in changes:
        print(change.markdown(), flush=True)


def main() -> int:
    options = parse()
    # A run that `timeout` ends still saves its rows and prints the last table.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    rows: dict[str, list[Row]] = {}
    with tempfile.TemporaryDirectory() as temporary:
        bench = Bench(
            new=Build(options.programs.resolve()),
            old=Build(options.baseline.resolve()) if options.baseline else None,
            scratch=(options.scratch or Path(temporary)).resolve(),
            tiles=options.tiles,
            scale=options.scale,
            device=options.device,
            peers=not options.only_ours,
        )
        bench.scratch.mkdir(parents=True, exist_ok=True)
        subprocess.run([bench.new.folder / "gridfold", "devices"], check=True)
        print(machine(), flush=True)
        try:
            for name in options.suites:
                try:
                    run_suite(bench, name, rows.setdefault(name, []))
                finally:
                    if options.json:
                        save(options.json, rows, list(bench.changes.values()))
        finally:
            if bench.old:
                print_changes(list(bench.changes.values()))
    return int(any(row.agrees is False or row.ours is None for suite in rows.values() for row in suite))


if __name__ == "__main__":
    sys.exit(main())
