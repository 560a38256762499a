#!/usr/bin/env bash
# Runs the Rust tests and then the Python tests. It needs Rust and Python 3.11 or later, and no GPU.
#
# The Python package and what its tests need are installed in .venv, which is left for further work.
set -euo pipefail
cd "$(dirname "$0")/.."

[ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
# shellcheck disable=SC1091
source .venv/bin/activate
pip install --quiet 'pip>=25.1'
pip install --quiet --group test

cargo test
maturin develop --quiet
pytest --quiet
