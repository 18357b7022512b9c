"""Retrieval metrics, as pure functions of where the correct matches were ranked, and statistics of their means.

Each metric gives one value a query. Where scores tie, the value is the mean over all orders of the tied items
(McSherry and Najork, 2008), so neither labels nor row order can decide a tie.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lookalike.errors import UsageError

Integers: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]

RESAMPLES = 1000


@dataclass(frozen=True)
class Ranks:
    """Where the correct matches were ranked: an entry for each, query after query, best first.

    Every query has at least one.
    """

    matches: Integers  # (queries,): how many entries each has
    above: Integers  # gallery items with a higher score
    tied: Integers  # gallery items with the same score, this one included
    correct_above: Integers
    correct_tied: Integers

    @classmethod
    def of(cls, scores: NDArray[np.floating], correct: NDArray[np.bool_]) -> "Ranks":
        """Return the ranks in two (queries, gallery) matrices. `evaluate` gets the same without ever holding them."""
        matches = np.sum(correct, axis=1)
        if not matches.all():
            raise UsageError(f"query {matches.argmin()} has no correct match")
        counts = []
        for distances, is_correct in zip(-np.asarray(scores), np.asarray(correct, bool), strict=True):
            correct_distances = np.sort(distances[is_correct])
            above, tied = _count_lower_and_equal(np.sort(distances), correct_distances)
            correct_above, correct_tied = _count_lower_and_equal(correct_distances, correct_distances)
            counts.append([above, tied, correct_above, correct_tied])
        return cls(matches, *np.concatenate(counts, axis=1))

    @cached_property
    def first(self) -> Integers:
        """The position of each query's first entry."""
        return np.cumsum(self.matches) - self.matches


def _count_lower_and_equal(ordered: Floats, values: Floats) -> tuple[Integers, Integers]:
    lower = ordered.searchsorted(values)
    return lower, ordered.searchsorted(values, "right") - lower


def recall_at(ranks: Ranks, k: int) -> Floats:
    """Return 1 if a correct match is among the top k, else 0. Correct at rank 3: recall@2 = 0, recall@3 = 1."""
    places = k - ranks.above[ranks.first]  # within the top k, from the first correct match's tie on
    tied = ranks.tied[ranks.first]
    correct_tied = ranks.correct_tied[ranks.first]
    is_certain = places > tied - correct_tied
    recall = is_certain.astype(float)
    for query in np.flatnonzero((places > 0) & ~is_certain):  # the cut runs through a tie
        recall[query] = _first_correct_chances(tied[query], correct_tied[query])[: places[query]].sum()
    return recall


def precision_at(ranks: Ranks, k: int) -> Floats:
    """Return the correct matches among the top k, divided by k. Correct at ranks 1 and 3: precision@5 = 2/5."""
    chance_in_top = (k - ranks.above).clip(0, ranks.tied) / ranks.tied
    return np.add.reduceat(chance_in_top, ranks.first) / k


def reciprocal_rank(ranks: Ranks) -> Floats:
    """Return 1 / the rank of the first correct match. Its mean is MRR."""
    above = ranks.above[ranks.first]
    tied = ranks.tied[ranks.first]
    correct_tied = ranks.correct_tied[ranks.first]
    reciprocal = 1 / (above + 1.0)
    for query in np.flatnonzero(tied > correct_tied):
        chances = _first_correct_chances(tied[query], correct_tied[query])
        possible_ranks = above[query] + 1 + np.arange(len(chances))
        reciprocal[query] = (chances / possible_ranks).sum()
    return reciprocal


def average_precision(ranks: Ranks) -> Floats:
    """Return the mean, over the correct matches, of the precision at their ranks. Its mean is mAP.

    Correct at ranks 1 and 3: (1/1 + 2/3) / 2.
    """
    return _precision_sum(ranks, ranks.tied) / ranks.matches


