"""Living in a Python process: the GIL, signals, progress, threads and forks."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import gridfold
import pytest
from support import STATS, batches, cloud, expect_top_and_count, python

POINTS = cloud()
posix = pytest.mark.skipif(os.name != "posix", reason="it needs fork, signals or a pseudo-terminal")


def test_other_threads_run_during_a_job():
    """The job would take hours, and stops only when another thread has seen it start."""
    started, seen = threading.Event(), threading.Event()
    threading.Thread(target=lambda: started.wait() and seen.set(), daemon=True).start()

    def watch(progress):
        if seen.is_set():
            raise TimeoutError(progress)
        started.set()

    with pytest.raises(TimeoutError) as raised:
        gridfold.grid("synthetic:1000G", cell=10, device="cpu", progress=watch)
    assert 0 < raised.value.args[0].points < raised.value.args[0].total == 10**12


def test_threads_share_a_session(device):
    with gridfold.Session(device=device) as session, ThreadPoolExecutor(4) as pool:
        for grid in pool.map(lambda _: session.grid(batches(POINTS, 999), cell=1, stats=STATS), range(8)):
            expect_top_and_count(grid, POINTS)


@posix
@pytest.mark.parametrize(
    "job",
    [
        "gridfold.grid('synthetic:1000G', cell=10, device='cpu', progress=announce)",
        "gridfold.thin('synthetic:1000G', cell=10, device='cpu', progress=announce)",
        "gridfold.grid((announce() or time.sleep(999) for _ in 'x'), cell=1)",
        # A pipe that nobody writes to.
        "os.mkfifo('pipe'); threading.Timer(0.2, announce).start(); gridfold.grid('pipe', cell=1)",
    ],
)
def test_ctrl_c_ends_an_endless_job(job, tmp_path):
    source = f"""
import gridfold, os, signal, threading, time
signal.signal(signal.SIGINT, signal.default_int_handler)
announce = lambda *_: print('running', flush=True)
try:
    {job}
except KeyboardInterrupt:
    print(gridfold.grid('synthetic:10', shape=(1, 1), stats='count')['count'].item())
"""
    with subprocess.Popen([sys.executable, "-c", source], stdout=subprocess.PIPE, text=True, cwd=tmp_path) as child:
        try:
            assert child.stdout.readline() == "running\n"
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=30)[0].split()[-1] == "10.0"
        finally:
            child.kill()


def test_an_interrupted_job_resumes_from_its_checkpoint(tmp_path):
    options = {"cell": 100, "stats": "count, last", "device": "cpu", "checkpoint": tmp_path / "saved"}

    def interrupt(progress):
        if progress.points:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        gridfold.grid("synthetic:100M", progress=interrupt, **options)
    assert 0 < gridfold.Grid.open(tmp_path / "saved")["count"].sum() < 10**8
    resumed = gridfold.grid("synthetic:100M", checkpoint_every=60, **options)
    assert resumed["count"].sum() == 10**8 and any("resum" in note for note in resumed.report["notes"])


def test_progress_reaches_the_end():
    seen = []
    gridfold.grid(POINTS, cell=1, progress=seen.append)
    assert seen[-1] == gridfold.Progress(pass_number=2, points=5000, total=5000)


@pytest.mark.parametrize("place", ["log", "terminal", "notebook"])
def test_the_bar_shows_only_where_somebody_looks(place, monkeypatch, capsys):
    import tqdm.auto  # noqa: F401  It must not see the stand-in for IPython.

    class Notebook:
        kernel = None

        def get_ipython(self):
            return self

    monkeypatch.setattr("gridfold._progress.DELAY", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: place == "terminal")
    if place == "notebook":
        monkeypatch.setitem(sys.modules, "IPython", Notebook())
    gridfold.grid(POINTS, cell=1)
    assert ("pass 2: 100%" in capsys.readouterr().err) == (place != "log")
    gridfold.grid(POINTS, cell=1, progress=False)
    assert capsys.readouterr().err == ""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_importing_and_small_jobs_load_no_driver_and_no_large_library(with_gpu):
    source = """
        import gridfold, sys
        loaded = lambda: 'libcuda' in open('/proc/self/maps').read()
        gridfold.grid('synthetic:1k', cell=100)
        print(loaded(), {'pandas', 'xarray', 'matplotlib', 'dask', 'tqdm'} & set(sys.modules))
        gridfold.devices()
        print(loaded())
    """
    assert python(source, variables=with_gpu) == "False set()\nTrue\n"


@posix
def test_after_a_fork_the_cpu_works_and_cuda_says_why_not(with_gpu, tmp_path):
    source = """
        import gridfold, os
        def total(run):
            grid = run('synthetic:10k', cell=10, stats='count, median')
            grid.save('out.tif')
            return grid['count'].sum()
        cpu, gpu = gridfold.Session(device='cpu'), gridfold.Session(device='cuda')
        total(cpu.grid)
        if os.fork() == 0:
            print(total(cpu.grid), total(gridfold.grid), flush=True)
            for use in lambda: total(gpu.grid), lambda: gridfold.Session(device='cuda'):
                try:
                    use()
                except gridfold.DeviceError as error:
                    print('after a fork' in str(error) and 'spawn' in str(error), flush=True)
            os._exit(0)
        os.wait()
        print(gpu.grid('synthetic:10k', cell=10, stats='count')['count'].sum())
    """
    assert python(source, variables=with_gpu, folder=tmp_path).split() == [
        "10000.0",
        "10000.0",
        "True",
        "True",
        "10000.0",
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="the emulator is for Linux")
def test_nvrtc_is_found_in_an_environment_that_is_not_activated(emulator, with_gpu, tmp_path):
    if not emulator:
        pytest.skip("it needs the emulator's NVRTC, to tell it from the machine's own")
    folder = tmp_path / "nvidia/cuda_nvrtc/lib"
    folder.mkdir(parents=True)
    (tmp_path / "nvidia/__init__.py").touch()
    (folder / "libnvrtc.so.12").symlink_to(emulator / "libnvrtc.so.12")
    source = "import gridfold; print(gridfold.devices()[1].description)"
    assert str(folder) in python(source, variables=with_gpu | {"GRIDFOLD_NVRTC": ""}, folder=tmp_path)
