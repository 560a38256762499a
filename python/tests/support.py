"""Made-up points, a naive reference that shares no code with the product, and the emulated GPU."""

import ctypes
import functools
import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

PROJECT = Path(__file__).parents[2]
REQUIRE_GPU = os.environ.get("GRIDFOLD_TEST_GPU", "0") != "0"
REQUIRE_TOOLS = "GRIDFOLD_REQUIRE_TOOLS" in os.environ
HAS_COMPILER = shutil.which("c++") is not None
STATS = {"top": "max(z)", "n": "count"}
BOUNDS = (0, 0, 16, 12)


def cloud(points=5000, seed=0):
    """Eighths, so that every numeric type and every sum is exact."""
    random = np.random.default_rng(seed)
    return {name: random.integers(0, 8 * end, points) / 8 for name, end in zip("xyz", (16, 12, 100), strict=True)}


def expect_top_and_count(grid, points):
    x, y, z = (np.asarray(points[name], float) for name in "xyz")
    cells = np.floor(y).astype(int), np.floor(x).astype(int)
    top, count = np.full((12, 16), np.nan), np.zeros((12, 16))
    np.fmax.at(top, cells, z)
    np.add.at(count, cells, 1)
    np.testing.assert_array_equal(grid["top"], top)
    np.testing.assert_array_equal(grid["n"], count)


def tops(points, values):
    """The greatest value in each cell of `BOUNDS`. Those of a vector are `[element, y, x]`."""
    top = np.full((12, 16, *values.shape[1:]), np.nan)
    np.fmax.at(top, (points["y"].astype(int), points["x"].astype(int)), values)
    return np.moveaxis(top, (0, 1), (-2, -1))


def batches(points, size):
    for start in range(0, len(points["x"]), size):
        yield {name: values[start : start + size] for name, values in points.items()}


def records(points):
    return np.rec.fromarrays(list(points.values()), names=list(points)).view(np.ndarray)


def python(source, *, variables=None, folder=None):
    """Runs a program in a new process, and returns what it printed."""
    words, environment = [sys.executable, "-c", textwrap.dedent(source)], os.environ | (variables or {})
    done = subprocess.run(words, env=environment, cwd=folder, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", (PROJECT / page).read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def needs_a_real_gpu(example):
    return "import numba" in example or "import torch" in example


@functools.cache
def has_gpu():
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return driver.cuInit(0) == 0


def install_emulator(folder):
    if sys.platform != "linux" or not HAS_COMPILER:
        return None
    shutil.copytree(PROJECT / "tests/emulator", folder, dirs_exist_ok=True)
    for source, library in ("driver.cpp", "libcuda.so.1"), ("nvrtc.cpp", "libnvrtc.so.12"):
        options = ["-std=c++17", "-O2", "-shared", "-fPIC", "-U_FORTIFY_SOURCE", f"-Wl,-soname,{library}"]
        subprocess.run(["c++", *options, f'-DFOLDER="{folder}"', source, "-o", library, "-ldl"], cwd=folder, check=True)
    os.environ["GRIDFOLD_NVRTC"] = str(folder)
    # Once loaded, it answers to its bare name.
    ctypes.CDLL(str(folder / "libcuda.so.1"))
    return folder


class Driver:
    """The emulated driver with its context current, as another CUDA library in the process would use it."""

    def __enter__(self):
        self.library = ctypes.CDLL("libcuda.so.1")
        self.call("cuCtxPushCurrent_v2", self.make("cuDevicePrimaryCtxRetain", 0))
        return self

    def __exit__(self, *_):
        self.make("cuCtxPopCurrent_v2")
        self.call("cuDevicePrimaryCtxRelease_v2", 0)

    def status(self, function, *arguments):
        """Each argument is an integer or an address."""
        return self.library[function](*map(ctypes.c_uint64, arguments))

    def call(self, function, *arguments):
        assert self.status(function, *arguments) == 0, function

    def make(self, function, *arguments):
        """Calls a function that gives a handle or an address through its first parameter."""
        made = ctypes.c_uint64()
        self.call(function, ctypes.addressof(made), *arguments)
        return made.value


def fetch(view):
    """A copy on the host of a `DeviceArray`, made on the stream that it names."""
    if has_gpu():
        import cupy

        return cupy.asarray(view).get()
    described = view.__cuda_array_interface__
    values = np.empty(described["shape"], described["typestr"])
    if not values.size:
        return values
    with Driver() as driver:
        # A copy to pageable memory is complete when the call returns.
        driver.call(
            "cuMemcpyDtoHAsync_v2", values.ctypes.data, described["data"][0], values.nbytes, described["stream"]
        )
    return values


def command(line, folder, status=0):
    """Runs the `gridfold` command, and returns its standard output and standard error."""
    words = [sys.executable, "-m", "gridfold", *shlex.split(line)]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stderr
    return done.stdout, done.stderr