def average_precision_at_r(ranks: Ranks) -> Floats:
    """Return the average precision within the top R, for R correct matches (Musgrave et al., 2020).

    Its mean is MAP@R. Correct at ranks 1 and 3: (1/1 + 0) / 2.
    """
    places = np.repeat(ranks.matches, ranks.matches) - ranks.above
    return _precision_sum(ranks, places.clip(0, ranks.tied)) / ranks.matches


def _precision_sum(ranks: Ranks, places: Integers) -> Floats:
    """Sum each query's expected precisions at its matches, of whose ties only the first `places` count.

    A match is at each place j of its tie alike, from 0, with j * density of the other tied matches before it.
    """
    density = (ranks.correct_tied - 1) / np.maximum(ranks.tied - 1, 1)
    last_ranks = ranks.above + places
    harmonic = np.concatenate([[0], np.cumsum(1 / np.arange(1, last_ranks.max() + 1))])
    reciprocal_sums = harmonic[last_ranks] - harmonic[ranks.above]
    total = density * places + (ranks.correct_above + 1 - density * (ranks.above + 1)) * reciprocal_sums
    return np.add.reduceat(total / ranks.tied, ranks.first).clip(0, ranks.matches)  # against rounding


def _first_correct_chances(tied: int, correct: int) -> Floats:
    """Return the chance of each place in a shuffled tie to hold its first correct item."""
    remaining = tied - np.arange(tied - correct + 1)
    none_before = np.concatenate([[1], np.cumprod(1 - correct / remaining[:-1])])
    return np.asarray(none_before * correct / remaining)


def metric(name: str) -> Callable[[Ranks], Floats]:
    """Return the function for `recall@K`, `precision@K`, `map@r`, `map` or `mrr`."""
    at_k = re.fullmatch(r"(?P<kind>recall|precision)@(?P<k>[1-9]\d{0,8})", name)
    if at_k:
        function = recall_at if at_k["kind"] == "recall" else precision_at
        return partial(function, k=int(at_k["k"]))
    others = {"map@r": average_precision_at_r, "map": average_precision, "mrr": reciprocal_rank}
    if name not in others:
        raise UsageError(f"there is no metric {name!r}: they are recall@K, precision@K, {', '.join(others)}")
    return others[name]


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


def named_intervals(values: Mapping[str, Floats]) -> dict[str, tuple[float, float]]:
    """Return the 95% interval of each metric's mean, from its value for each query."""
    bounds = intervals(np.stack(list(values.values()), axis=1)).tolist()
    return {name: (low, high) for name, (low, high) in zip(values, bounds, strict=True)}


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


class OperatingPoint(NamedTuple):
    """A threshold on the top result's score, and what it does."""

    score: float
    answered: float  # the share of queries that still get a correct top result
    turned_away: float  # the share that get nothing when their matches are not in the gallery


def threshold_at_precision(best_correct: Floats, best_wrong: Floats, precision: float) -> OperatingPoint | None:
    """Return the lowest score from which top results are right with that precision, if there is one.

    Each query is asked twice: as it is, and with its correct matches taken out of the gallery.
    """
    queries = len(best_wrong)
    top_scores = np.concatenate([np.maximum(best_correct, best_wrong), best_wrong])
    is_right = np.concatenate([best_correct > best_wrong, np.zeros(queries, bool)])
    order = np.argsort(-top_scores)
    thresholds = top_scores[order]
    right = np.cumsum(is_right[order])
    accepted = np.arange(1, len(thresholds) + 1)

    ends_a_tie = np.append(thresholds[:-1] > thresholds[1:], True)
    precise_enough = np.flatnonzero(ends_a_tie & np.isfinite(thresholds) & (right >= precision * accepted))
    if not len(precise_enough):
        return None
    lowest = precise_enough[-1]
    score = float(thresholds[lowest])
    return OperatingPoint(score, float(right[lowest] / queries), float(np.mean(best_wrong < score)))
