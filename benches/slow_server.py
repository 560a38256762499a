"""A web server on the loopback address, which can be slow or faulty, and logs what it sends."""

from __future__ import annotations

import asyncio
import contextlib
import os
import random
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Server:
    """It takes only requests for a range. The settings can be changed while it runs."""

    root: Path
    #: Seconds that are added to every reply.
    delay: float = 0
    #: The share of replies that are cut short or refused.
    faults: float = 0
    #: The name and the bytes of each reply.
    log: list[tuple[str, int]] = field(default_factory=list)
    port: int = 0
    chance: random.Random = field(default_factory=lambda: random.Random(0))

    def url(self, path: Path) -> str:
        return f"http://127.0.0.1:{self.port}/{path.relative_to(self.root)}"

    def take_log(self) -> list[tuple[str, int]]:
        log, self.log = self.log, []
        return log


class Connection(asyncio.Protocol):
    def __init__(self, server: Server) -> None:
        self.server = server
        self.request = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self.request += data
        if self.request.endswith(b"\r\n\r\n"):
            asyncio.get_running_loop().call_later(self.server.delay, self.answer, self.request.decode())
            self.request = b""

    def answer(self, request: str) -> None:
        name = request.split()[1][1:]
        first, last = map(int, re.findall(r"bytes=(\d+)-(\d+)", request)[0])
        luck = self.server.chance.random()
        if luck < self.server.faults / 2:
            self.transport.write(b"HTTP/1.1 503 Slow Down\r\nContent-Length: 0\r\n\r\n")
            return
        if not (self.server.root / name).is_file():
            self.transport.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
            return
        with (self.server.root / name).open("rb", buffering=0) as file:
            length = os.fstat(file.fileno()).st_size
            body = os.pread(file.fileno(), last + 1 - first, first)
        self.server.log.append((name, len(body)))
        extent = f"Content-Length: {len(body)}\r\nContent-Range: bytes {first}-{first + len(body) - 1}/{length}"
        is_cut = luck < self.server.faults
        head = f'HTTP/1.1 206 Partial Content\r\nETag: "1"\r\n{extent}\r\n\r\n'
        self.transport.write(head.encode() + (body[: len(body) // 2] if is_cut else body))
        if is_cut:
            self.transport.close()


@contextlib.contextmanager
def serving(root: Path) -> Iterator[Server]:
    server = Server(root)
    loop = asyncio.new_event_loop()
    listener = loop.run_until_complete(loop.create_server(lambda: Connection(server), "127.0.0.1", 0, backlog=512))
    server.port = listener.sockets[0].getsockname()[1]
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield server
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        listener.close()
        loop.close()
