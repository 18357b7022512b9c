"""Run graphs with ONNX Runtime."""

import os
from functools import partial
from pathlib import Path

from lookalike.models.onnx.sessions import MAX_QUERY_THREADS, Mode, Session
from lookalike.parallel import cores

# ONNX Runtime's official builds report to their maker unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

onnxruntime.disable_telemetry_events()


def cache_suffix() -> str:
    """Return nothing: one ONNX file serves every CPU and version."""
    return ""


def compile_graph(graph: Path) -> None:
    """Do nothing: the graph is written with its operators fused."""


def load_session(graph: Path, mode: Mode) -> Session:
    """Load an ONNX file. In bulk, a call runs on its caller's thread."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors arrive as exceptions
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1 if mode in ("bulk", "trial") else min(cores(), MAX_QUERY_THREADS)
    options.add_session_config_entry("session.disable_prepacking", "1" if mode == "query" else "0")
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"], enable_fallback=False)
    all_outputs = None
    return partial(session.run, all_outputs)
