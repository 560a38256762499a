"""The `gridfold` command, which is the same code as the Rust program's."""

import signal
import sys

from . import _native


def main() -> int:
    """Runs the command, and returns its exit status."""
    # Python's own handler would wait for the command to return. Jobs set theirs.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.command(["gridfold", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
