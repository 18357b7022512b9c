"""Steering a query's best matches away from what it is unlike.

Subtracting one shoe from the word "shoes" would leave no shoes. So the parts to be like choose the matches, and the
parts to be unlike only change their order.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lookalike.indexes.protocol import Mask
from lookalike.models.arrays import Vectors
from lookalike.results import Match
from lookalike.search.composer import Unlike

POOL = 200  # matches at a time are put in a new order, so that the order does not depend on how many are asked for
_TYPICAL = 50  # of the best matches stand for what was asked for
_MIN_LEAD = 1e-4  # of their mean cosine over the gallery's


def whole_pools(count: int) -> int:
    """Return how many matches must be steered for the first `count` to be known."""
    return -(-count // POOL) * POOL


def steer(
    matches: Sequence[Match], vectors: Vectors, query: Vectors, unlike: Unlike, *, ruled_out: Mask, leading: int
) -> list[Match]:
    """Return the matches in a new order, in which a weak one never passes a relevant one.

    Those that are `ruled_out` become weak. The first `leading` have all the query's words, and stay ahead.
    """
    # Keywords may have changed the order, so each match is given the cosine that goes with its place.
    by_place = np.sort([match.score for match in matches])[::-1]
    steered = (1 + _shared(vectors, query, unlike)) * by_place - vectors @ unlike.vector
    is_weak = np.array([match.relevant is False for match in matches])
    is_behind = np.arange(len(matches)) >= leading
    order = np.lexsort((-steered, is_behind, ruled_out, is_weak | ruled_out))
    return [replace(matches[place], relevant=False) if ruled_out[place] else matches[place] for place in order]


def _shared(vectors: Vectors, query: Vectors, unlike: Unlike) -> float:
    """Return how much of the query the unlike vector holds, in what sets the best matches apart from the gallery."""
    typical = vectors[: min(_TYPICAL, len(vectors) // 4 + 1)]
    apart = typical.mean(axis=0) - unlike.gallery_mean
    lead = float(query @ apart)
    return max(float(unlike.vector @ apart) / lead, 0) if lead >= _MIN_LEAD else 0
