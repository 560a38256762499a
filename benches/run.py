"""Runs benchmarks, each beside its peer, and prints the tables of docs/performance.md."""

from __future__ import annotations

import argparse
import importlib
import importlib.metadata
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import HEADING, Bench, Row, as_json

SUITES = [
    "cpu_arrays",
    "cpu_dask",
    "cpu_files",
    "cpu_formats",
    "cpu_jobs",
    "cpu_segments",
    "gpu_arrays",
    "gpu_jobs",
    "gpu_laz",
    "gpu_segments",
    "gpu_memory",
    "gpu_python",
]


PEERS = ("boost-histogram", "cupy", "dask", "datashader", "laspy", "numba", "polars", "pyarrow", "scipy", "torch")


def machine() -> str:
    """The processor, and the versions of the peers that are installed."""
    described = Path("/proc/cpuinfo")
    lines = described.read_text().splitlines() if described.exists() else []
    processor = next((line.split(": ")[1] for line in lines if line.startswith("model name")), platform.machine())
    installed = {f"{each.name} {each.version}" for each in importlib.metadata.distributions()}
    return ", ".join([processor, *sorted(name for name in installed if name.startswith(PEERS))])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+", metavar="SUITE", help=f"cpu, gpu, or any of {', '.join(SUITES)}")
    parser.add_argument(
        "--programs", type=Path, default=Path(__file__).parent.parent / "target/release", help="where gridfold is"
    )
    parser.add_argument("--tiles", type=Path, help="a folder of real tiles; docs/performance.md names them")
    parser.add_argument("--scratch", type=Path, help="keep the large files here, for the next run")
    parser.add_argument("--scale", type=float, default=1, help="multiply every size, for a quick look")
    parser.add_argument("--json", type=Path, help="also write the rows here")
    options = parser.parse_args()
    chosen = [suite for suite in SUITES if suite in options.suites or suite.split("_")[0] in options.suites]
    if not chosen:
        parser.error("no such suite")

    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as temporary:
        bench = Bench(options.programs.resolve(), options.scratch or Path(temporary), options.tiles, options.scale)
        bench.scratch.mkdir(parents=True, exist_ok=True)
        subprocess.run([bench.programs / "gridfold", "devices"], check=True)
        print(machine(), flush=True)
        for name in chosen:
            module, started = importlib.import_module(name), time.monotonic()
            print(f"\n{module.__doc__}\n\n{HEADING}", flush=True)
            for row in module.suite(bench):
                rows.append(row)
                print(row.markdown(), flush=True)
            bench.close()
            print(f"\n{name} took {time.monotonic() - started:.0f} s", flush=True)
    if options.json:
        options.json.write_text(as_json(rows))
    return int(any(row.agrees is False for row in rows))


if __name__ == "__main__":
    sys.exit(main())
