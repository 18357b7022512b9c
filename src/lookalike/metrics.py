"""Retrieval metrics, as pure functions of where the correct matches were ranked.

Each gives one value a query. Where scores tie, the value is the mean over all orders of the tied items
(McSherry and Najork, 2008), so neither labels nor row order can decide a tie.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from lookalike.errors import UsageError

Integers: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]

RESAMPLES = 1000


@dataclass(frozen=True)
class Ranks:
    """One entry for each correct match, query after query, best first. Every query has at least one."""

    matches: Integers  # (queries,): how many entries each has
    above: Integers  # gallery items with a higher score
    tied: Integers  # gallery items with the same score, this one included
    correct_above: Integers
    correct_tied: Integers

    @classmethod
    def of(cls, scores: NDArray[np.floating], correct: NDArray[np.bool_]) -> "Ranks":
        """From two (queries, gallery) matrices. `evaluate` gets the same without ever holding them."""
        columns = []
        for row, is_correct in zip(-np.asarray(scores), np.asarray(correct, bool), strict=True):
            own, everything = np.sort(row[is_correct]), np.sort(row)
            above, correct_above = everything.searchsorted(own), own.searchsorted(own)
            ends, correct_ends = everything.searchsorted(own, "right"), own.searchsorted(own, "right")
            columns.append([above, ends - above, correct_above, correct_ends - correct_above])
        matches = np.sum(correct, axis=1)
        if not matches.all():
            raise UsageError(f"query {matches.argmin()} has no correct match")
        return cls(matches, *np.concatenate(columns, axis=1))

    @cached_property
    def first(self) -> Integers:
        """Each query's first entry."""
        return np.cumsum(self.matches) - self.matches


def recall_at(ranks: Ranks, k: int) -> Floats:
    """1 if a correct match is among the top k, else 0. Correct at rank 3: recall@2 = 0, recall@3 = 1."""
    above, tied, correct = (part[ranks.first] for part in (ranks.above, ranks.tied, ranks.correct_tied))
    found = (k - above > tied - correct).astype(float)
    for query in np.flatnonzero((k > above) & (found == 0)):  # the cut runs through a tie
        found[query] = _first_correct(tied[query], correct[query])[: k - above[query]].sum()
    return found


def precision_at(ranks: Ranks, k: int) -> Floats:
    """Correct matches among the top k, divided by k. Correct at ranks 1 and 3: precision@5 = 2/5."""
    return np.add.reduceat((k - ranks.above).clip(0, ranks.tied) / ranks.tied, ranks.first) / k


def reciprocal_rank(ranks: Ranks) -> Floats:
    """1 / the rank of the first correct match. Its mean is MRR."""
    above, tied, correct = (part[ranks.first] for part in (ranks.above, ranks.tied, ranks.correct_tied))
    reciprocal = 1 / (above + 1.0)
    for query in np.flatnonzero(tied > correct):
        chances = _first_correct(tied[query], correct[query])
        reciprocal[query] = (chances / (above[query] + 1 + np.arange(len(chances)))).sum()
    return reciprocal


def average_precision(ranks: Ranks) -> Floats:
    """The mean, over the correct matches, of the precision at their ranks. Its mean is mAP.

    Correct at ranks 1 and 3: (1/1 + 2/3) / 2.
    """
    return _precision_sum(ranks, ranks.tied) / ranks.matches


def average_precision_at_r(ranks: Ranks) -> Floats:
    """The same, counting only the top R, where R is the number of correct matches (Musgrave et al., 2020).

    Its mean is MAP@R. Correct at ranks 1 and 3: (1/1 + 0) / 2.
    """
    room = np.repeat(ranks.matches, ranks.matches) - ranks.above
    return _precision_sum(ranks, room.clip(0, ranks.tied)) / ranks.matches


def _precision_sum(ranks: Ranks, places: Integers) -> Floats:
    """A match is at each place j of its tie alike, with j * density of the other tied matches before it."""
    density = (ranks.correct_tied - 1) / np.maximum(ranks.tied - 1, 1)
    harmonic = np.concatenate([[0], np.cumsum(1 / np.arange(1, (ranks.above + places).max() + 1))])
    reciprocals = harmonic[ranks.above + places] - harmonic[ranks.above]
    total = density * places + (ranks.correct_above + 1 - density * (ranks.above + 1)) * reciprocals
    return np.add.reduceat(total / ranks.tied, ranks.first).clip(0, ranks.matches)  # against rounding


