"""What a collection asks of an index."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from lookalike.encoders.protocol import Vectors
from lookalike.filters import Filter


class Neighbours(NamedTuple):
    """Best first, and by key where scores tie."""

    keys: NDArray[np.int64]
    scores: NDArray[np.float32]  # cosines


class Index(Protocol):
    def catch_up(self) -> None:
        """Apply the store's writes since the last call."""

    def search(self, queries: Vectors, k: int, where: Filter) -> list[Neighbours]:
        """For each of the (queries, dimensions), the k nearest items that pass, or all if fewer do."""
