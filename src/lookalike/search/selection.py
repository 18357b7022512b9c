"""The items that a sort, a count or facets are about: all that fit a query, or all that pass a filter."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lookalike.filtering.tree import Filter
from lookalike.indexes.protocol import Keys, Mask, Neighbours, Rows, Scores
from lookalike.models.arrays import Vectors
from lookalike.search.snapshot import Snapshot

_FIRST_DEPTH = 512
_GROWTH = 5
_TRUSTED_SHARE = 0.4  # of the neighbours. Towards the end of its list, an approximate index misses more


class Subset(NamedTuple):
    """Some items, and the filter that says which of their variants count."""

    keys: Keys  # sorted
    where: Filter


@dataclass(frozen=True)
class Selection:
    """Some items that pass a filter."""

    keys: Keys  # sorted
    where: Filter
    scores: Scores | None = None  # the cosine of each, where it is known, and else -1. None with no query
    is_whole: bool = True  # false if more items may fit
    left_out: int = 0  # how many were close enough, and were left out for another reason
    narrowed: Sequence[Subset] = ()  # all the items, where some of them count only by some of their variants

    @property
    def subsets(self) -> Sequence[Subset]:
        """All the items, in parts that each have one filter for their variants."""
        return self.narrowed or [Subset(self.keys, self.where)]

    def without(self, is_left_out: Mask) -> "Selection":
        """Return the selection without some of its items."""
        scores = None if self.scores is None else self.scores[~is_left_out]
        return Selection(self.keys[~is_left_out], self.where, scores, self.is_whole, int(is_left_out.sum()))

    def best(self, count: int) -> "Selection":
        """Return the selection of so many of its best items."""
        if len(self.keys) <= count:
            return self
        is_beyond = np.ones(len(self.keys), bool)
        is_beyond[self.best_first()[:count]] = False
        return replace(self.without(is_beyond), is_whole=False)

    def best_first(self) -> Rows:
        """Return the items' rows by falling cosine, or with no query in the order in which they were added."""
        return np.arange(len(self.keys)) if self.scores is None else np.argsort(-self.scores, kind="stable")


def select(found: Sequence[Neighbours], where: Filter, is_whole: bool) -> Selection:
    """Return the selection of the items that some searches found. The first to find one gives its cosine."""
    keys, first = np.unique(np.concatenate([one.keys for one in found]), return_index=True)
    return Selection(keys, where, np.concatenate([one.scores for one in found])[first], is_whole)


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
        has_room = len(nearest.keys) < depth or fits.sum() <= _TRUSTED_SHARE * depth
        if has_room or depth == limit:
            return Neighbours(nearest.keys[fits], nearest.scores[fits]), is_whole
        depth *= _GROWTH
