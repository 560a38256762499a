"""Runs the programs under test, and their peers, as child processes."""

from __future__ import annotations

import json
import math
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any


class Failed(Exception):
    """Some work could not be measured. The message is short enough for a table."""


@dataclass
class Process:
    """What a whole process took."""

    seconds: float
    peak_bytes: int


@dataclass
class Build:
    """The `gridfold` and `bench-worker` in one folder."""

    folder: Path
    worker: subprocess.Popen[str] | None = field(default=None, repr=False)

    def worker_program(self) -> Path:
        beside = self.folder / "bench-worker"
        return beside if beside.exists() else self.folder / "examples/bench-worker"

    def ask(self, do: str, **request: Any) -> dict[str, Any]:
        """Sends one request to benches/worker."""
        if self.worker is None:
            self.worker = subprocess.Popen(
                [self.worker_program()], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
        assert self.worker.stdin and self.worker.stdout
        print(json.dumps({"do": do, **request}, default=str), file=self.worker.stdin, flush=True)
        line = self.worker.stdout.readline()
        if not line:
            self.close()
            raise Failed("the worker died")
        answer: dict[str, Any] = json.loads(line)
        if "error" in answer:
            raise Failed(answer["error"])
        return answer

    def close(self) -> None:
        """Ends the worker, which frees its points and its GPU."""
        if self.worker is not None:
            self.worker.communicate()
            self.worker = None

    def gridfold(self, *words: object, repeats: int = 1, limit: float = math.inf) -> Process:
        outputs = [Path(str(path)) for option, path in pairwise(words) if option == "-o" and path != "-"]
        return run(self.folder / "gridfold", *words, writes=outputs, repeats=repeats, limit=limit)


def run(*words: object, writes: list[Path] | None = None, repeats: int = 3, limit: float = math.inf) -> Process:
    """The quickest of several runs of a command, each of which may take `limit` seconds.

    The files that it `writes` are deleted first, since replacing a file can wait for the old one to reach the disk.
    """
    runs = []
    for _ in range(repeats):
        for path in writes or []:
            path.unlink(missing_ok=True)
        runs.append(run_once([str(word) for word in words], limit))
    return min(runs, key=lambda process: process.seconds)


def run_once(command: list[str], limit: float) -> Process:
    """Peak memory is polled, since a child's own account of it starts from its parent's."""
    with tempfile.TemporaryFile("w+") as said:
        peak = 0
        started = time.perf_counter()
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=said)
        try:
            while child.poll() is None:
                if time.perf_counter() - started > limit:
                    raise Failed(f"stopped after {limit:g} s")
                time.sleep(0.002)
                peak = max(peak, resident_bytes(child.pid))
            seconds = time.perf_counter() - started
        finally:
            child.kill()
            child.wait()
        if child.returncode:
            said.seek(0)
            raise Failed(f"{Path(command[0]).name} ended with status {child.returncode}: {said.read()[-300:]}")
    return Process(seconds, peak)


def resident_bytes(pid: int) -> int:
    try:
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    except OSError:
        return 0
