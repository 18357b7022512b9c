"""Re-rank a query's top candidates by their patch tokens."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

CANDIDATES = 10
BEST_SHARE = 0.25  # of the query's patches: the rest is mostly background, which matches nothing

Array = NDArray[np.floating[Any]]


def rerank_by_patches(vectors: Array, patches: Array, centre: Array) -> Array:
    """Return a score for each candidate. Row 0 of `vectors` (1 + n, width) and of `patches` is the query's.

    It adds two cosines, each taken after removing what all have in common: that of the vectors, less the
    gallery's `centre`; and that of the query's best-matched patches with their nearest in the candidate,
    less the candidates' mean patch.
    """
    centred = _normalise(vectors - centre)
    global_scores = (centred[1:] * centred[0]).sum(axis=1)
    tokens = patches.reshape(len(patches), -1, patches.shape[-1]).astype(np.float32)
    tokens = _normalise(tokens - tokens[1:].mean(axis=(0, 1)))
    nearest = (tokens[1:] @ tokens[0].T).max(axis=1)  # (candidates, the query's patches)
    counted = max(1, round(BEST_SHARE * nearest.shape[1]))
    local_scores = np.sort(nearest, axis=1)[:, -counted:].mean(axis=1)
    return np.asarray(global_scores + local_scores)


def _normalise(vectors: Array) -> Array:
    return np.asarray(vectors / (np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None] + 1e-9))
