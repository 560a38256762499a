"""What `clip` and `zones` take: a path, GeoJSON as a mapping, or anything with `__geo_interface__`."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from . import _checks as check


@dataclass(frozen=True)
class GeoJson:
    """The native module reads this field."""

    text: str


PolygonSpec: TypeAlias = str | GeoJson


def one(option: str, value: Any) -> PolygonSpec:
    if isinstance(value, GeoJson):
        return value
    if isinstance(value, str) and value.lstrip().startswith("{") and not os.path.exists(value):
        return GeoJson(value)
    if check.is_path(value):
        return check.path(option, value)
    document: dict[str, Any]
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1):
        document = {"type": "FeatureCollection", "features": [_feature(option, each) for each in value]}
    else:
        document = _mapping(option, value)
    # GeoPandas leaves its system out of its GeoJSON.
    if (crs := getattr(value, "crs", None)) is not None:
        document["crs"] = {"type": "name", "properties": {"name": check.crs(crs)}}
    try:
        return GeoJson(json.dumps(document, allow_nan=False, default=_plain))
    except (ValueError, TypeError):
        return GeoJson(json.dumps(_without_nan(document)))


def portable(polygons: PolygonSpec | None) -> PolygonSpec | None:
    """The same polygons, whatever folder a process is in."""
    return check.absolute(polygons) if isinstance(polygons, str) else polygons


def _mapping(option: str, value: Any) -> dict[str, Any]:
    mapping = getattr(value, "__geo_interface__", value)
    if not isinstance(mapping, Mapping):
        raise check.wrong(option, "a path, a GeoJSON mapping, or an object with `__geo_interface__`", value)
    return dict(mapping)


def _feature(option: str, value: Any) -> dict[str, Any]:
    mapping = None if value is None else _mapping(option, value)
    return mapping if mapping and mapping.get("type") == "Feature" else {"type": "Feature", "geometry": mapping}


def _plain(value: Any) -> Any:
    """What stands in JSON for a value of a type that JSON lacks."""
    if hasattr(value, "__geo_interface__"):
        return value.__geo_interface__
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def _without_nan(value: Any) -> Any:
    """The value in JSON's types, with `None` for each number that is not finite."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {str(name): _without_nan(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(each) for each in value]
    return value if isinstance(value, str | int | None) else _without_nan(_plain(value))
