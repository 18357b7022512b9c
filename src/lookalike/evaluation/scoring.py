"""The exact rank of every correct match, in memory that does not grow with the gallery.

Nothing is sorted but the few scores that matter. Scores are made tile by tile. A first pass reads those of
the correct matches, and a second counts how many wrong items beat each. Where all items are judged against
each other, a tile serves its rows and its columns, which halves the arithmetic.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from lookalike.datasets.dataset import Dataset
from lookalike.errors import SourceError
from lookalike.evaluation.tasks import Task
from lookalike.metrics import Floats, Integers, Ranks
from lookalike.parallel import as_finished, cores

TILE = 1024
MAX_PAIRS = 1_000_000  # correct and ignored pairs that are held at once
_ROW_STEP = 16.0  # wider than the range of scores, so that row * step - score sorts by row, then by rank

Matrix = NDArray[Any]


class Geometry:
    """Scores as products of rows. The vectors stay as they are, and only a tile's worth is copied."""

    def __init__(self, queries: Matrix, gallery: Matrix, euclidean: bool = False) -> None:
        self._queries, self._gallery, self.is_euclidean = queries, gallery, euclidean
        self.dimensions: int = gallery.shape[1]
        self.is_symmetric = queries is gallery
        self.tolerance = 1e-10 if euclidean else 3e-7  # scores this close are a tie: the rest is rounding
        if euclidean:
            self._centre = gallery.mean(axis=0, dtype=np.float64)
            tiles = (gallery[start : start + TILE] - self._centre for start in range(0, len(gallery), TILE))
            self._radius = max(float(np.linalg.norm(tile, axis=1).max()) for tile in tiles) or 1.0

    def query_rows(self, rows: Integers) -> Matrix:
        return self._prepared(self._queries[rows], as_query=True)

    def gallery_rows(self, rows: Integers) -> Matrix:
        return self._prepared(self._gallery[rows], as_query=False)

    def shown(self, scores: Floats) -> Floats:
        """Cosines, or distances with a minus before them."""
        return -self._radius * np.sqrt(np.maximum(-scores, 0)) if self.is_euclidean else scores

    def _prepared(self, vectors: Matrix, as_query: bool) -> Matrix:
        if not self.is_euclidean:
            vectors = vectors.astype(np.float32, copy=False)
            vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
            return vectors
        vectors = (vectors - self._centre) / self._radius
        square = (vectors**2).sum(axis=1, keepdims=True)
        one = np.ones_like(square)  # -|q - g|^2 = 2 q.g - |q|^2 - |g|^2
        return np.hstack([2 * vectors, -square, one] if as_query else [vectors, one, -square])


def check_vectors(data: Dataset, rows: Integers, is_euclidean: bool) -> None:
    """Ready vectors must have a length, and for a cosine one above zero."""
    assert data.vectors is not None
    for start in range(0, len(rows), TILE):
        part = rows[start : start + TILE]
        with np.errstate(all="ignore"):
            lengths = np.linalg.norm(data.vectors[part].astype(np.float32), axis=1)
        if (bad := part[~(np.isfinite(lengths) & ((lengths > 0) | is_euclidean))]).size:
            raise SourceError(f"{data.name}: the vector in row {bad[0]}, from 0, is zero or holds NaN or infinity")


@dataclass(frozen=True)
class Scored:
    """Some of a task's queries, all with a correct match."""

    queries: Integers
    ranks: Ranks
    best_correct: Floats
    best_wrong: Floats  # minus infinity where all is correct
    wrong_item: Integers


