"""From the options of `ground` to the plain dictionaries that the native module reads."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from . import _checks as check
from . import _layout, _specs
from ._specs import Spec
from .options import GroundFilterOptions, GroundJobOptions, RasterOptions

#: Besides the coordinates, the filter reads those of these columns that the points have.
COLUMNS = "classification noise withheld return_number number_of_returns"


def split(options: Mapping[str, Any]) -> tuple[Spec, Spec]:
    """The job, and the filter with the layout of rasters."""
    job = _specs.given(options, GroundJobOptions)
    numbers = {name: job.pop(name, None) for name in GroundFilterOptions.__annotations__}
    layout = {name: job.pop(name, None) for name in RasterOptions.__annotations__}
    work = {name: None if value is None else check.number(name, value) for name, value in numbers.items()}
    rasters = _layout.spec(job.pop("dtype", None), layout)
    has_cells = not job.keys().isdisjoint(("cell", "shape", "like", "origin"))
    return _specs.job(job) if has_cells else _specs.selection(job), {**work, "rasters": rasters}
