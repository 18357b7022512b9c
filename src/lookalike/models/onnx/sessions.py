"""What the runtimes have in common: a loaded graph, and the ways to load one."""

import os
import platform
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any, Literal, Protocol, TypeAlias

from numpy.typing import NDArray

MAX_QUERY_THREADS = 8

KernelsName: TypeAlias = Literal["fp32", "int8", "openvino-int8", "openvino-int8-bf16"]
Inputs: TypeAlias = Mapping[str, NDArray[Any]]

# bulk: each call gets one core, so that many can run side by side.
# query: a call gets every core, and the graph loads as soon as it can.
# resident: the same, but loading may take longer if that makes calls quicker.
# trial: one call at a time, on one core.
Mode: TypeAlias = Literal["bulk", "query", "resident", "trial"]


class Session(Protocol):
    """A loaded graph, which many threads may call."""

    def __call__(self, inputs: Inputs, /) -> list[NDArray[Any]]: ...


@cache
def describe_cpu() -> list[str]:
    """Return what tells this kind of CPU from others, since machines may share a cache."""
    limits = [os.environ.get(name, "") for name in ("ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA")]
    with suppress(OSError), open("/proc/cpuinfo") as lines:
        for line in lines:
            if line.startswith("flags"):
                return [line, *limits]
    return [platform.processor(), *limits]
