"""laspy's `LasData` as a LAS file in memory. The library's own reader then gives the same answer as from the file."""

from __future__ import annotations

import copy
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._files import reading

#: The users of the records that describe how a file was compressed or indexed.
OF_THE_FILE = ("copc", "laszip encoded")


def opened(clouds: Sequence[Any], crs: str | None) -> _native.Files:
    """The header's box is not kept up as points are changed, so nothing is skipped by it."""
    names = ["LasData"] if len(clouds) == 1 else [f"LasData {number}" for number in range(len(clouds))]
    return _native.open_memory(list(zip(names, map(_pieces, clouds), strict=True)), reading(crs=crs, read_all=True))


def _pieces(las: Any) -> list[NDArray[np.uint8]]:
    """The header, the records where they lie, and the extended records."""
    records = np.ascontiguousarray(las.points.array).view(np.uint8)
    header = copy.deepcopy(las.header)
    header.vlrs[:] = [record for record in header.vlrs if record.user_id not in OF_THE_FILE]
    header.are_points_compressed = False
    header.point_count = len(las.points)
    header.scales = las.points.scales
    header.offsets = las.points.offsets
    header.start_of_waveform_data_packet_record = 0

    extended = type(header.vlrs)(record for record in las.evlrs or () if record.user_id not in OF_THE_FILE)
    header.number_of_evlrs = len(extended)
    header.start_of_first_evlr = len(_written(header)) + len(records) if extended else 0
    return [_written(header), records, _written(extended, as_extended=True)]


def _written(part: Any, **options: bool) -> NDArray[np.uint8]:
    stream = io.BytesIO()
    part.write_to(stream, encoding_errors="replace", **options)
    return np.frombuffer(stream.getvalue(), np.uint8)
