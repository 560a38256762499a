"""Folds more points than fit in GPU memory into a grid.

>>> import gridfold
>>> points = {"x": [0.2, 0.7, 1.5], "y": [0.1, 0.9, 0.5], "z": [3.0, 5.0, 4.0]}
>>> gridfold.grid(points, cell=1.0, stats={"top": "max(z)", "n": "count"})["n"]
array([[2., 1.]])

`Session` keeps a GPU open from job to job, and feeds kernels of your own. `gridfold.dask` spreads a job over a cluster.
"""

from . import _native, _nvrtc
from ._accumulator import Accumulator
from ._device_array import DeviceArray
from ._files import Files
from ._grid import Grid
from ._jobs import bench, devices, grid, ground, map, merge, plan, points, thin
from ._results import Allocation, BenchReport, DeviceInfo, Plan, Thinned
from ._segments import Segment
from ._session import Session
from .errors import DeviceError, Error, InputError, KernelError, OutOfMemoryError, OutputError, UsageError
from .options import Progress

__version__: str = _native.VERSION
__all__ = [
    "Accumulator",
    "Allocation",
    "BenchReport",
    "DeviceArray",
    "DeviceError",
    "DeviceInfo",
    "Error",
    "Files",
    "Grid",
    "InputError",
    "KernelError",
    "OutOfMemoryError",
    "OutputError",
    "Plan",
    "Progress",
    "Segment",
    "Session",
    "Thinned",
    "UsageError",
    "bench",
    "devices",
    "grid",
    "ground",
    "map",
    "merge",
    "plan",
    "points",
    "thin",
]

_nvrtc.announce()
