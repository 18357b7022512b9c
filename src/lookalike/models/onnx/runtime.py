"""Running cached graphs with ONNX Runtime."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lookalike.errors import ModelError, cause
from lookalike.models.cache import cached
from lookalike.parallel import cores

GRAPH_VERSION = 1  # raise it with any change to the graphs, so that cached ones are built again


class _UnloadableError(ModelError):
    pass


def open_session(name: str, write: Callable[[Path], None], bulk: bool, is_resident: bool = False) -> Any:
    """Load the graph called `name`, which `write` makes if it is not cached or is damaged.

    A bulk session works on its caller's thread, so that each core takes an input of its own. The other
    kind answers one query soonest: it shares the work among cores, and does not repack its weights first,
    unless it is resident and will answer many.
    """
    # ONNX Runtime's official builds report to their maker unless this is set before they load.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors arrive as exceptions
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1 if bulk else min(cores(), 8)
    options.add_session_config_entry("session.disable_prepacking", "0" if bulk or is_resident else "1")
    options.add_session_config_entry("session.force_spinning_stop", "1")

    folder = f"graphs/{name}-v{GRAPH_VERSION}"

    def load() -> Any:
        graph = cached(folder, lambda partial: write(partial / "graph.onnx"), thoroughly=bulk) / "graph.onnx"
        try:
            return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"], enable_fallback=False)
        except Exception as error:  # the runtime's errors share no base class
            shutil.rmtree(graph.parent, ignore_errors=True)
            raise _UnloadableError(f"ONNX Runtime cannot load {graph}: {cause(error)}") from None

    try:
        return load()
    except _UnloadableError:
        return load()
