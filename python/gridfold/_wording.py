"""The library's errors and notes name the command's options. This names Python's in their place."""

from __future__ import annotations

import json
import re
from typing import Any

#: The options that are keywords of the same name.
KEYWORDS = """axes bounds buffers cell checkpoint checkpoint-every clip
    cog compress crs decode derive device dtype fill first-index like nodata split
    ground keep kernel lookup memory narrow origin radius scale segment set shape threads timeline where wrap
    ground-cell slope threshold window
    zones""".split()  # noqa: SIM905
RENAMED = {"param": "params", "stat": "stats", "table": "tables"}
DICTIONARIES = {"derive", "param", "set", "table"}
#: The options of reading that take a value, which are keywords of `Files`.
READING = {"columns", "decimal", "raw"}

#: Advice that is more than an option, each before any that it contains.
PHRASES = {
    "`gridfold grid INPUT ... -o NAME.gridfold`": "`grid.save('NAME.gridfold')`",
    "`gridfold grid --skip-bad` with those columns": "a grid of those columns of `Files(skip_bad=True)`",
    "`--axes COLUMN --stat count`": "`axes=COLUMN, stats='count'`",
    "`gridfold devices`": "`gridfold.devices()`",
    "`gridfold info`": "`Files.range`",
    "`gridfold merge`": "`gridfold.merge`",
    "--dry-run": "`gridfold.plan`",
    "--keep-text": "`keep_text`",
    "--read-all": "`Files(read_all=True)`",
    "--report": "`report['skipped']`",
    "--skip-bad": "`Files(skip_bad=True)`",
}

_NAMES = "|".join(sorted([*KEYWORDS, *RENAMED, *READING], key=len, reverse=True))
_VALUE = r"'[^'\n]*'|\w+=\w+|[A-Z]{2,}(?:,[A-Z]+)*\b|-?\d[\w.,]*(?<![.,])|(?:comma|point|cuda|cpu|gpu)\b"
#: An option at the start of a word, with any value, and any backticks around them.
OPTION = re.compile(rf"(?<![^\s(`])(`)?--({_NAMES})(?![\w-])(?: ({_VALUE}))?(?(1)`)")
#: A compiler's complaints quote the user's source, in which `--cell` means something else.
SOURCE_LINE = re.compile(r"[;{}]\s*$|^\s*\d+ \|")


def for_python(text: str) -> str:
    return "\n".join(line if SOURCE_LINE.search(line) else _reworded(line) for line in text.split("\n"))


def report(text: str) -> dict[str, Any]:
    """A report or a plan, from its JSON."""
    fields: dict[str, Any] = json.loads(text)
    fields["notes"] = [for_python(note) for note in fields["notes"]]
    return fields


def _reworded(line: str) -> str:
    for theirs, ours in PHRASES.items():
        line = re.sub(rf"(?<![^\s(]){re.escape(theirs)}(?![\w-])|`{re.escape(theirs)}`", ours, line)
    return OPTION.sub(_keyword, line)


def _keyword(found: re.Match[str]) -> str:
    _, option, value = found.groups()
    keyword = RENAMED.get(option, option.replace("-", "_"))
    if value is None:
        written = ""
    elif option in DICTIONARIES and "=" in value:
        name, _, item = value.strip("'").partition("=")
        written = f"{{{_literal(name)}: {_literal(item)}}}"
    else:
        written = _literal(value.strip("'"))
    return f"`Files({keyword}={written})`" if option in READING else f"`{keyword}={written}`"


def _literal(value: str) -> str:
    """Numbers, and the capitals that stand for any value, need no quotes."""
    if re.fullmatch(r"[A-Z,]{2,}|[-\d.,e]+", value) and value != "e":
        return f"({value.replace(',', ', ')})" if "," in value else value
    return repr(value)
