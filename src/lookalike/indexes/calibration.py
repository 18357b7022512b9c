"""How hard an approximate index must look to reach a recall, measured against exact search on its own vectors."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from lookalike.indexes.local.vector_file import VectorFile, exact_search
from lookalike.indexes.protocol import Mask, Neighbours, Rows
from lookalike.models.encoder import Vectors
from lookalike.models.heads import unit

K = 10
QUERIES = 600  # of the collection's own vectors: two thirds tune, and the rest measure
MARGIN = 0.4  # of the misses that the target allows, so that it holds for queries unlike the sample
_RESCORED = (12, 16, 20, 25, 32, 40, 50, 64, 80, 100, 128, 160, 200, 256, 384, 512, 1024, 2048, 4096, 8192, 16_384)
_COSTLY = 10**9  # candidates times vectors, from which each further trial takes seconds
_FEW = 25  # queries that tell whether a number of candidates can do at all
_NEARBY = 256  # rows on each side of a sample query, which are hidden from it


class Effort(NamedTuple):
    reach: float  # how far the search goes, in the approximation's own units
    rescored: int  # candidates whose true scores are read, for k = 10


class Allowed:
    """The rows that may be found."""

    def __init__(self, mask: Mask) -> None:
        self.mask, self.size = mask, int(np.count_nonzero(mask))

    @cached_property
    def rows(self) -> Rows:
        return np.flatnonzero(self.mask)

    def sample(self, step: int) -> Rows:
        """About one in `step` of the rows, in runs, so that no pattern in their order is missed."""
        if step == 1:
            return self.rows
        places = np.flatnonzero(self.mask[: len(self.mask) // (64 * step) * 64 * step].reshape(-1, 64 * step)[:, :64])
        return places // 64 * 64 * step + places % 64

    @cached_property
    def bits(self) -> Any:
        return np.packbits(self.mask, bitorder="little")


class Approximation(Protocol):
    reaches: Sequence[float]  # rising, to one that leaves nothing out

    def __init__(self, folder: Path) -> None: ...

    @staticmethod
    def write(folder: Path, kind: str, vectors: VectorFile) -> None: ...

    def candidates(self, query: Vectors, k: int, wanted: int, reach: float, allowed: Allowed | None) -> Rows | None:
        """Up to `wanted` allowed rows that likely hold the k nearest, or None if exact search would be quicker."""


class Search:
    """Candidates from the approximation, and scores from the vectors. Neighbours' keys are rows here."""

    def __init__(self, approximation: Approximation, vectors: VectorFile, allowed: Mask | None) -> None:
        self._approximation, self._vectors = approximation, vectors
        self._allowed = None if allowed is None else Allowed(allowed)

    def __call__(self, query: Vectors, k: int, effort: Effort) -> Neighbours:
        return self.best(self.candidates(query, k, effort), query, k)

    def candidates(self, query: Vectors, k: int, effort: Effort) -> Rows | None:
        """None stands for all the allowed rows."""
        allowed, depth = self._allowed, max(k, K)
        size = allowed.size if allowed else self._vectors.size
        wanted = math.ceil(max(effort.rescored * (depth / K) ** 0.9, 1.2 * depth))
        rows = (
            self._approximation.candidates(query, depth, wanted, effort.reach, allowed) if size > 2 * wanted else None
        )
        if rows is None or len(rows) < min(k, size):
            return allowed.rows if allowed and size <= self._vectors.size / 8 else None
        return rows

    def best(self, rows: Rows | None, query: Vectors, k: int) -> Neighbours:
        if rows is None:
            return exact_search(self._vectors.mapped, query[None], k, self._allowed.mask if self._allowed else None)[0]
        return self._vectors.nearest_among(rows, query, k)


@dataclass(frozen=True)
class Calibration:
    """Texts lie far from all pictures, where an index is less sure. So they get an effort of their own."""

    near: Effort
    far: Effort
    floor: float  # a query whose tenth score is lower counts as far, whatever it was made from
    recall: dict[str, float]  # for pictures, and for texts where there were any

    def search(self, search: Search, query: Vectors, k: int, by_text: bool) -> Neighbours:
        if not by_text:
            found = search(query, k, self.near)
            if not len(found.scores) or found.scores[:K][-1] >= self.floor or self.near == self.far:
                return found
        return search(query, k, self.far)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Calibration":
        return cls(Effort(*stored["near"]), Effort(*stored["far"]), stored["floor"], stored["recall"])


