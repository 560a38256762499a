"""The emulated driver itself: it puts work off as a GPU may, so the other tests would notice a missing wait."""

import ctypes
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from support import Driver, command

# Hundreds of segments, so that every staging buffer and pinned slot is reused many times.
JOB = "grid synthetic:50000 --cell 125 --bounds 0,0,1000,1000 --stat count,max(z) --segment 250 --threads 2 -o -"
NON_BLOCKING = 1
NOT_READY = 600
# The driver runs a stream ahead now and then, so a test of what it puts off tries this many times.
TRIES = 50


@pytest.fixture(autouse=True)
def emulated(emulator, with_gpu, monkeypatch):
    if not emulator:
        pytest.skip("there is a real GPU, so the emulated one is not in use")
    for name, value in with_gpu.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="module")
def answer(tmp_path_factory):
    return command(f"{JOB} --device cpu", tmp_path_factory.mktemp("answer"))[0]


@pytest.mark.parametrize("seed", ["0", "1", "2"])
def test_a_job_is_right_in_any_order_that_its_events_allow(answer, seed, monkeypatch, tmp_path):
    monkeypatch.setenv("EMULATOR_SEED", seed)
    assert command(f"{JOB} --device cuda", tmp_path)[0] == answer


@pytest.mark.parametrize("ignored", ["waits", "queries"])
def test_a_job_is_wrong_without_its_events(answer, ignored, monkeypatch):
    monkeypatch.setenv("EMULATOR_IGNORE", ignored)
    words = [sys.executable, "-m", "gridfold", *JOB.split(), "--device", "cuda"]
    done = subprocess.run(words, capture_output=True, text=True, timeout=120)
    # A download that is read too soon gives counts that make no sense, on which the job may fail.
    assert done.returncode != 0 or done.stdout != answer


class Resources:
    """A byte of device memory, a byte of pinned memory, two streams and an event."""

    def __init__(self, driver):
        self.driver = driver
        self.device = driver.make("cuMemAlloc_v2", 1)
        self.pinned = driver.make("cuMemHostAlloc", 1, 0)
        self.streams = [driver.make("cuStreamCreate", NON_BLOCKING) for _ in range(2)]
        self.event = driver.make("cuEventCreate", 0)

    def free(self):
        self.driver.call("cuCtxSynchronize")
        self.driver.call("cuMemFree_v2", self.device)
        self.driver.call("cuMemFreeHost", self.pinned)
        for stream in self.streams:
            self.driver.call("cuStreamDestroy_v2", stream)
        self.driver.call("cuEventDestroy_v2", self.event)

    def write(self, value, stream):
        self.driver.call("cuMemsetD8Async", self.device, value, 1, stream)

    def read(self, stream):
        value = ctypes.c_uint8()
        self.driver.call("cuMemcpyDtoHAsync_v2", ctypes.addressof(value), self.device, 1, stream)
        return value.value


@pytest.fixture
def gpu():
    with Driver() as driver:
        gpu = Resources(driver)
        yield gpu
        gpu.free()


def test_a_stream_sees_anothers_work_only_if_it_must(gpu):
    def always_sees(writer, reader, *, waits=False):
        seen = []
        for value in range(TRIES):
            gpu.write(value, writer)
            if waits:
                gpu.driver.call("cuEventRecord", gpu.event, writer)
                gpu.driver.call("cuStreamWaitEvent", reader, gpu.event, 0)
            seen.append(gpu.read(reader))
            gpu.driver.call("cuCtxSynchronize")
        return seen == list(range(TRIES))

    first, second = gpu.streams
    default, legacy, per_thread = 0, 1, 2
    for writer, reader in (first, second), (first, legacy), (default, first), (first, per_thread):
        assert not always_sees(writer, reader)
        assert always_sees(writer, reader, waits=True)
    for writer, reader in (first, first), (default, legacy), (legacy, per_thread), (per_thread, default):
        assert always_sees(writer, reader)


def test_an_upload_reads_pinned_memory_late_and_pageable_memory_at_once(gpu):
    def values_uploaded(source):
        seen = set()
        for _ in range(TRIES):
            ctypes.memset(source, 1, 1)
            gpu.driver.call("cuMemcpyHtoDAsync_v2", gpu.device, source, 1, gpu.streams[0])
            ctypes.memset(source, 2, 1)
            seen.add(gpu.read(gpu.streams[0]))
        return seen

    pageable = np.zeros(1, "u1")
    assert values_uploaded(pageable.ctypes.data) == {1}
    assert 2 in values_uploaded(gpu.pinned)


def test_polling_an_event_makes_progress(gpu):
    statuses = set()
    for value in range(TRIES):
        gpu.write(value, gpu.streams[0])
        gpu.driver.call("cuMemcpyDtoHAsync_v2", gpu.pinned, gpu.device, 1, gpu.streams[0])
        gpu.driver.call("cuEventRecord", gpu.event, gpu.streams[0])
        statuses.update(gpu.driver.status("cuEventQuery", gpu.event) for _ in range(10))
        assert ctypes.string_at(gpu.pinned, 1)[0] == value
    assert statuses == {0, NOT_READY}


@pytest.mark.parametrize(("free", "kind"), [("cuMemFree_v2", "device"), ("cuMemFreeHost", "pinned")])
def test_freeing_what_a_queued_copy_uses_aborts(free, kind):
    source = f"""
        import resource, support
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with support.Driver() as driver:
            for _ in range({TRIES}):
                device, pinned = driver.make("cuMemAlloc_v2", 1), driver.make("cuMemHostAlloc", 1, 0)
                driver.call("cuMemcpyHtoDAsync_v2", device, pinned, 1, 0)
                driver.call("{free}", {kind})
    """
    words = [sys.executable, "-c", textwrap.dedent(source)]
    done = subprocess.run(words, cwd=Path(__file__).parent, capture_output=True, text=True, timeout=120)
    assert done.returncode == -signal.SIGABRT
    assert f"freed {kind} memory that" in done.stderr
