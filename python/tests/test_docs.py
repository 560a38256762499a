"""The examples run, and the public interface is the one that api.txt lists.

Whatever is in that list must keep working in every later release. After adding to the interface, run this file to
write the list again.
"""

import dataclasses
import doctest
import importlib
import inspect
import re
from pathlib import Path

import gridfold
import pytest
from support import PROJECT, examples, needs_a_real_gpu, python

LISTING = Path(__file__).with_name("api.txt")
PROTOCOLS = re.compile("__(cuda.*|dlpack.*|enter|exit|getitem|iter|len|reduce)__")


def signature(function):
    return str(inspect.signature(function)).replace("'", "")


def members(kind):
    for name, annotation in vars(kind).get("__annotations__", {}).items():
        if not name.startswith("_"):
            yield f"{name}: {getattr(annotation, '__forward_arg__', annotation)}"
    for name, member in sorted(vars(kind).items()):
        if name.startswith("_") and not PROTOCOLS.fullmatch(name):
            continue
        if inspect.isfunction(member) or isinstance(member, classmethod):
            yield name + signature(getattr(kind, name))
        elif getter := getattr(member, "fget", getattr(member, "func", None)):
            yield f"{name}: {getter.__annotations__['return']}"


def listing():
    for module in map(importlib.import_module, ["gridfold", "gridfold.dask", "gridfold.options"]):
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            assert thing.__doc__, path
            if not inspect.isclass(thing):
                yield path + signature(thing)
                continue
            made_by_users = "__init__" in vars(thing) and not dataclasses.is_dataclass(thing)
            made_by_users = made_by_users and ": _" not in signature(thing)
            bases = ", ".join(base.__name__ for base in thing.__bases__)
            yield f"{path}{signature(thing) if made_by_users else ''} < {bases}"
            yield from (f"{path}.{member}" for member in members(thing))


def test_the_public_interface_is_as_listed():
    assert list(listing()) == LISTING.read_text().splitlines()


def test_the_package_has_the_librarys_version():
    assert f'\nversion = "{gridfold.__version__}"\n' in (PROJECT / "Cargo.toml").read_text()


@pytest.mark.parametrize("module", ["gridfold", "gridfold._jobs"])
def test_docstrings(module):
    failed, tried = doctest.testmod(importlib.import_module(module))
    assert tried and not failed


def test_the_docs(tmp_path, compiler):
    """test_gpu.py runs the examples that need Numba or torch."""
    source = "\n".join(block for block in examples("docs/python.md") if not needs_a_real_gpu(block))
    assert "recommended" in python(source, folder=tmp_path)
    assert {"top.tif", "thin.laz", "first.gridfold"} <= {path.name for path in tmp_path.iterdir()}


@pytest.mark.parametrize(("page", "blocks"), [("README.md", 1), ("docs/compare.md", 2)])
def test_the_examples_on_other_pages(page, blocks, tmp_path):
    ours = [block for block in examples(page) if "import gridfold" in block]
    assert len(ours) == blocks
    for block in ours:
        python(block, folder=tmp_path)


if __name__ == "__main__":
    LISTING.write_text("".join(f"{line}\n" for line in listing()))