def calibrate(approximation: Approximation, vectors: VectorFile, texts: Vectors | None, target: float) -> Calibration:
    """A sample query must not find itself or its burst, which a new picture would not have. Those lie beside it."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(vectors.size)[:QUERIES]
    own, nearby = vectors.take(rows), min(_NEARBY, vectors.size // 200)
    hidden = np.stack([np.maximum(rows - nearby, 0), rows + nearby + 1], axis=1)
    strangers = texts
    if strangers is None:  # like a text: some likeness to a few items, and much that no item has
        likeness = rng.uniform(0, 3, (len(own), 1)) / math.sqrt(vectors.dimensions) * unit(own - own.mean(axis=0))
        strangers = unit(likeness + unit(rng.standard_normal(own.shape)))[: QUERIES // 3]
    strangers = rng.permutation(strangers)[: 90 if vectors.size > 300_000 else None]  # each may scan most of the index
    queries, hidden = np.concatenate([own, strangers]), np.concatenate([hidden, np.zeros((len(strangers), 2), int)])
    trial = _Trial(approximation, vectors, queries, hidden)
    efforts, recalls = [], []
    for numbers in (np.arange(len(own)), len(own) + np.arange(len(strangers))):
        tuning, measuring = np.split(numbers, [2 * len(numbers) // 3])
        effort = trial.least_effort(tuning, MARGIN * (1 - target))
        if (missed := trial.misses(measuring, effort)) > 1 - target:
            effort = trial.least_effort(measuring, MARGIN * (1 - target), effort)
            missed = trial.misses(measuring, effort)
        efforts.append(effort)
        recalls.append(round(1 - missed, 4))
    near, far = np.split(trial.floors, [len(own)])
    floor = float(min(2 * far.max() - np.median(far), (np.median(near) + np.median(far)) / 2))
    recall = {"pictures": recalls[0]} | ({} if texts is None else {"texts": recalls[1]})
    return Calibration(efforts[0], Effort(*map(max, *efforts)), floor, recall)


class _Trial:
    def __init__(self, approximation: Approximation, vectors: VectorFile, queries: Vectors, hidden: Rows) -> None:
        """`hidden` has a range of rows for each query."""
        self._approximation, self._vectors, self._queries, self._hidden = approximation, vectors, queries, hidden
        self._truth = [Neighbours.none()] * len(queries)  # one more than K, to tell a tie at the end
        lowest = np.full(len(queries), -np.inf, np.float32)
        for start, block in vectors.blocks():
            scores = queries @ block.T
            for row, (low, high) in zip(scores, (hidden - start).clip(0).tolist(), strict=True):
                row[low:high] = -np.inf
            for number in np.flatnonzero(scores.max(axis=1) > lowest).tolist():
                better = np.flatnonzero(scores[number] > lowest[number])
                best = Neighbours.merge(
                    [self._truth[number], Neighbours(start + better, scores[number, better])], K + 1
                )
                self._truth[number], lowest[number] = best, best.scores[K] if len(best.scores) > K else -np.inf
        self.floors = np.array([best.scores[:K][-1] - 1e-6 for best in self._truth])

    def misses(self, numbers: Rows, effort: Effort, enough: float = 1) -> float:
        """The share of true neighbours that is not found. It stops once that is sure to be over `enough`."""
        if effort.rescored >= self._vectors.size:
            return 0  # that is exact search
        missed, mask = 0, np.ones(self._vectors.size, bool)
        for number in numbers.tolist():
            hidden = slice(*self._hidden[number])
            mask[hidden] = False
            missed += self._missed(Search(self._approximation, self._vectors, mask), number, effort)
            mask[hidden] = True
            if missed > enough * K * len(numbers):
                break
        return missed / (K * len(numbers))

    def _missed(self, search: Search, number: int, effort: Effort) -> int:
        """A true neighbour among the candidates would be found, so no vector is read, unless equal ones may do."""
        query, truth, floor = self._queries[number], self._truth[number], self.floors[number]
        if (rows := search.candidates(query, K, effort)) is None:
            return 0
        missed = K - int(np.count_nonzero(truth.keys[:K, None] == rows))
        if missed and truth.scores[-1] >= floor:
            return K - int(np.count_nonzero(search.best(rows, query, K).scores >= floor))
        return missed

    def least_effort(self, numbers: Rows, allowed: float, least: Effort | None = None) -> Effort:
        """Going too short and rescoring too few each lose neighbours, and the former gets most of the allowance."""
        size = self._vectors.size
        reaches = [reach for reach in self._approximation.reaches if (least.reach if least else 0) <= reach < size]
        reaches.append(self._approximation.reaches[-1])
        amounts = [amount for amount in _RESCORED if not least or amount >= least.rescored]

        @cache
        def suffices(reach: float, rescored: int, share: float, queries: int | None = None) -> bool:
            return self.misses(numbers[:queries], Effort(reach, rescored), share * allowed) <= share * allowed

        for ample in (amount for amount in amounts if amount in (100, 384, 2048, 8192, amounts[-1])):
            if not suffices(reaches[-1], ample, 1, _FEW):
                continue
            # From below, since a trial that falls short stops early, and one that goes too far is slow.
            steps = [*range(0, len(reaches) - 1, 3), len(reaches) - 1]
            coarse = next((step for step in steps if suffices(reaches[step], ample, 0.75)), None)
            if coarse is not None:
                if ample * size > _COSTLY:
                    return Effort(reaches[coarse], ample)
                reach = next(one for one in reaches[max(0, coarse - 2) :] if suffices(one, ample, 0.75))
                fewer = amounts[: amounts.index(ample)]
                return Effort(reach, amounts[bisect_left(fewer, True, key=lambda one: suffices(reach, one, 1))])
        return Effort(reaches[-1], size)