def score(task: Task, geometry: Geometry, advance: Callable[[float], object]) -> Iterator[Scored]:
    """Block by block. `advance` is told how many queries' worth of work has been done."""
    everyone = np.arange(len(task.queries))
    load = np.cumsum(sum(relation.sizes(everyone) for relation in (task.correct, *task.ignored)) + 1)
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(cores()) as pool:
        for queries in np.split(everyone, np.flatnonzero(np.diff(load // MAX_PAIRS)) + 1):
            if scored := _Block(task, geometry, queries).run(pool, advance):
                yield scored


class _Pairs:
    """Pairs, findable by their tile."""

    def __init__(self, keys: Integers, gallery: int) -> None:
        self.rows, self.columns = np.divmod(keys, gallery)
        self._across = -(-gallery // TILE)
        tiles = self.rows // TILE * self._across + self.columns // TILE
        self._order = np.argsort(tiles, kind="stable")
        self._tiles = tiles[self._order]

    def tiles(self) -> list[tuple[int, int]]:
        return [(int(tile // self._across), int(tile % self._across)) for tile in np.unique(self._tiles)]

    def within(self, down: int, across: int) -> tuple[Integers, tuple[Integers, Integers]]:
        """Which pairs lie in the tile, and where."""
        tile = down * self._across + across
        which = self._order[slice(*self._tiles.searchsorted([tile, tile + 1]))]
        return which, (self.rows[which] % TILE, self.columns[which] % TILE)


class _Block:
    def __init__(self, task: Task, geometry: Geometry, queries: Integers) -> None:
        self.task, self.geometry, self.queries = task, geometry, queries
        self.rows = task.queries[queries]
        self.is_mirrored = geometry.is_symmetric and np.array_equal(self.rows, task.gallery)
        self.correct, self.ignored = (_Pairs(keys, len(task.gallery)) for keys in task.pairs(queries))
        self.matches = np.bincount(self.correct.rows, minlength=len(queries))
        self.starts = np.concatenate([[0], np.cumsum(self.matches)])
        self.scores = np.zeros(len(self.correct.rows))
        self.wrong_above = np.zeros((2, len(self.scores)), np.int64)  # without and with the ties
        self.best_wrong = np.full(len(queries), -np.inf)
        self.wrong_item = np.full(len(queries), -1)
        self.lock = threading.Lock()

    def run(self, pool: ThreadPoolExecutor, advance: Callable[[float], object]) -> Scored | None:
        if not len(self.scores):
            return None
        for _, done in as_finished(lambda at: pool.submit(self._read, *at), self.correct.tiles(), 2 * cores()):
            done.result()
        self.scores = self.scores[np.lexsort((-self.scores, self.correct.rows))]
        lowest = self.scores[self.starts[1:] - 1] - 2 * self.geometry.tolerance
        self.floors = np.where(self.matches > 0, lowest, np.inf)

        downs, acrosses = -(-len(self.rows) // TILE), -(-len(self.task.gallery) // TILE)
        total = downs * (downs + 1) // 2 if self.is_mirrored else downs * acrosses
        tiles = ((d, a) for d in range(downs) for a in range(d if self.is_mirrored else 0, acrosses))
        for _, done in as_finished(lambda at: pool.submit(self._count, *at), tiles, 2 * cores()):
            done.result()
            advance(len(self.rows) / total)
        return self._result()

    def _tile(self, down: int, across: int) -> Matrix:
        queries = self.geometry.query_rows(self.rows[down * TILE : (down + 1) * TILE])
        gallery = self.geometry.gallery_rows(self.task.gallery[across * TILE : (across + 1) * TILE])
        return queries @ gallery.T

    def _read(self, down: int, across: int) -> None:
        which, places = self.correct.within(down, across)
        self.scores[which] = self._tile(down, across)[places]

    def _count(self, down: int, across: int) -> None:
        tile = self._tile(down, across)
        for pairs in (self.correct, self.ignored):
            tile[pairs.within(down, across)[1]] = -np.inf
        self._count_side(tile, down * TILE, across * TILE, axis=1)
        if self.is_mirrored and across != down:
            self._count_side(tile, across * TILE, down * TILE, axis=0)

    def _count_side(self, tile: Matrix, first_query: int, first_item: int, axis: int) -> None:
        """The gallery runs along `axis` of the tile, in which only wrong items have scores."""
        size = tile.shape[1 - axis]
        queries = slice(first_query, first_query + size)
        pairs = slice(self.starts[first_query], self.starts[first_query + size])
        floors = np.expand_dims(self.floors[queries].astype(tile.dtype), axis)
        places = np.flatnonzero(tile >= floors)
        rows = places // tile.shape[1] if axis else places % tile.shape[1]
        rivals = rows * _ROW_STEP - tile.ravel()[places]
        rivals.sort()
        above = _count_above(rivals, self.correct.rows[pairs] - first_query, self.scores[pairs], self.geometry)

        best = tile.max(axis=axis)
        better = np.flatnonzero(best > self.best_wrong[queries])
        items = tile.take(better, axis=1 - axis).argmax(axis=axis) + first_item
        with self.lock:
            self.wrong_above[:, pairs] += above
            still = best[better] > self.best_wrong[queries][better]
            self.best_wrong[queries][better[still]] = best[better[still]]
            self.wrong_item[queries][better[still]] = items[still]

    def _result(self) -> Scored:
        rows, judged = self.correct.rows, self.matches > 0
        correct_above = np.zeros_like(self.wrong_above)
        for first in range(0, len(self.queries), TILE):  # few rows at a time keep the keys precise
            pairs = slice(self.starts[first], self.starts[min(first + TILE, len(self.queries))])
            own, scores = rows[pairs] - first, self.scores[pairs]
            correct_above[:, pairs] = _count_above(own * _ROW_STEP - scores, own, scores, self.geometry)
        above, with_ties = correct_above + self.wrong_above
        ranks = Ranks(
            self.matches[judged], above, with_ties - above, correct_above[0], correct_above[1] - correct_above[0]
        )
        best_correct = self.scores[self.starts[:-1][judged]]
        return Scored(self.queries[judged], ranks, best_correct, self.best_wrong[judged], self.wrong_item[judged])


def _count_above(keys: Floats, rows: Integers, scores: Floats, geometry: Geometry) -> Integers:
    """(2, scores): how many of the sorted keys in each score's row beat it, and how many beat or tie it."""
    origins = rows * _ROW_STEP
    limits = origins - scores + np.array([[-geometry.tolerance], [geometry.tolerance]])
    return np.asarray(keys.searchsorted(limits) - keys.searchsorted(origins - _ROW_STEP / 2))


def nearest(task: Task, geometry: Geometry, queries: Integers, k: int) -> tuple[Integers, Floats]:
    """(queries, k): the best gallery places and their scores, which are minus infinity past the end."""
    rows = geometry.query_rows(task.queries[queries])
    ignored = np.divmod(task.pairs(queries)[1], len(task.gallery))
    items, scores = np.zeros((len(queries), k), np.int64), np.full((len(queries), k), -np.inf)
    for start in range(0, len(task.gallery), TILE):
        tile = rows @ geometry.gallery_rows(task.gallery[start : start + TILE]).T
        here = ignored[1] // TILE == start // TILE
        tile[ignored[0][here], ignored[1][here] - start] = -np.inf
        places = np.broadcast_to(np.arange(start, start + tile.shape[1]), tile.shape)
        items, scores = np.hstack([items, places]), np.hstack([scores, tile])
        best = np.argsort(-scores, axis=1, kind="stable")[:, :k]
        items, scores = np.take_along_axis(items, best, 1), np.take_along_axis(scores, best, 1)
    return items, scores
