"""Choose the int8 kernels for a picture tower, by running its first blocks on each runtime.

The trial takes a second, once for a model on a kind of CPU. Its answer is cached, so that every process on that
machine gives a picture the same vector. Only a loss on time is tried again, after a day, since it may have been chance.
"""

import importlib.util
import os
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from lookalike import files
from lookalike.errors import ModelError, UsageError, cause
from lookalike.models.cache import cached_folder, digest
from lookalike.models.onnx.runtime import GRAPH_VERSION, runtime_for
from lookalike.models.onnx.sessions import Inputs, KernelsName, Session, describe_cpu
from lookalike.progress import log

RUNTIMES = ("auto", "onnxruntime")
MIN_SPEED_UP = 1.1  # OpenVINO takes longer to load, so a tie goes to ONNX Runtime
MAX_ERROR_RATIO = 1.5  # to ONNX Runtime's error. Sums that saturate make it far larger
RETRY_SECONDS = 24 * 3600
_TIMED_RUNS = 20
# Processor time leaves out the waits on a busy machine. Windows counts it in steps as long as a run.
_clock = time.perf_counter if sys.platform == "win32" else time.process_time

WriteTrial = Callable[[Path, KernelsName], None]


class Verdict(NamedTuple):
    """The outcome of a trial."""

    kernels: KernelsName
    is_final: bool = True


def choose_int8_kernels(name: str, write_trial: WriteTrial, input_shape: tuple[int, ...]) -> KernelsName:
    """Return the quickest kernels that are accurate here, for the tower called `name`."""
    runtime = os.environ.get("LOOKALIKE_RUNTIME") or "auto"
    if runtime not in RUNTIMES:
        raise UsageError(f"LOOKALIKE_RUNTIME is one of {', '.join(RUNTIMES)}, not {runtime!r}")
    package = importlib.util.find_spec("openvino")
    if runtime == "onnxruntime" or package is None or package.origin is None:
        return "int8"

    def record_winner(folder: Path) -> None:
        verdict = run_trial(write_trial, input_shape, folder)
        (folder / "kernels").write_text(verdict.kernels)
        if not verdict.is_final:
            (folder / "provisional").touch()

    installation = files.stamp(Path(package.origin))  # quicker to read than its version
    cache_name = f"runtimes/{name}-{digest(describe_cpu(), installation, GRAPH_VERSION)[:12]}"
    try:
        folder = cached_folder(cache_name, record_winner)
        if _has_expired(folder):
            shutil.rmtree(folder, ignore_errors=True)
            folder = cached_folder(cache_name, record_winner)
        return cast(KernelsName, (folder / "kernels").read_text())
    except (ModelError, OSError):  # a read-only cache may hold ONNX Runtime's graph. If not, building that says why
        return "int8"


def run_trial(write_trial: WriteTrial, input_shape: tuple[int, ...], scratch: Path) -> Verdict:
    """Compare OpenVINO's int8 kernels with ONNX Runtime's on a picture of noise, and return the better ones."""
    inputs = {"pixels": np.random.default_rng(0).integers(256, size=input_shape, dtype=np.uint8)}
    with TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
        return _compare(write_trial, inputs, Path(folder))


def _compare(write_trial: WriteTrial, inputs: Inputs, folder: Path) -> Verdict:
    def load(kernels: KernelsName) -> Session:
        graph = folder / f"{kernels}.onnx"
        write_trial(graph, kernels)
        runtime = runtime_for(kernels)
        runtime.compile_graph(graph)
        return runtime.load_session(graph, "trial")

    expected = load("fp32")(inputs)[0]
    baseline = load("int8")
    try:
        from lookalike.models.onnx.openvino import has_bf16

        kernels: KernelsName = "openvino-int8-bf16" if has_bf16() else "openvino-int8"
        candidate = load(kernels)
        error = _error(candidate(inputs)[0], expected)
    except (ImportError, RuntimeError, ModelError) as failure:
        log.info("OpenVINO is not used: %s", cause(failure))
        return Verdict("int8")

    is_accurate = error <= MAX_ERROR_RATIO * _error(baseline(inputs)[0], expected)
    if not is_accurate:
        return Verdict("int8")
    if _speed_up(candidate, baseline, inputs) < MIN_SPEED_UP:
        return Verdict("int8", is_final=False)
    return Verdict(kernels)


def _has_expired(folder: Path) -> bool:
    marker = folder / "provisional"
    return marker.exists() and time.time() - marker.stat().st_mtime > RETRY_SECONDS


def _error(found: NDArray[Any], expected: NDArray[Any]) -> float:
    return float(np.linalg.norm(found - expected))


def _speed_up(candidate: Session, baseline: Session, inputs: Inputs) -> float:
    """They take turns, and only each one's quickest run counts, since other work may be going on."""
    seconds = [(_time(candidate, inputs), _time(baseline, inputs)) for _ in range(_TIMED_RUNS)]
    candidate_seconds, baseline_seconds = np.min(seconds, axis=0)
    return float(baseline_seconds / candidate_seconds)


def _time(session: Session, inputs: Inputs) -> float:
    started = _clock()
    session(inputs)
    return _clock() - started
