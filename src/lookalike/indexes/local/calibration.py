"""Calibrate a segment: its sample queries, and its ladder of breadths and shortlists."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from lookalike.indexes.calibration import K, SampleQuery, calibrate, is_enough, sample_queries
from lookalike.indexes.local.refine import ApproximateIndex, RefinedSearch, SearchParameters
from lookalike.indexes.local.vector_file import VectorFile
from lookalike.indexes.protocol import Neighbours
from lookalike.models.arrays import Vectors
from lookalike.models.heads import l2_normalise

_PICTURE_QUERIES = 600
_SYNTHETIC_QUERIES = 200
_HIDDEN_ROWS = 256  # on each side of a sample query, where its burst would lie
_LARGE_SEGMENT = 300_000  # vectors
_TEXTS_IF_LARGE = 90  # each may scan most of the index
_SCORE_TOLERANCE = 1e-6

_SHORTLISTS = (12, 16, 20, 25, 32, 40, 50, 64, 80, 100, 128, 160, 200, 256, 384, 512, 1024, 2048, 4096, 8192, 16_384)
_AMPLE_SHORTLISTS = (100, 384, 2048, 8192, 16_384)  # with which breadths are tried
_SCREENING_QUERIES = 25  # tell whether a shortlist can do at all
_BREADTH_SHARE = 0.75  # of the allowed misses. The rest is for the shortlist
_COARSE_STEP = 3  # on the ladder of breadths
_COSTLY = 10**9  # shortlist times vectors, from which each further trial takes seconds


@dataclass(frozen=True)
class Calibration:
    """A segment's search parameters. Texts lie far from all pictures, where an index is less sure, and get more."""

    in_distribution: SearchParameters
    out_of_distribution: SearchParameters
    min_score: float  # a query whose tenth score is lower is out of distribution, whatever it was made from
    recall: dict[str, float]  # for pictures, and for texts where there were any

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Calibration":
        """Return the calibration that was stored."""
        return cls(
            in_distribution=SearchParameters(*stored["near"]),
            out_of_distribution=SearchParameters(*stored["far"]),
            min_score=stored["floor"],
            recall=stored["recall"],
        )

    def to_json(self) -> dict[str, Any]:
        """Return the calibration as it is stored."""
        return {
            "near": self.in_distribution,
            "far": self.out_of_distribution,
            "floor": self.min_score,
            "recall": self.recall,
        }

    def search(self, segment: RefinedSearch, query: Vectors, k: int, by_text: bool) -> Neighbours:
        """Search with the parameters that suit the query. One that scores as low as a text is searched again."""
        if by_text or self.in_distribution == self.out_of_distribution:
            return segment.search(query, k, self.out_of_distribution)
        found = segment.search(query, k, self.in_distribution)
        if len(found.scores) and found.scores[:K][-1] < self.min_score:
            return segment.search(query, k, self.out_of_distribution)
        return found


def calibrate_segment(
    index: ApproximateIndex, vectors: VectorFile, texts: Vectors | None, target: float
) -> Calibration:
    """Find the parameters that reach the target recall for the segment's own vectors, and for texts."""
    picture_sample, text_sample = _draw_samples(vectors, texts)
    tunable = _TunableSegment(index, vectors)
    for_pictures = calibrate(tunable, picture_sample, target)
    for_texts = calibrate(tunable, text_sample, target)
    recall = {"pictures": for_pictures.recall}
    if texts is not None:
        recall["texts"] = for_texts.recall
    enough_for_both = SearchParameters(
        breadth=max(for_pictures.parameters.breadth, for_texts.parameters.breadth),
        shortlist=max(for_pictures.parameters.shortlist, for_texts.parameters.shortlist),
    )
    return Calibration(for_pictures.parameters, enough_for_both, _min_score(picture_sample, text_sample), recall)


