"""HNSW (Malkov and Yashunin, 2018)."""

import math
from collections.abc import Sequence
from pathlib import Path

import faiss
import numpy as np

from lookalike.indexes.calibration import Allowed, K
from lookalike.indexes.local import files
from lookalike.indexes.local.vector_file import VectorFile
from lookalike.indexes.protocol import Rows
from lookalike.models.encoder import Vectors
from lookalike.progress import progress

_FILE = "graph.faiss"
_ROWS_A_STEP = 5  # one more candidate in the graph costs about as much as reading this many rows


class Graph:
    reaches: Sequence[float] = (
        *(round(16 * 2 ** (step / 2)) for step in range(17)),
        2**31,
    )  # candidates kept, for k = 10

    def __init__(self, folder: Path) -> None:
        self._index = files.map_faiss(folder / _FILE)

    @staticmethod
    def write(folder: Path, kind: str, vectors: VectorFile) -> None:
        index = faiss.index_factory(vectors.dimensions, "HNSW32,SQfp16", faiss.METRIC_INNER_PRODUCT)
        index.hnsw.efConstruction = 64
        with progress("Building the index", vectors.size, "vectors") as advance:
            for _, block in vectors.blocks():
                index.add(block)
                advance(len(block))
        files.write_faiss(index, folder / _FILE)

    def candidates(self, query: Vectors, k: int, wanted: int, reach: float, allowed: Allowed | None) -> Rows | None:
        """Go deeper among all rows until k of them pass. A filter within the graph's walk would lose its way."""
        total = self._index.ntotal
        size = allowed.size if allowed else total
        depth = math.ceil(k * total / size)
        while (kept := max(depth, math.ceil(reach * (depth / K) ** 0.8))) * _ROWS_A_STEP < size:
            scores, rows = np.empty(kept, np.float32), np.empty(kept, np.int64)
            x, *out = map(faiss.swig_ptr, (query, scores, rows))
            with files.on_one_thread():  # pytorch-metric-learning replaces `search` by one that takes no parameters
                self._index.search_c(1, x, kept, *out, faiss.SearchParametersHNSW(efSearch=kept))
            rows = rows[rows >= 0]
            passes = allowed.mask[rows] if allowed else rows >= 0
            if passes[:depth].sum() >= k:
                return rows[passes][:wanted]
            depth *= 2
        return None
