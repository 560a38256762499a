"""Tells the library where NVIDIA's wheels have put NVRTC, since this environment need not be an activated one."""

from __future__ import annotations

import importlib.util
import os

from . import _native

FOLDERS = ("cuda_nvrtc/lib", "cuda_nvrtc/bin", "cu13/lib", "cu13/bin/x86_64")


def announce() -> None:
    """It loads nothing."""
    found = importlib.util.find_spec("nvidia")
    for root in (found and found.submodule_search_locations) or ():
        for folder in FOLDERS:
            _native.search_for_nvrtc_in(os.path.join(root, folder))
