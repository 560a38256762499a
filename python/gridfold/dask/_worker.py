"""What runs on a worker: one session for all its tasks, on the GPU that is its own."""

from __future__ import annotations

import os
import socket
import threading
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .._jobs import devices
from .._session import Session

#: A session gives its memory back when it has had no task for this many seconds.
IDLE = 3.0

_lock = threading.Lock()
_sessions: dict[str, Session] = {}
_timers: dict[str, threading.Timer] = {}


class Machines:
    """The session's options, and each worker's place among those that see the same GPUs."""

    def __init__(self, options: dict[str, Any], client: Any) -> None:
        self._options = options
        self._places: dict[str, int] = {}
        sharing: Counter[tuple[str, str]] = Counter()
        for name, gpus in sorted(client.run(_introduce, on_error="ignore").values()) if client else []:
            self._places[name] = sharing[gpus]
            sharing[gpus] += 1

    def __len__(self) -> int:
        return max(1, len(self._places))

    @contextmanager
    def session(self, device: str | None = None) -> Iterator[Session]:
        """The worker's session. Tasks take turns at it, and each has all the worker's threads."""
        worker = _worker()
        options = {"threads": worker and worker.state.nthreads, **self._options}
        options["device"] = device or self._device(str(worker.name) if worker else "")
        if device == "cpu":
            options.pop("decode", None)
        key = repr((os.getpid(), sorted(options.items())))
        with _lock:
            if key not in _sessions:
                _sessions[key] = Session(**options)
        try:
            yield _sessions[key]
        finally:
            _release_later(key)

    def _device(self, name: str) -> str:
        wanted: str = self._options.get("device", "auto")
        usable = [] if wanted not in ("auto", "cuda") else [gpu.name for gpu in devices()[1:] if gpu.problem is None]
        if not usable:
            return "cpu" if wanted == "auto" else wanted
        # A worker that joined after the job began has no place, and gets one by chance.
        return usable[self._places.get(name, zlib.crc32(name.encode())) % len(usable)]


def _worker() -> Any:
    from distributed import get_worker

    try:
        return get_worker()
    except ValueError:
        return None


def _introduce(dask_worker: Any) -> tuple[str, tuple[str, str]]:
    return str(dask_worker.name), (socket.gethostname(), os.environ.get("CUDA_VISIBLE_DEVICES", ""))


def _release_later(key: str) -> None:
    with _lock:
        if key in _timers:
            _timers[key].cancel()
        _timers[key] = threading.Timer(IDLE, _sessions[key].release)
        _timers[key].daemon = True
        _timers[key].start()