def _draw_samples(vectors: VectorFile, texts: Vectors | None) -> tuple[list[SampleQuery], list[SampleQuery]]:
    """Return sample pictures and texts. A picture must not find itself or its burst, which a new one would lack."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(vectors.size)[:_PICTURE_QUERIES]
    pictures = vectors.take(rows)
    radius = min(_HIDDEN_ROWS, vectors.size // 200)
    hidden = [np.arange(max(row - radius, 0), min(row + radius + 1, vectors.size)) for row in rows.tolist()]
    texts = rng.permutation(_synthetic_texts(pictures, rng) if texts is None else texts)
    if vectors.size > _LARGE_SEGMENT:
        texts = texts[:_TEXTS_IF_LARGE]
    return sample_queries(vectors.blocks(), pictures, hidden, texts)


def _synthetic_texts(pictures: Vectors, rng: "np.random.Generator") -> Vectors:  # quoted, to load numpy.random late
    """Return queries that are like texts: some likeness to a few items, and much that no item has."""
    weights = rng.uniform(0, 3, (len(pictures), 1)) / math.sqrt(pictures.shape[1])
    likeness = weights * l2_normalise(pictures - pictures.mean(axis=0))
    noise = l2_normalise(rng.standard_normal(pictures.shape))
    return l2_normalise(likeness + noise)[:_SYNTHETIC_QUERIES]


def _min_score(pictures: Sequence[SampleQuery], texts: Sequence[SampleQuery]) -> float:
    """Return a tenth score that is well above those of texts, but no more than halfway to those of pictures."""
    picture_scores = np.array([query.kth_score for query in pictures]) - _SCORE_TOLERANCE
    text_scores = np.array([query.kth_score for query in texts]) - _SCORE_TOLERANCE
    above_texts = 2 * text_scores.max() - np.median(text_scores)
    halfway = (np.median(picture_scores) + np.median(text_scores)) / 2
    return float(min(above_texts, halfway))


class _TunableSegment:
    """A segment's index, as `calibrate` takes it."""

    margin = 0.4

    def __init__(self, index: ApproximateIndex, vectors: VectorFile) -> None:
        self._index = index
        self._vectors = vectors

    def count_misses(self, sample: Sequence[SampleQuery], parameters: SearchParameters) -> Iterator[int]:
        if parameters.shortlist >= self._vectors.size:  # that is exact search
            return
        allowed = np.ones(self._vectors.size, bool)
        for query in sample:
            allowed[query.hidden] = False
            yield _count_misses(RefinedSearch(self._index, self._vectors, allowed), query, parameters)
            allowed[query.hidden] = True

    def cheapest(
        self, sample: Sequence[SampleQuery], allowed: float, at_least: SearchParameters | None
    ) -> SearchParameters:
        """Find the least breadth with an ample shortlist, and then the least shortlist with that breadth."""
        size = self._vectors.size
        lowest = at_least or SearchParameters(0, 0)
        widest = self._index.breadths[-1]
        breadths = [*(breadth for breadth in self._index.breadths if lowest.breadth <= breadth < size), widest]
        shortlists = [shortlist for shortlist in _SHORTLISTS if shortlist >= lowest.shortlist]

        @cache
        def is_broad_enough(breadth: float, shortlist: int) -> bool:
            return is_enough(self, sample, SearchParameters(breadth, shortlist), _BREADTH_SHARE * allowed)

        for ample in (shortlist for shortlist in shortlists if shortlist in _AMPLE_SHORTLISTS):
            if not is_enough(self, sample[:_SCREENING_QUERIES], SearchParameters(widest, ample), allowed):
                continue
            # From below, since a trial that falls short stops early, and one that goes too far is slow.
            steps = [*range(0, len(breadths) - 1, _COARSE_STEP), len(breadths) - 1]
            coarse = next((step for step in steps if is_broad_enough(breadths[step], ample)), None)
            if coarse is None:
                continue
            if ample * size > _COSTLY:
                return SearchParameters(breadths[coarse], ample)
            skipped = breadths[max(0, coarse - _COARSE_STEP + 1) :]
            breadth = next(breadth for breadth in skipped if is_broad_enough(breadth, ample))
            shorter = [SearchParameters(breadth, shortlist) for shortlist in shortlists if shortlist < ample]
            first = bisect_left(shorter, True, key=lambda parameters: is_enough(self, sample, parameters, allowed))
            return shorter[first] if first < len(shorter) else SearchParameters(breadth, ample)
        return SearchParameters(widest, size)


def _count_misses(segment: RefinedSearch, query: SampleQuery, parameters: SearchParameters) -> int:
    """Count the true neighbours that are no candidates. Vectors are read only where equal ones may stand in."""
    candidates = segment.candidates(query.vector, K, parameters)
    if candidates is None:
        return 0
    truth = query.ground_truth
    misses = K - int(np.count_nonzero(truth.keys[:K, None] == candidates))
    is_tied = truth.scores[-1] >= query.kth_score - _SCORE_TOLERANCE
    if misses and is_tied:
        return query.count_misses(segment.refine(candidates, query.vector, K).scores, _SCORE_TOLERANCE)
    return misses
