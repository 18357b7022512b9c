"""Find the cheapest search parameters at which an approximate index reaches a recall@10, against exact search.

This is all that local and remote indexes share. Each brings its sample queries and its ladder of parameters.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from lookalike.indexes.exact import exact_search_blocks
from lookalike.indexes.protocol import Keys, Neighbours, Scores
from lookalike.models.arrays import Vectors

K = 10
Parameters = TypeVar("Parameters")


@dataclass(frozen=True)
class SampleQuery:
    """A query to calibrate on, with its ground truth."""

    vector: Vectors
    hidden: Keys  # items that it must not find, since a new query would have none like them
    ground_truth: Neighbours  # one more than K, to tell a tie at the end

    @property
    def kth_score(self) -> np.float32:
        """The lowest score among its true K nearest."""
        return np.float32(self.ground_truth.scores[:K][-1])

    def count_misses(self, scores: Scores, tolerance: float) -> int:
        """Count the true neighbours that a result lacks. It goes by score, so that equal vectors count alike."""
        hits = int(np.count_nonzero(scores >= self.kth_score - tolerance))
        return max(0, K - hits)


class Tunable(Protocol[Parameters]):
    """An approximate index while it is calibrated."""

    margin: float  # the share of the allowed misses that tuning may use, since other queries fare worse

    def count_misses(self, sample: Sequence[SampleQuery], parameters: Parameters) -> Iterator[int]:
        """Search, and yield for each query how many true neighbours are missed. It may not be read to its end."""

    def cheapest(self, sample: Sequence[SampleQuery], allowed: float, at_least: Parameters | None) -> Parameters:
        """Climb the ladder of parameters to the first whose miss rate is allowed, or else to its top."""


@dataclass(frozen=True)
class OperatingPoint(Generic[Parameters]):
    """Search parameters, and the recall@10 that was measured with them."""

    parameters: Parameters
    recall: float


def sample_queries(
    gallery: Iterable[tuple[Keys, Vectors]], pictures: Vectors, hidden: Sequence[Keys], texts: Vectors
) -> tuple[list[SampleQuery], list[SampleQuery]]:
    """Return the samples of pictures and of texts, reading the gallery's blocks once for the ground truth of both.

    `hidden` has the keys that each picture must not find. Both kinds of query should come in random order.
    """
    queries = np.concatenate([pictures, texts])
    all_hidden = [*hidden, *[np.zeros(0, np.int64)] * len(texts)]
    ground_truth = exact_search_blocks(gallery, queries, K + 1, all_hidden)
    sample = [SampleQuery(*fields) for fields in zip(queries, all_hidden, ground_truth, strict=True)]
    return sample[: len(pictures)], sample[len(pictures) :]


def calibrate(index: Tunable[Parameters], sample: Sequence[SampleQuery], target: float) -> OperatingPoint[Parameters]:
    """Tune on two thirds of the sample and measure on the rest. If that falls short, tune further on the rest."""
    split = 2 * len(sample) // 3
    tuning = sample[:split]
    measuring = sample[split:]
    allowed = index.margin * (1 - target)
    parameters = index.cheapest(tuning, allowed, None)
    missed = miss_rate(index, measuring, parameters)
    if missed > 1 - target:
        parameters = index.cheapest(measuring, allowed, parameters)
        missed = miss_rate(index, measuring, parameters)
    return OperatingPoint(parameters, round(1 - missed, 4))


def is_enough(
    index: Tunable[Parameters], sample: Sequence[SampleQuery], parameters: Parameters, allowed: float
) -> bool:
    """Return whether the miss rate is at most `allowed`. Searching stops once it is sure to be more."""
    return miss_rate(index, sample, parameters, give_up_above=allowed) <= allowed


def miss_rate(
    index: Tunable[Parameters], sample: Sequence[SampleQuery], parameters: Parameters, give_up_above: float = 1
) -> float:
    """Return the share of the true neighbours that is not found, which is one minus the recall."""
    true_neighbours = K * len(sample)
    missed = 0
    for misses in index.count_misses(sample, parameters):
        missed += misses
        if missed / true_neighbours > give_up_above:
            break
    return missed / true_neighbours
