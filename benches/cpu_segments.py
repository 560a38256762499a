"""The default segment size on the CPU, beside the best of a sweep."""

from __future__ import annotations

from collections.abc import Iterator

import sweeps
from harness import Bench
from tables import Row


def suite(bench: Bench) -> Iterator[Row]:
    return sweeps.suite(bench, "cpu", bench.points(5e7))