def _first_correct(tied: int, correct: int) -> Floats:
    """The chance of each place in a shuffled tie to hold its first correct item."""
    left = tied - np.arange(tied - correct + 1)
    none_before = np.concatenate([[1], np.cumprod(1 - correct / left[:-1])])
    return np.asarray(none_before * correct / left)


def metric(name: str) -> Callable[[Ranks], Floats]:
    """The function for `recall@K`, `precision@K`, `map@r`, `map` or `mrr`."""
    if found := re.fullmatch(r"(recall|precision)@([1-9]\d{0,8})", name):
        return partial(recall_at if found[1] == "recall" else precision_at, k=int(found[2]))
    plain = {"map@r": average_precision_at_r, "map": average_precision, "mrr": reciprocal_rank}
    if name not in plain:
        raise UsageError(f"there is no metric {name!r}: they are recall@K, precision@K, {', '.join(plain)}")
    return plain[name]


def intervals(values: Floats, confidence: float = 0.95) -> Floats:
    """Return bootstrap intervals, (metrics, 2), of the means of (queries, metrics). Row order plays no part."""
    queries = len(values)
    ordered = values[np.lexsort(values.round(6).T)].astype(np.float32, order="F")
    rng = np.random.default_rng(0)
    sums = []
    for _ in range(RESAMPLES):
        times_drawn = np.bincount(rng.integers(queries, size=queries), minlength=queries)
        sums.append(np.einsum("q,qm->m", times_drawn.astype(np.float32), ordered))
    tail = round(50 * (1 - confidence), 9)  # in percent
    return np.asarray(np.percentile(np.array(sums, float) / queries, [tail, 100 - tail], axis=0).T)


@dataclass(frozen=True)
class PairedTest:
    """Whether one system scores differently from a baseline on the same queries, by a paired bootstrap.

    The bootstrap runs only when an answer depends on it.
    """

    values: Floats  # (queries,): one metric's value for each
    baseline: Floats
    confidence: float = 0.95  # two-sided: 0.95 is about two standard errors, and 0.68 one

    @cached_property
    def difference(self) -> float:
        """The mean of the values minus that of the baseline."""
        return float((self.values - self.baseline).mean())

    @cached_property
    def interval(self) -> tuple[float, float]:
        """The confidence interval of the difference."""
        differences = self.values - self.baseline
        low, high = intervals(differences[:, None], self.confidence)[0].tolist()
        return low, high

    @property
    def is_significant(self) -> bool:
        """Whether the difference is larger than chance, in either direction.

        The bootstrap is too sure of itself where few queries differ. So there must also be enough of them that a
        sign test could reach the confidence: five wins in a row, either way, happen one time in sixteen.
        """
        differing = np.count_nonzero(self.values - self.baseline)
        chance_of_a_clean_sweep = 2 * 0.5**differing
        if chance_of_a_clean_sweep > 1 - self.confidence:
            return False
        low, high = self.interval
        return low > 0 or high < 0

    def is_better(self, by_more_than: float = 0) -> bool:
        """Return whether the values are significantly higher, and their mean higher by more than a margin."""
        return self.difference > by_more_than and self.is_significant

    def is_worse(self) -> bool:
        """Return whether the values are significantly lower."""
        return self.difference < 0 and self.is_significant


def threshold_at_precision(
    best_correct: Floats, best_wrong: Floats, precision: float
) -> tuple[float, float, float] | None:
    """The lowest score from which top results are right with that precision, if there is one.

    Each query is asked twice: as it is, and with its correct matches taken out of the gallery. Also gives
    the share of the first kind that is answered correctly, and the share of the second that is turned away.
    """
    is_right = np.concatenate([best_correct > best_wrong, np.zeros(len(best_wrong), bool)])
    tops = np.concatenate([np.maximum(best_correct, best_wrong), best_wrong])
    order = np.argsort(-tops)
    tops, right = tops[order], np.cumsum(is_right[order])
    ends_a_tie = np.append(tops[:-1] > tops[1:], True)
    good = np.flatnonzero(ends_a_tie & np.isfinite(tops) & (right >= precision * np.arange(1, len(tops) + 1)))
    if not len(good):
        return None
    score = float(tops[good[-1]])
    return score, float(right[good[-1]] / len(best_wrong)), float(np.mean(best_wrong < score))
