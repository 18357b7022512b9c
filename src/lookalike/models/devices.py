"""Where models run. Nothing here imports torch, which takes seconds."""

import functools
import importlib.util
import os
import platform
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from lookalike.errors import ModelError, UsageError

DEVICES = ("auto", "cpu", "cuda", "mps")
REHEARSAL = "torch-cpu"  # takes a GPU's path on the CPU, so that it can be tested anywhere
WORTH_A_GPU = 200  # pictures. The CPU is done with fewer before torch has started

_asked: ContextVar[str | None] = ContextVar("device", default=None)


def current_device(name: str | None = None) -> str:
    """The given one, else that of the innermost `using_device`, else LOOKALIKE_DEVICE, else auto."""
    name = name or _asked.get() or os.environ.get("LOOKALIKE_DEVICE") or "auto"
    if name not in (*DEVICES, REHEARSAL):
        raise UsageError(f"the device is one of {', '.join(DEVICES)}, not {name!r}")
    return name


@contextmanager
def using_device(name: str | None) -> Iterator[None]:
    """For every model that is loaded or trained within."""
    token = _asked.set(current_device(name))
    try:
        yield
    finally:
        _asked.reset(token)


@functools.cache
def likely_gpu() -> str | None:
    """What torch would probably find."""
    if not importlib.util.find_spec("torch"):
        return None
    if shutil.which("nvidia-smi") and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"):
        return "cuda"
    return "mps" if sys.platform == "darwin" and platform.machine() == "arm64" else None


def require_packages(what: str, *packages: str) -> None:
    if not all(map(importlib.util.find_spec, packages)):
        raise ModelError(f"{what} needs the extra `torch`: pip install {' '.join(packages)}")
