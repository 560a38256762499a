#!/usr/bin/env bash
# Builds a source archive and a manylinux wheel, checks the wheel as a user would install it, and puts both in dist/.
#
# It needs Linux, Rust and Python 3.11 or later. The wheel is for this machine's architecture.
# Its tools and its build are kept in target/wheel, apart from .venv and from cargo's other builds.
set -euo pipefail
cd "$(dirname "$0")/.."
mkdir -p "${CARGO_TARGET_DIR:-target}/wheel"
work=$(realpath "${CARGO_TARGET_DIR:-target}/wheel")

echo "== Installing the tools"
[ -x "$work/tools/bin/pip" ] || "${PYTHON:-python3}" -m venv "$work/tools"
# shellcheck disable=SC1091
source "$work/tools/bin/activate"
pip install --quiet 'pip>=25.1'
pip install --quiet --group wheel

echo "== Building the source archive"
rm -rf "$work/dist" "$work/source"
maturin sdist --out "$work/dist"

# The wheel is built from the archive, which shows that the archive is complete.
# The archive's dates never change, so with them cargo would take edited files for ones that it has built.
mkdir "$work/source"
tar --extract --touch --strip-components 1 --directory "$work/source" --file "$work"/dist/*.tar.gz

# Panic messages and C assertions name source files. These flags keep this machine's folders out of the names.
# They replace the caller's flags, which could tie the wheel to this machine's processor.
crates=${CARGO_HOME:-$HOME/.cargo}
toolchain=$(rustc --print sysroot)
rust_flags=("--remap-path-prefix="{"$crates=cargo","$toolchain=rust","$work=build"})
CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${rust_flags[*]}")
CFLAGS=$(printf -- '-ffile-prefix-map=%q ' "$crates=cargo" "$work=build")
export CARGO_ENCODED_RUSTFLAGS CFLAGS CC_SHELL_ESCAPED_FLAGS=1

# Zig compiles the dependencies' C code, and links against glibc 2.17 whichever glibc this machine has.
echo "== Building the wheel"
(cd "$work/source" && maturin build --release --locked --zig --compatibility manylinux2014 --auditwheel check \
    --target-dir "$work/build" --out "$work/dist")

echo "== Checking the wheel"
python scripts/check_wheel.py "$work"/dist/*.whl --private "$crates" "$toolchain" "$work"

mkdir -p dist
rm -f dist/gridfold-*.whl dist/gridfold-*.tar.gz
mv "$work"/dist/* dist
ls dist/gridfold-*
