"""Search in two steps: an approximate index proposes a shortlist, and the true vectors score it."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from lookalike.indexes.calibration import K
from lookalike.indexes.exact import NARROW_SHARE, exact_search
from lookalike.indexes.local.vector_file import VectorFile
from lookalike.indexes.protocol import Mask, Neighbours, Rows
from lookalike.models.arrays import Vectors

_SHORTLIST_POWER = 0.9  # to find n times as many neighbours, score n to this power as many candidates
_MIN_K_FACTOR = 1.2  # candidates for each neighbour
_RUN = 64  # rows


class SearchParameters(NamedTuple):
    """How much work one query gets, for k = 10. They are stored as a list, in this order."""

    breadth: float  # ef_search in HNSW. In IVF the codes to scan, from which nprobe follows
    shortlist: int  # candidates whose true scores are read


class IdSelector:
    """The rows that one search may find."""

    def __init__(self, mask: Mask) -> None:
        self.mask = mask
        self.size = int(np.count_nonzero(mask))
        self._rows: Rows | None = None
        self._bitmap: NDArray[np.uint8] | None = None

    def rows(self) -> Rows:
        """Return the rows, in order."""
        if self._rows is None:
            self._rows = np.flatnonzero(self.mask)
        return self._rows

    def bitmap(self) -> NDArray[np.uint8]:
        """Return the mask as FAISS's IDSelectorBitmap takes it."""
        if self._bitmap is None:
            self._bitmap = np.packbits(self.mask, bitorder="little")
        return self._bitmap

    def sample(self, step: int) -> Rows:
        """Return about one in `step` of the rows. They come in runs, so that no pattern in their order is missed."""
        if step == 1:
            return self.rows()
        period = _RUN * step
        periods = self.mask[: len(self.mask) // period * period].reshape(-1, period)
        runs, offsets = np.divmod(np.flatnonzero(periods[:, :_RUN]), _RUN)
        return np.asarray(runs * period + offsets)


class ApproximateIndex(Protocol):
    """A FAISS index in a segment's folder. Many threads may search it at once."""

    breadths: Sequence[float]  # rising, to one that leaves nothing out

    def __init__(self, folder: Path) -> None: ...

    @staticmethod
    def write(folder: Path, kind: str, vectors: VectorFile) -> None:
        """Train an index of this kind on the vectors, add them, and write it into the folder."""

    def candidates(
        self, query: Vectors, k: int, shortlist: int, breadth: float, selector: IdSelector | None
    ) -> Rows | None:
        """Return up to `shortlist` rows that likely hold the k nearest, or None if exact search would be quicker."""


class RefinedSearch:
    """Searches the allowed rows of a segment. The neighbours' keys are rows."""

    def __init__(self, index: ApproximateIndex, vectors: VectorFile, allowed: Mask | None) -> None:
        self._index = index
        self._vectors = vectors
        self._selector = None if allowed is None else IdSelector(allowed)

    def search(self, query: Vectors, k: int, parameters: SearchParameters) -> Neighbours:
        """Return the query's k nearest rows, with their true scores."""
        return self.refine(self.candidates(query, k, parameters), query, k)

    def candidates(self, query: Vectors, k: int, parameters: SearchParameters) -> Rows | None:
        """Return the rows to score. None stands for all that are allowed."""
        selector = self._selector
        size = selector.size if selector else self._vectors.size
        depth = max(k, K)
        shortlist = math.ceil(max(parameters.shortlist * (depth / K) ** _SHORTLIST_POWER, _MIN_K_FACTOR * depth))
        if size > 2 * shortlist:
            rows = self._index.candidates(query, depth, shortlist, parameters.breadth, selector)
            if rows is not None and len(rows) >= min(k, size):
                return rows
        if selector and size <= NARROW_SHARE * self._vectors.size:
            return selector.rows()
        return None

    def refine(self, candidates: Rows | None, query: Vectors, k: int) -> Neighbours:
        """Return the k best candidates by their true scores."""
        if candidates is not None:
            return self._vectors.nearest_among(candidates, query, k)
        allowed = self._selector.mask if self._selector else None
        return exact_search(self._vectors.mapped(), query[None], k, allowed)[0]
