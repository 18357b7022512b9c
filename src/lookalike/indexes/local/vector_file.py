"""A segment's vectors: a file of float32 rows, from which all scores come."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from lookalike.indexes.exact import exact_search  # noqa: F401  # MOVED
from lookalike.indexes.protocol import Neighbours, Rows
from lookalike.models.encoder import Vectors

_BLOCK_BYTES = 32 * 1024**2


class VectorFile:
    def __init__(self, path: Path, size: int, dimensions: int) -> None:
        self.size, self.dimensions = size, dimensions
        self._file = path.open("rb", buffering=0)

    def close(self) -> None:
        self._file.close()

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self.close()

    @cached_property
    def mapped(self) -> Vectors:
        return np.asarray(np.memmap(self._file, "<f4", "r", shape=(self.size, self.dimensions)))

    def take(self, rows: Rows) -> Vectors:
        """Read, not mapped: the system would map up to megabytes around each row, and keep them resident."""
        width, seek, read = 4 * self.dimensions, self._file.seek, self._file.readinto
        vectors = np.empty((len(rows), self.dimensions), "<f4")
        for vector, offset in zip(vectors, (rows * width).tolist(), strict=True):
            seek(offset)
            read(vector)  # type: ignore[arg-type]
        return vectors

    def blocks(self) -> Iterator[tuple[int, Vectors]]:
        """Each with its first row."""
        step = max(1, _BLOCK_BYTES // (4 * self.dimensions))
        for start in range(0, self.size, step):
            self._file.seek(4 * self.dimensions * start)
            numbers = np.fromfile(self._file, "<f4", min(step, self.size - start) * self.dimensions)
            yield start, numbers.reshape(-1, self.dimensions)

    def nearest_among(self, rows: Rows, query: Vectors, k: int) -> Neighbours:
        step = max(1, _BLOCK_BYTES // (4 * self.dimensions))
        scores = [self.take(rows[start : start + step]) @ query for start in range(0, len(rows) or 1, step)]
        return Neighbours.best(rows, np.concatenate(scores), k)
