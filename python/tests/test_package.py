"""The crate and the source archive hold what a build needs, and the package works with no compiler.

Nothing here compiles. scripts/wheel.sh builds a wheel from the archive, and checks that.
"""

import os
import re
import shutil
import subprocess
import sys
import tarfile

from support import PROJECT, command, examples, python

# A file that is named by a literal, relative to the Rust file that names it.
INCLUDED = re.compile(r'include_(?:str|bytes)!\(\s*"([^"]+)"')


def files(*patterns):
    return {path.relative_to(PROJECT).as_posix() for pattern in patterns for path in PROJECT.glob(pattern)}


def with_included(sources):
    """These files, and those that the Rust among them includes."""
    needed = set(sources)
    for source in sources:
        if source.endswith(".rs"):
            names = INCLUDED.findall((PROJECT / source).read_text(encoding="utf-8"))
            needed |= {os.path.normpath(os.path.join(source, "..", name)).replace(os.sep, "/") for name in names}
    return needed


def crate_sources():
    """A macro includes the kernels, so they are listed here."""
    rust = files("src/**/*.rs", "examples/*.rs", "benches/**/*.rs", "tests/**/*.rs")
    return with_included(rust) | files("kernels/*/**/*.*") | {"Cargo.toml", "Cargo.lock", "LICENSE"}


def output_of(*words):
    done = subprocess.run(words, cwd=PROJECT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_crate_holds_every_file_that_its_code_includes():
    listed = set(output_of("cargo", "package", "--list", "--locked", "--allow-dirty").splitlines())
    needed = crate_sources()
    assert {"README.md", "examples/weighted.cu", "kernels/fold/fold.cu"} <= needed
    assert needed - listed == set()


def test_the_source_archive_holds_the_crate_and_the_package(tmp_path):
    output_of(sys.executable, "-m", "maturin", "sdist", "--out", tmp_path)
    (path,) = tmp_path.glob("*.tar.gz")
    with tarfile.open(path) as archive:
        listed = {name.split("/", 1)[1] for name in archive.getnames()}
    package = files("python/src/**/*.rs", "python/gridfold/**/*.py", "python/gridfold/*.pyi")
    needed = crate_sources() | with_included(package) | {"python/Cargo.toml", "python/gridfold/py.typed"}
    assert needed - listed == set()
    assert not any(name.endswith((".so", ".pyd", ".pyc")) for name in listed)
    # The crate is a part of this archive, and 10 MB is the most that may be published as a crate.
    assert path.stat().st_size < 10_000_000


def test_only_a_users_kernel_needs_a_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CXX", raising=False)
    for example in examples("README.md"):
        python(example, folder=tmp_path)

    job = "grid synthetic:1k --cell 500 --device cpu -o -"
    command(f"{job} --stat 'mean(z), p95(z)'", tmp_path)
    shutil.copy(PROJECT / "examples/weighted.cu", tmp_path)
    _, refusal = command(f"{job} --kernel weighted.cu", tmp_path, status=1)
    assert "no C++ compiler was found" in refusal
