"""What a collection asks of an index."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from lookalike.filtering.conditions import Filter
from lookalike.models.encoder import Vectors

Keys = NDArray[np.int64]
Rows = NDArray[np.int64]
Mask = NDArray[np.bool_]


class Neighbours(NamedTuple):
    """Best first, and by key where scores tie."""

    keys: Rows
    scores: NDArray[np.float32]  # cosines

    @classmethod
    def best(cls, keys: Rows, scores: NDArray[np.float32], k: int) -> "Neighbours":
        if len(scores) > max(k, 100):
            contenders = scores >= np.partition(scores, -k)[-k]
            keys, scores = keys[contenders], scores[contenders]
        order = np.lexsort((keys, -scores))[:k]
        return cls(keys[order], scores[order])

    @classmethod
    def none(cls) -> "Neighbours":
        return cls(np.zeros(0, np.int64), np.zeros(0, np.float32))

    @classmethod
    def merge(cls, several: Sequence["Neighbours"], k: int) -> "Neighbours":
        keys, scores = map(np.concatenate, zip(cls.none(), *several, strict=True))
        return cls.best(keys, scores, k)


class Index(Protocol):
    """Both are called within one of the store's transactions, by one thread at a time."""

    def catch_up(self) -> None:
        """Apply the store's writes since the last call."""

    def search(self, queries: Vectors, k: int, where: Filter, by_text: bool) -> list[Neighbours]:
        """For each of the (queries, dimensions), the k nearest items that pass, or all if fewer do."""
