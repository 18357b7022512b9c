"""A second opinion on a query's top candidates, from their patch tokens."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

CANDIDATES = 10
BEST_SHARE = 0.25  # of the query's patches: the rest is mostly background, which matches nothing

Array = NDArray[np.floating[Any]]


def second_opinion(vectors: Array, patches: Array, centre: Array) -> Array:
    """A score for each candidate. Row 0 of `vectors` (1 + n, width) and of `patches` is the query's.

    It adds two cosines, each taken after removing what all have in common: that of the vectors, less the
    gallery's `centre`; and that of the query's best-matched patches with their nearest in the candidate,
    less the candidates' mean patch.
    """
    whole = _unit(vectors - centre)
    tokens = patches.reshape(len(patches), -1, patches.shape[-1]).astype(np.float32)
    tokens = _unit(tokens - tokens[1:].mean(axis=(0, 1)))
    nearest = (tokens[1:] @ tokens[0].T).max(axis=1)  # (candidates, the query's patches)
    best = np.sort(nearest, axis=1)[:, -max(1, round(BEST_SHARE * nearest.shape[1])) :]
    return np.asarray((whole[1:] * whole[0]).sum(axis=1) + best.mean(axis=1))


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / (np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None] + 1e-9))
