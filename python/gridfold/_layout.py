"""From the options about rasters to the plain dictionary that the native module reads."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from numpy.typing import DTypeLike

from . import _checks as check
from .options import RasterOptions


def spec(dtype: DTypeLike | None, options: Mapping[str, Any]) -> dict[str, Any]:
    check.expect_only(options, RasterOptions.__annotations__)
    nodata, compress, split = (options.get(name) for name in ("nodata", "compress", "split"))
    if isinstance(nodata, str) and nodata.strip().lower() != "none":
        raise check.wrong("nodata", "a number, or 'none'", nodata)
    return {
        "dtype": None if dtype is None else check.dtype(dtype).name,
        "cog": bool(check.choice("cog", options.get("cog"))),
        "sets_nodata": nodata is not None,
        "nodata": None if isinstance(nodata, str | None) else check.number("nodata", nodata),
        "compress": "deflate" if compress is None else check.text("compress", compress),
        "split": None if split is None else check.number("split", split),
    }
