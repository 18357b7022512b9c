"""Cosine similarity and Euclidean distance, both as inner products of prepared rows."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lookalike.datasets.dataset import Dataset
from lookalike.errors import SourceError
from lookalike.metrics import Floats, Integers

Matrix: TypeAlias = NDArray[Any]

_ROWS_AT_ONCE = 1024


class Similarity:
    """Prepares rows of queries and of a gallery, so that their inner product is a score: higher is closer.

    The vectors stay as they are, and only the rows that are asked for are copied. A score is a cosine, from -1 to 1,
    or minus the square of a Euclidean distance, which is scaled to lie from -4 to 0.
    """

    def __init__(self, queries: Matrix, gallery: Matrix, euclidean: bool = False) -> None:
        self._queries = queries
        self._gallery = gallery
        self.is_euclidean = euclidean
        self.is_symmetric = queries is gallery
        self.dimensions: int = gallery.shape[1]
        self.tolerance = 1e-10 if euclidean else 3e-7  # scores this close are a tie: the rest is rounding
        if euclidean:
            self._centre = gallery.mean(axis=0, dtype=np.float64)
            radii = (np.linalg.norm(chunk - self._centre, axis=1).max() for chunk in _chunks(gallery))
            self._radius = float(max(radii)) or 1.0

    def query_rows(self, rows: Integers) -> Matrix:
        """Return these queries, ready to be multiplied by `gallery_rows`."""
        if not self.is_euclidean:
            return _normalise(self._queries[rows])
        vectors, squares = self._centre_and_scale(self._queries[rows])
        return np.hstack([2 * vectors, -squares, np.ones_like(squares)])  # -|q - g|^2 = 2 q.g - |q|^2 - |g|^2

    def gallery_rows(self, rows: Integers) -> Matrix:
        """Return these gallery items, ready to be multiplied by `query_rows`."""
        if not self.is_euclidean:
            return _normalise(self._gallery[rows])
        vectors, squares = self._centre_and_scale(self._gallery[rows])
        return np.hstack([vectors, np.ones_like(squares), -squares])

    def reported(self, scores: Matrix) -> Floats:
        """Return scores as users see them: cosines, or distances with a minus before them."""
        if self.is_euclidean:
            return np.asarray(-self._radius * np.sqrt(np.maximum(-scores, 0)))
        return scores

    def _centre_and_scale(self, vectors: Matrix) -> tuple[Matrix, Matrix]:
        """Return the vectors moved into the unit ball, and their squared lengths as a column."""
        scaled = (vectors - self._centre) / self._radius
        return scaled, (scaled**2).sum(axis=1, keepdims=True)


def check_vectors(data: Dataset, rows: Integers, is_euclidean: bool) -> None:
    """Raise SourceError unless these ready vectors have a finite length, and for a cosine one above zero."""
    assert data.vectors is not None
    for chunk in _chunks(rows):
        with np.errstate(all="ignore"):
            lengths = np.linalg.norm(data.vectors[chunk].astype(np.float32), axis=1)
        is_bad = ~np.isfinite(lengths)
        if not is_euclidean:
            is_bad |= lengths == 0
        if is_bad.any():
            row = chunk[is_bad][0]
            raise SourceError(f"{data.name}: the vector in row {row}, from 0, is zero or holds NaN or infinity")


def _normalise(copied_rows: Matrix) -> Matrix:
    """Scale rows to unit length, in place if they are float32."""
    vectors = copied_rows.astype(np.float32, copy=False)
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    return vectors


def _chunks(array: Matrix) -> Iterator[Matrix]:
    for start in range(0, len(array), _ROWS_AT_ONCE):
        yield array[start : start + _ROWS_AT_ONCE]
