"""Run graphs with OpenVINO, whose int8 kernels are the quicker ones on a CPU with VNNI."""

import importlib
import mmap
import queue
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lookalike.errors import ModelError, cause
from lookalike.models.cache import digest
from lookalike.models.onnx.sessions import MAX_QUERY_THREADS, Inputs, Mode, Session, describe_cpu
from lookalike.parallel import cores

_MAX_SINGLE_STREAMS = 12  # a stream holds 50 MB, so beyond this many cores two share one


def _import_without_telemetry() -> Any:
    """Import OpenVINO. It reports each import to its maker, unless its telemetry package seems to be absent."""
    modules: dict[str, Any] = sys.modules
    telemetry = modules.get("openvino_telemetry")
    modules["openvino_telemetry"] = None
    try:
        return importlib.import_module("openvino")
    finally:
        del modules["openvino_telemetry"]
        if telemetry:  # the user's own program has loaded it
            modules["openvino_telemetry"] = telemetry


ov = _import_without_telemetry()


def has_bf16() -> bool:
    """Return whether the CPU computes in bfloat16."""
    return "BF16" in ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def cache_suffix() -> str:
    """Return a name for this version on this kind of CPU, which is all that a compiled graph is good for."""
    return f"-{digest(ov.get_version(), describe_cpu())[:12]}"


def compile_graph(graph: Path) -> None:
    """Replace an ONNX file and its weights by the compiled graph, which loads in a third of the time."""
    try:
        # Fusions depend on the number of threads. With one, vectors do not depend on how many cores there are.
        compiled = ov.Core().compile_model(graph, "CPU", _settings(streams=1, threads=1)).export_model()
    except RuntimeError as error:
        raise ModelError(
            f"OpenVINO cannot compile the model: {cause(error)}. Set LOOKALIKE_RUNTIME=onnxruntime to do without it"
        ) from None
    graph.with_suffix(".blob").write_bytes(compiled.getbuffer())
    graph.with_suffix(".weights").unlink()
    graph.unlink()


def load_session(graph: Path, mode: Mode) -> Session:
    """Load a compiled graph. In bulk it has a stream for each core, and a call waits for a free one."""
    if mode == "bulk":
        streams = cores() if cores() <= _MAX_SINGLE_STREAMS else cores() // 2
        settings = _settings(streams, cores()) | {"ENABLE_HYPER_THREADING": True}
    elif mode == "trial":
        settings = _settings(streams=1, threads=1)
    else:
        settings = _settings(streams=1, threads=min(cores(), MAX_QUERY_THREADS))
    return _Session(graph.with_suffix(".blob"), settings)


def _settings(streams: int, threads: int) -> dict[str, Any]:
    return {
        "NUM_STREAMS": streams,
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "dynamic",  # each operator keeps the type that the graph gives it
        "ENABLE_CPU_PINNING": False,  # two processes would pin themselves to the same cores
    }


class _Session:
    def __init__(self, blob: Path, settings: dict[str, Any]) -> None:
        with blob.open("rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)  # OpenVINO shares only writable memory
        self._blob = ov.Tensor(np.frombuffer(mapped, np.uint8), shared_memory=True)
        self._model = ov.Core().import_model(self._blob, "CPU", settings)
        if sys.platform == "linux":
            mapped.madvise(mmap.MADV_DONTNEED)  # the weights have been repacked, and are not read from here again
        self._idle_requests: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def __call__(self, inputs: Inputs) -> list[NDArray[Any]]:
        try:
            request = self._idle_requests.get_nowait()
        except queue.Empty:
            request = self._model.create_infer_request()
        outputs = list(request.infer(dict(inputs), share_inputs=False).to_tuple())
        self._idle_requests.put(request)
        return outputs
