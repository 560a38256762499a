"""A GPU's job on URLs, beside the same files. Several servers share the tiles, since one would be the limit."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from unittest import mock

from harness import Bench, same_files
from slow_server import serving
from surveys import IGN_CELL, ign_survey
from tables import Row

SERVERS = 8
DELAY = 0.05


def serve(root: Path, parent: Connection) -> None:
    """Sends its port to the parent, and serves until it gets an answer."""
    with serving(root) as server:
        server.delay = DELAY
        parent.send(server.port)
        parent.recv()


@contextlib.contextmanager
def port_of_a_server(root: Path) -> Iterator[int]:
    own_end, other_end = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=serve, args=(root, other_end))
    process.start()
    try:
        yield own_end.recv()
    finally:
        own_end.send("stop")
        process.join()


def suite(bench: Bench) -> Iterator[Row]:
    survey = ign_survey(bench, 3e8)
    job = ["grid", "--cell", IGN_CELL, "--device", bench.device]
    expected = bench.scratch / "local.tif"
    found = bench.scratch / "remote.tif"
    local = bench.new.gridfold(*job, survey.listing(), "-o", expected, repeats=3)
    with contextlib.ExitStack() as servers:
        ports = [servers.enter_context(port_of_a_server(survey.paths[0].parent)) for _ in range(SERVERS)]
        urls = [f"http://127.0.0.1:{ports[at % SERVERS]}/{path.name}" for at, path in enumerate(survey.paths)]
        for connections in (100, 400):
            with mock.patch.dict(os.environ, GRIDFOLD_HTTP_CONNECTIONS=str(connections)):
                remote = bench.new.gridfold(*job, *urls, "-o", found, repeats=2)
            rates = [survey.points / run.seconds / 1e6 for run in (remote, local)]
            work = f"{len(urls):,} tiles with 50 ms added to every reply, on {connections} connections"
            note = f"{remote.peak_bytes / 2**20:.0f} MiB resident"
            yield Row(work, rates[0], "from files", rates[1], agrees=same_files(found, expected), note=note)
