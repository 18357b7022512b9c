"""One ranking from cosines and keyword scores.

An item ranks by its cosine plus a bonus, which is its keyword score in units of the range of the query's cosines.
The bonus does not depend on how many results are asked for, so a longer list only goes on from a shorter one.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lookalike.filtering.tree import Filter
from lookalike.indexes.gallery import Gallery
from lookalike.indexes.protocol import Index, Keys, Neighbours, Scores
from lookalike.models.arrays import Vectors
from lookalike.search.keyword_hits import KeywordHits
from lookalike.store.database import Database

_BONUS = 1.5  # ranges of cosines, for a keyword score of 1. All the words with one typo still lift the last to first
_MIN_RANGE = 1e-3
_RELEVANT_BONUS = 100  # more than any other, so that what is relevant comes before what is not
_FAINT = 0.25  # the highest keyword score of a word that stands only in the name of a folder or a file
_MAX_LOOKUPS = 500  # so many vectors are read from the store. More are searched in the index


@dataclass(frozen=True)
class Target:
    """What one query looks for."""

    vector: Vectors | None  # None where the model takes no text, and the words alone are searched
    hits: KeywordHits | None = None
    cutoff: float | None = None  # the lowest cosine that is relevant
    excluded_ids: frozenset[str] = frozenset()
    wants_only_relevant: bool = False  # then no other item may come before a relevant one
    nearest: Neighbours | None = None  # by cosine among all that pass the filter, if they have been searched already


class Ranking(NamedTuple):
    """The best items of one query, in order."""

    keys: Keys
    scores: Scores  # cosines
    fused: NDArray[np.float64]  # what they are ordered by


class Ranker:
    """Ranks the items for one query. Use it within a transaction."""

    def __init__(
        self, db: Database, index: Index, gallery: Gallery, target: Target, *, min_score: float | None, by_text: bool
    ) -> None:
        self._db = db
        self._index = index
        self._gallery = gallery
        self._target = target
        self._min_score = -1 if min_score is None else min_score
        self._by_text = by_text
        self._unit: float | None = None  # the bonus for a keyword score of 1
        self._is_seen = False  # whether any picture is relevant by its cosine

    def rank(self, nearest: Neighbours, depth: int, narrowed: Filter | None = None) -> Ranking:
        """Return the `depth` best items, or all if there are fewer.

        `nearest` holds at least as many by cosine, or all. `narrowed` is their filter, if it is not that of the hits.
        Each tier of keyword hits is searched only if one of its items could still be among the best.
        """
        hits = self._target.hits
        if hits and self._unit is None:
            self._unit = _BONUS * self._range(hits, nearest)
            cutoff = self._target.cutoff
            self._is_seen = cutoff is not None and bool((nearest.scores >= cutoff).any())
        best = self._best(nearest.keys, nearest.scores, depth)
        has_all = self._target.vector is not None and len(nearest.keys) < depth
        if not hits or has_all:
            return best
        ceiling = float(nearest.scores[-1]) if len(nearest.keys) else 0.0  # no other item has a higher cosine
        if ceiling < self._min_score:
            return best
        allowed = None if narrowed is None else self._index.keys(narrowed)
        for tier in hits.tiers():
            highest = self._fuse(np.float64(ceiling), *tier)
            if len(best.keys) == depth and highest < best.fused[-1]:
                continue
            if not tier.score and self._target.cutoff is None:  # then nothing has been moved down
                continue
            keys = hits.keys_in(tier)
            if allowed is not None:
                keys = keys[np.isin(keys, allowed)]
            if len(keys):
                found = self._nearest_among(keys, depth)
                best = self._best(np.append(best.keys, found.keys), np.append(best.scores, found.scores), depth)
        return best

    def _range(self, hits: KeywordHits, nearest: Neighbours) -> float:
        """Return how far the best cosine is above the lowest of a sample."""
        if not len(nearest.keys):
            return 1
        lowest = cosines(self._db, self._gallery, self._target, hits.sample).min()
        return max(float(nearest.scores[0] - lowest), _MIN_RANGE)

    def _nearest_among(self, keys: Keys, k: int) -> Neighbours:
        vector = self._target.vector
        if vector is None:
            keys = keys[:k]
        elif len(keys) > _MAX_LOOKUPS:
            return self._index.search_among(vector, keys, k, self._by_text)
        return Neighbours.best(keys, cosines(self._db, self._gallery, self._target, keys), k)

    def _best(self, keys: Keys, scores: Scores, depth: int) -> Ranking:
        keys, places = np.unique(keys, return_index=True)
        scores = scores[places].clip(-1, 1)
        fused = scores.astype(np.float64)
        is_high_enough = fused >= self._min_score
        if hits := self._target.hits:
            fused = self._fuse(fused, hits.scores(keys), hits.are_complete(keys), hits.are_contradicted(keys))
        order = np.argsort(-fused, kind="stable")
        order = order[is_high_enough[order]][:depth]
        return Ranking(keys[order], scores[order], fused[order])

    def _fuse(self, scores: Any, keyword_scores: Any, are_complete: Any, are_contradicted: Any) -> Any:
        """Return what items are ordered by. The arguments are arrays, or single values."""
        fused = scores + (self._unit or 0) * keyword_scores
        cutoff = self._target.cutoff
        if cutoff is None:
            return fused
        by_cosine = (scores >= cutoff) & np.logical_not(are_contradicted)
        # Where the model sees beaches, the parking lots of a folder "Beach" must not bury the less certain ones.
        is_faint = self._is_seen & (keyword_scores <= _FAINT)
        faint_share = 0.5 if self._target.wants_only_relevant else 0
        by_words = are_complete * np.where(is_faint, faint_share, 1)
        return fused + _RELEVANT_BONUS * np.maximum(by_cosine, by_words)


def cosines(db: Database, gallery: Gallery, target: Target | None, keys: Keys) -> Scores:
    """Return the cosines of items, as an index gives them. With no vector to compare with, they are 0."""
    if target is None or target.vector is None or not len(keys):
        return np.zeros(len(keys), np.float32)
    return gallery.score(db, target.vector, keys).scores
