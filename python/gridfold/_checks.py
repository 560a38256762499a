"""Checks of single arguments, whose errors name the argument."""

from __future__ import annotations

import difflib
import numbers
import os
from collections.abc import Collection, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from . import _native
from .errors import UsageError

Path: TypeAlias = str | os.PathLike[str]


def wrong(name: str, wanted: str, value: object) -> UsageError:
    return UsageError(f"`{name}` must be {wanted}, not {value!r:.80}")


def nearest(name: str, known: Collection[str]) -> str:
    """A line of help for a name that is not known."""
    guess = difflib.get_close_matches(name, known, n=1)
    return f"\n  help: {f'did you mean `{guess[0]}`? ' if guess else ''}There are: {', '.join(known)}"


def expect_only(options: Iterable[str], known: Collection[str]) -> None:
    for name in options:
        if name not in known:
            raise UsageError(f"there is no option `{name}` here{nearest(name, sorted(known))}")


def number(name: str, value: Any) -> float:
    """An f32 means the decimal that it prints as, as any size or origin does."""
    if type(value) is float:
        return value
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise wrong(name, "a number", value)
    return float(str(value) if isinstance(value, np.floating) else value)


def whole(name: str, value: Any, least: int, most: int) -> int:
    """A float will do, as in 1e6."""
    if not (isinstance(value, numbers.Real) and least <= float(value) <= most and float(value).is_integer()):
        raise wrong(name, f"a whole number from {least} to {most:,}", value)
    return int(float(value))


def choice(name: str, value: object) -> bool | None:
    if value is not None and not isinstance(value, bool | np.bool_):
        raise wrong(name, "True, False or None", value)
    return None if value is None else bool(value)


def several(value: Any) -> list[Any]:
    """The items of a sequence, or else the one value."""
    if isinstance(value, np.ndarray):
        return list(value.ravel())
    return [value] if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable) else list(value)


def steps(value: Any) -> list[float]:
    """The steps of x, y and z, from one number or three."""
    given = [number("scale", step) for step in several(value)]
    if len(given) not in (1, 3):
        raise wrong("scale", "one number, or three", value)
    return given * (3 // len(given))


def text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise wrong(name, "a string", value)
    return value


def names(name: str, value: Any) -> list[str]:
    """One string has commas between them, as in the command."""
    if isinstance(value, str):
        return [each.strip() for each in value.split(",")]
    return [text(name, each) for each in several(value)]


def dtype(value: Any) -> np.dtype[Any]:
    """Strings are NumPy's, in which `u8` has 8 bytes."""
    try:
        kind: np.dtype[Any] = np.dtype(value)
    except TypeError:
        raise wrong("dtype", "a NumPy type, such as 'float32' or 'uint16'", value) from None
    return kind


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def path(name: str, value: Any) -> str:
    if not is_path(value):
        raise wrong(name, "a path", value)
    return os.path.expanduser(os.fsdecode(value))


def absolute(name: str) -> str:
    """A name for the same file that does not depend on the current folder."""
    return name if _native.is_url(name) else os.path.abspath(name)


def mapping(name: str, value: Any) -> list[tuple[str, Any]]:
    if not isinstance(value, Mapping):
        raise wrong(name, "a dictionary", value)
    return [(text(f"a key of {name}", key), item) for key, item in value.items()]


def crs(value: Any) -> str:
    """Takes a code, WKT, or the objects of pyproj and rasterio."""
    if hasattr(value, "to_wkt"):
        return str(value.to_wkt())
    return f"EPSG:{value}" if isinstance(value, numbers.Integral) else text("crs", value)
