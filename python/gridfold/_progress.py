"""A bar for a job that takes a while."""

from __future__ import annotations

import sys
import time
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

from . import _checks as check
from .options import Progress, Watcher

#: A job that is over in this many seconds shows nothing.
DELAY = 0.5

#: A function of the pass, its points so far, and their total.
Watch: TypeAlias = Callable[[int, int, int | None], object] | None


def watching(progress: Watcher) -> AbstractContextManager[Watch]:
    """What the native module is to call, on the caller's thread."""
    if callable(progress):
        return nullcontext(lambda *fields: progress(Progress(*fields)))
    if progress is True or (progress is None and _somebody_is_looking()):
        return _Bar(0 if progress else DELAY)
    if progress is not False and progress is not None:
        raise check.wrong("progress", "True, False or a function", progress)
    return nullcontext()


def _somebody_is_looking() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel") or bool(getattr(sys.stderr, "isatty", bool)())


class _Bar:
    def __init__(self, delay: float) -> None:
        self._due = time.monotonic() + delay
        self._pass = 0
        self._drawn: Any = None

    def __enter__(self) -> Watch:
        return self.show

    def __exit__(self, *_: object) -> None:
        self.close()

    def show(self, pass_number: int, points: int, total: int | None) -> None:
        if time.monotonic() < self._due:
            return
        if pass_number != self._pass:
            with warnings.catch_warnings():
                # In a notebook with no widgets it warns, and then draws with text.
                warnings.simplefilter("ignore")
                from tqdm.auto import tqdm
            self.close()
            self._pass = pass_number
            self._drawn = tqdm(
                desc=f"pass {pass_number}", initial=points, total=total, unit="pt", unit_scale=True, leave=False
            )
        self._drawn.update(points - self._drawn.n)

    def close(self) -> None:
        if self._drawn is not None:
            self._drawn.close()
