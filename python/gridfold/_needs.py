"""What a job asks of its points. Arrays of several dimensions can be read in more than one way, and this settles it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

#: A name in quotes, or a bare one that no bracket follows, which would make it a function's.
NAME = re.compile(r'"((?:[^"]|"")*)"|(?<![\w.])([^\W\d]\w*)\b(?!\s*\()')
ELEMENT = re.compile(r"(.+)_\d+")


@dataclass(frozen=True)
class Needs:
    """The default is of work that reads every column."""

    crs: str | None = None
    #: The expressions whose columns give the points' shape: a job's axes, or what a map computes.
    leading: Sequence[str] = ()
    derived: Sequence[tuple[str, str]] = ()
    #: All the job's text that can name a column, or `None` if it reads them all.
    text: str | None = None
    #: Whether arrays are to stay whole, with a point for each row.
    keeps_rows: bool = False

    def may_read(self, name: str) -> bool:
        """It errs towards yes. Defaults, heights and lookups read the coordinates without naming them."""
        return self.text is None or plain(name) in plain(f"x y z {self.text}".replace('""', '"'))

    def leading_columns(self, names: Collection[str]) -> Iterator[tuple[str, bool]]:
        """Those of `names` that the leading expressions read, in order, each with whether it is read as a vector."""
        stored = {plain(name): name for name in names}
        derived = {plain(name): expression for name, expression in self.derived}
        for expression in self.leading:
            yield from _columns_in(expression, names, stored, derived)


def plain(name: str) -> str:
    """A name without its case, spaces and underscores, which is how the library matches names."""
    return "".join(name.replace("_", "").lower().split())


def quoted(name: str) -> str:
    """A name as an expression can hold it, whatever its characters."""
    return '"' + name.replace('"', '""') + '"'


def _columns_in(
    expression: str, names: Collection[str], stored: Mapping[str, str], derived: Mapping[str, str]
) -> Iterator[tuple[str, bool]]:
    for in_quotes, bare in NAME.findall(expression):
        name = bare or in_quotes.replace('""', '"')
        element = ELEMENT.fullmatch(name)
        if plain(name) in derived:
            others = dict(derived)
            yield from _columns_in(others.pop(plain(name)), names, stored, others)
        elif plain(name) in stored:
            yield name if name in names else stored[plain(name)], False
        elif element and plain(element[1]) in stored:
            yield stored[plain(element[1])], True
