"""Embeddings projected to two dimensions, by PCA or t-SNE."""

from collections.abc import Sequence

import numpy as np

from lookalike.metrics import Floats
from lookalike.models.arrays import Vectors

_TSNE_INPUT_DIMENSIONS = 50
_MIN_TSNE_POINTS = 5


def project_by_pca(modalities: Sequence[Vectors]) -> Floats:
    """Return the first two principal components, (items, 2), of pictures' vectors and then any texts'.

    This is an exact SVD for a few hundred points, which spares its caller the import of scikit-learn.
    """
    # A row and a column of zeros leave two components even where there is one item or one dimension.
    padded = np.pad(_close_modality_gap(modalities), (0, 1))
    left, singular_values, _ = np.linalg.svd(padded, full_matrices=False)
    return np.asarray((left * singular_values)[:-1, :2])


def project_to_unit_square(modalities: Sequence[Vectors], method: str) -> Floats:
    """Return (items, 2) coordinates from 0 to 1 for pictures' vectors and then any texts', by `tsne` or `pca`."""
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE

    vectors = _close_modality_gap(modalities)
    if min(vectors.shape) < 2 or not vectors.any():
        return np.full((len(vectors), 2), 0.5)
    if method == "tsne" and len(vectors) >= _MIN_TSNE_POINTS:
        reduced = PCA(min(_TSNE_INPUT_DIMENSIONS, *vectors.shape), random_state=0).fit_transform(vectors)
        perplexity = min(30, (len(vectors) - 1) / 3)
        points = TSNE(perplexity=perplexity, max_iter=600, random_state=0).fit_transform(reduced)
    else:
        points = PCA(2, random_state=0).fit_transform(vectors)
    points -= (points.min(axis=0) + points.max(axis=0)) / 2
    return np.asarray(0.5 + points / (2 * np.abs(points).max()), float)


def _close_modality_gap(modalities: Sequence[Vectors]) -> Vectors:
    """Centre and scale each modality on its own, since pictures and texts lie in two clouds far apart."""
    centred = [vectors - vectors.mean(axis=0) for vectors in modalities]
    return np.concatenate([vectors / (vectors.std() or 1) for vectors in centred])
