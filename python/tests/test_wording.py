"""Errors and notes give Python's advice, and never the command's."""

import inspect
import re

import gridfold
import numpy as np
import pytest
from gridfold import _wording
from support import PROJECT, cloud

POINTS = cloud()
OF_THE_COMMAND = re.compile(r"(?<![\w-])--[a-z]|`gridfold [a-z]|(?<!\S)-o\b")
#: These pass options to a compiler.
COMPILER_OPTION = re.compile(r"-o|--(version|gpu-architecture=.*|fmad=.*|std=.*)")
#: A comment, a character, or the content of a string.
TOKEN = re.compile(r"""//[^\n]*|'(?:[^'\\]|\\.)'|r#"(?:.*?)"#|"((?:[^"\\]|\\.)*)\"""", re.DOTALL)


def messages():
    """Every string in the library, less its tests and its command, with a word for whatever is filled in."""
    for path in (PROJECT / "src").rglob("*.rs"):
        if "command" not in path.relative_to(PROJECT).parts and path.stem != "tests":
            code = path.read_text(encoding="utf-8").split("#[cfg(test)]\nmod tests {")[0]
            for text in filter(None, TOKEN.findall(code)):
                yield re.sub(r"\{\w*\}", "12", re.sub(r"\\\n\s*", "", text)).replace("\\n", "\n")


def test_every_message_of_the_library_is_reworded():
    advice = [text for text in messages() if OF_THE_COMMAND.search(text) and not COMPILER_OPTION.fullmatch(text)]
    assert len(advice) > 30
    assert [text for text in map(_wording.for_python, advice) if OF_THE_COMMAND.search(text)] == []


def test_every_keyword_that_is_advised_exists():
    takers = gridfold.grid, gridfold.thin, gridfold.Grid.save
    known = {
        *gridfold.options.GridOptions.__annotations__,
        *gridfold.options.GroundOptions.__annotations__,
        *gridfold.options.PointsOptions.__annotations__,
        *gridfold.options.RasterOptions.__annotations__,
        *(p for each in takers for p in inspect.signature(each).parameters),
    }
    assert {name.replace("-", "_") for name in _wording.KEYWORDS} | set(_wording.RENAMED.values()) <= known
    assert set(inspect.signature(gridfold.Files).parameters) >= _wording.READING


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("give them with --table gain=FILE", "give them with `tables={'gain': FILE}`"),
        ("use `--derive 'r=hypot(x, y)'` first", "use `derive={'r': 'hypot(x, y)'}` first"),
        ("allow more --memory, or use --device cuda.", "allow more `memory=`, or use `device='cuda'`."),
        ("--origin -0.5 labels it", "`origin=-0.5` labels it"),
        ("with --decimal comma or --skip-bad", "with `Files(decimal='comma')` or `Files(skip_bad=True)`"),
        ("cannot read a--cell.laz or x/--skip-bad", "cannot read a--cell.laz or x/--skip-bad"),
        ("      while (n) --cell;", "      while (n) --cell;"),
    ],
)
def test_rewording(theirs, ours):
    assert _wording.for_python(theirs) == ours


def test_errors_notes_and_warnings_are_reworded(tmp_path):
    with pytest.raises(gridfold.UsageError, match="`ground=FILE` would add it"):
        gridfold.grid(POINTS, cell=1, stats="max(height)")
    with pytest.raises(gridfold.UsageError, match="`derive="):
        gridfold.grid(POINTS, cell=1, axes=["x + y"])
    classes = {"kind": np.arange(3, dtype="u1")}
    job = {"axes": "kind", "cell": 1, "stats": "count"}
    assert any("`origin=-0.5`" in note for note in gridfold.grid(classes, **job).report["notes"])
    with pytest.warns(UserWarning, match="`crs=`"):
        gridfold.thin(POINTS, cell=1, crs=2154, output=tmp_path / "thin.ply")
