"""The items that a sort, a count or facets are about: all that fit a query, or all that pass a filter."""

from dataclasses import dataclass

import numpy as np

from lookalike.filtering.tree import Filter
from lookalike.indexes.protocol import Keys, Mask, Neighbours, Rows, Scores
from lookalike.models.arrays import Vectors
from lookalike.search.snapshot import Snapshot

_FIRST_DEPTH = 256
_GROWTH = 8


@dataclass(frozen=True)
class Selection:
    """Some items that pass a filter."""

    keys: Keys  # sorted
    where: Filter
    scores: Scores | None = None  # the cosine of each, where it is known, and else -1. None with no query
    is_whole: bool = True  # false if more items may fit

    def without(self, is_left_out: Mask) -> "Selection":
        """Return the selection without some of its items."""
        scores = None if self.scores is None else self.scores[~is_left_out]
        return Selection(self.keys[~is_left_out], self.where, scores, self.is_whole)

    def best_first(self) -> Rows:
        """Return the items' rows by falling cosine, or with no query in the order in which they were added."""
        return np.arange(len(self.keys)) if self.scores is None else np.argsort(-self.scores, kind="stable")


def select(found: Neighbours, more_keys: Keys, where: Filter, is_whole: bool) -> Selection:
    """Return the selection of some neighbours, and of other items whose cosines are not known."""
    keys, first = np.unique(np.concatenate([found.keys, more_keys]), return_index=True)
    scores = np.concatenate([found.scores, np.full(len(more_keys), -1, np.float32)])
    return Selection(keys, where, scores[first], is_whole)


def search_range(
    snapshot: Snapshot, vector: Vectors, lowest: float, where: Filter, limit: int | None
) -> tuple[Neighbours, bool]:
    """Return the items that pass with a cosine of at least `lowest`, up to a limit, and whether those are all."""
    depth = _FIRST_DEPTH
    while True:
        depth = min(depth, limit or depth)
        [nearest] = snapshot.index.search(vector[None], depth, where, snapshot.by_text)
        fits = nearest.scores.clip(-1, 1).astype(np.float64) >= lowest
        is_whole = len(nearest.keys) < depth or not fits.all()
        if is_whole or depth == limit:
            return Neighbours(nearest.keys[fits], nearest.scores[fits]), is_whole
        depth *= _GROWTH
