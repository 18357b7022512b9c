"""Exact search over all vectors, held in memory."""

import numpy as np
from numpy.typing import NDArray

from lookalike.encoders.protocol import Vectors
from lookalike.filters import Filter
from lookalike.indexes.protocol import Neighbours
from lookalike.store import spaces
from lookalike.store.database import Database
from lookalike.store.items import count_items
from lookalike.store.selections import Selector

_UNUSED = 0  # the key of a row whose item changed or went, and of a row not yet filled


class FlatIndex:
    """Changed items are appended, and all is read again when the spare rows run out."""

    def __init__(self, db: Database, space: spaces.Space) -> None:
        self._db, self._space = db, space
        self._selector = Selector(db)
        self._sequence = self._filled = 0
        self._keys = np.zeros(0, np.int64)
        self._vectors = np.empty((0, space.dimensions), np.float32)

    def catch_up(self) -> None:
        sequence = spaces.last_sequence(self._db)
        if sequence == self._sequence:
            return
        since, self._sequence = self._sequence, 0  # an interrupted call leaves a full read to the next
        changed = spaces.changed_keys(self._db, since) if since else []
        if not since or self._filled + len(changed) > len(self._keys):
            rows = count_items(self._db) * 5 // 4 + 1024  # untouched pages take no memory
            self._keys = np.zeros(rows, np.int64)
            self._vectors = np.empty((rows, self._space.dimensions), np.float32)
            since = self._filled = 0
        self._keys[np.isin(self._keys, changed)] = _UNUSED
        for keys, vectors in spaces.read_vectors(self._db, self._space, since):
            rows_to_fill = slice(self._filled, self._filled + len(keys))
            self._keys[rows_to_fill], self._vectors[rows_to_fill] = keys, vectors
            self._filled += len(keys)
        self._sequence = sequence

    def search(self, queries: Vectors, k: int, where: Filter) -> list[Neighbours]:
        keys, vectors = self._keys[: self._filled], self._vectors[: self._filled]
        passes = keys != _UNUSED
        if where:
            passes &= self._selector.keeps(keys, where)
        return [_best(keys[passes], (vectors @ query)[passes], k) for query in queries]


def _best(keys: NDArray[np.int64], scores: NDArray[np.float32], k: int) -> Neighbours:
    if k < len(scores):
        contenders = scores >= np.partition(scores, -k)[-k]
        keys, scores = keys[contenders], scores[contenders]
    order = np.lexsort((keys, -scores))[:k]
    return Neighbours(keys[order], scores[order].clip(-1, 1))
