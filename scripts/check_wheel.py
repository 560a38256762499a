"""Checks a wheel: its platform tag, what it holds, and that it works where there is no compiler.

scripts/wheel.sh runs this. It needs auditwheel.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import venv
import zipfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]


def require(condition: object, fault: str) -> None:
    if not condition:
        sys.exit(f"error: {fault}")


def check_tag(wheel: Path) -> None:
    """`auditwheel show` succeeds whatever it finds, so its verdict is compared with the tags in the wheel's name."""
    report = subprocess.check_output([sys.executable, "-m", "auditwheel", "show", "--json", wheel])
    found = json.loads(report)["overall_tag"]
    claimed = wheel.stem.split("-")[-1].split(".")
    require(found.startswith("manylinux") and found in claimed, f"auditwheel finds that {wheel.name} is for {found}")
    print(f"auditwheel finds that it is for {found}")


def check_contents(wheel: Path, private_folders: list[str]) -> None:
    with zipfile.ZipFile(wheel) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    require(any(name.endswith(".dist-info/licenses/LICENSE") for name in files), "the wheel lacks the licence")
    for name, content in files.items():
        require(re.match(r"gridfold(/|-[^/]*\.dist-info/)", name), f"the wheel holds {name}, outside the package")
        for folder in private_folders:
            require(os.fsencode(os.path.join(folder, "")) not in content, f"the wheel's {name} names {folder}")
    print("It holds the package and the licence, and names none of the build's folders")


def check_use(wheel: Path, folder: Path) -> None:
    """Installs the wheel in a new environment, whose programs are then the only ones on `PATH`."""
    venv.create(folder / "venv", symlinks=True, with_pip=True)
    unwanted = {"CXX", "PYTHONHOME", "PYTHONPATH"}
    variables = {name: value for name, value in os.environ.items() if name not in unwanted}
    variables |= {"PATH": str(folder / "venv/bin"), "GRIDFOLD_CACHE": str(folder / "cache")}

    def run(*words: str | Path, status: int = 0) -> str:
        done = subprocess.run(words, cwd=folder, env=variables, capture_output=True, text=True)
        require(done.returncode == status, f"{words} ended with status {done.returncode}:\n{done.stderr}")
        return done.stdout + done.stderr

    run("pip", "install", "--only-binary", ":all:", wheel)

    readme = (PROJECT / "README.md").read_text(encoding="utf-8")
    examples = re.findall(r"^```python\n(.*?)^```", readme, re.MULTILINE | re.DOTALL)
    require(examples, "the README has no Python example")
    for example in examples:
        run("python", "-c", example)

    job = ["gridfold", "grid", "synthetic:100k", "--cell", "5", "--device", "cpu"]
    # Zstandard is C code, which another compiler has built.
    run(*job, "--stat", "count,mean(z),p95(z)", "--compress", "zstd", "-o", "statistics.tif")
    require((folder / "statistics.tif").read_bytes().startswith(b"II"), "the command wrote no GeoTIFF")

    # A user's kernel on the CPU is the one thing that needs a compiler. Its refusal shows that none was within reach.
    refusal = run(*job, "--kernel", PROJECT / "examples/weighted.cu", "-o", "kernel.tif", status=1)
    require("no C++ compiler was found" in refusal, f"a kernel with no compiler was refused with:\n{refusal}")
    print("Installed with no compiler, it runs the README's example and the command")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("--private", nargs="*", default=[], metavar="FOLDER", help="folders that it must not name")
    arguments = parser.parse_args()
    wheel = arguments.wheel.resolve()
    check_tag(wheel)
    check_contents(wheel, arguments.private)
    with tempfile.TemporaryDirectory() as folder:
        check_use(wheel, Path(folder))


if __name__ == "__main__":
    main()
