"""Computes a small grid. Each task folds some consecutive parts, and their states merge in a tree."""

from __future__ import annotations

import itertools
import math
from typing import Any

import dask

from . import _work
from ._cloud import Unopened
from ._work import Work

#: How many states one task merges.
FAN_IN = 8
#: Files are grouped, since a task's state costs the same however few points it has. Each worker still gets several
#: tasks, to even out their loads, and a worker that is lost takes little work with it.
TASKS_PER_WORKER = 4
MOST_FILES = 16


def state(work: Work, parts: list[Any], first_indexes: list[int]) -> Any:
    """The delayed bytes of the whole grid."""
    tasks = len(parts)
    if isinstance(parts[0], Unopened):
        tasks = min(tasks, max(TASKS_PER_WORKER * len(work.machines), math.ceil(tasks / MOST_FILES)))
    states = [
        dask.delayed(_work.fold)(work.changed(first_index=first_indexes[start]), *parts[start:end])
        for start, end in itertools.pairwise(len(parts) * task // tasks for task in range(tasks + 1))
    ]
    while len(states) > 1:
        states = [dask.delayed(_work.combine)(*states[at : at + FAN_IN]) for at in range(0, len(states), FAN_IN)]
    return states[0]
