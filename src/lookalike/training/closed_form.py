"""Heads in closed form: shrink the directions in which matches differ, and keep those in which the rest does.

This is linear discriminant analysis with a shrunk covariance. The more it is shrunk, the nearer the head stays
to the backbone's own geometry, which is what carries over to classes that training never saw.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lookalike.metrics import Floats, Integers
from lookalike.models.encoder import Vectors
from lookalike.models.heads import Head, unit

SHRINKAGES = (10, 3, 1, 0.3, 0.1)  # in units of the mean variance within a class
WIDTHS = (256, 128, 64)
_ROWS = 16_384


class Formula(NamedTuple):
    width: int
    shrinkage: float
    heads: Callable[[], tuple[Head, Head]]  # for pictures and for texts

    @property
    def name(self) -> str:
        return f"a linear head to {self.width} dimensions (shrinkage {self.shrinkage})"


def for_classes(
    vectors: Vectors, classes: Integers, is_catalogue: NDArray[np.bool_], dimensions: int | None
) -> Iterator[Formula]:
    """A class's catalogue pictures weigh as much as all its others, since the gap between the two is the task."""
    from scipy.sparse import csr_array

    classes = np.unique(classes, return_inverse=True)[1]
    sizes, sides = np.bincount(classes), np.bincount(2 * classes + is_catalogue, minlength=2 * classes.max() + 2)
    shares = 1 / sides[2 * classes + is_catalogue] / np.count_nonzero(sides.reshape(-1, 2), axis=1)[classes]
    means = csr_array((shares.astype(np.float32), (classes, np.arange(len(classes))))) @ vectors
    centre = vectors.mean(axis=0)
    within = _scatter(
        lambda at: (vectors[at] - means[classes[at]]) * np.sqrt(shares * sizes[classes])[at, None], vectors
    )
    total = _scatter(lambda at: vectors[at] - centre, vectors)
    for width, shrinkage, matrix in _projections(within, total, dimensions):
        yield Formula(
            width, shrinkage, partial(lambda found: (Head.linear(found(), -centre @ found()), Head()), matrix)
        )


def for_pairs(pictures: Vectors, texts: Vectors, dimensions: int | None) -> Iterator[Formula]:
    """A picture and its text are a class of two, once each tower's cloud is centred and scaled on its own."""
    centres = [side.mean(axis=0) for side in (pictures, texts)]
    scales = [1 / np.sqrt(max(1e-12, 1 - float(centre @ centre))) for centre in centres]  # the rows are of unit length

    def combined(sign: int, at: slice) -> Any:
        return (pictures[at] - centres[0]) * scales[0] + sign * (texts[at] - centres[1]) * scales[1]

    def heads(found: Callable[[], Floats]) -> tuple[Head, Head]:
        first, second = (Head.linear(s * found(), -s * c @ found()) for c, s in zip(centres, scales, strict=True))
        return first, second

    within, between = (_scatter(partial(combined, sign), pictures) for sign in (-1, 1))
    for width, shrinkage, matrix in _projections(within, within + between, dimensions):
        yield Formula(width, shrinkage, partial(heads, matrix))


def towards(vectors: Vectors, targets: Vectors) -> Head:
    """The linear map that brings vectors nearest to their targets, and changes nothing that they do not show."""
    centre, target_centre = vectors.mean(axis=0), targets.mean(axis=0)
    x, y = (vectors - centre).astype(float), (targets - target_centre).astype(float)
    gram, identity = x.T @ x, np.eye(x.shape[1])
    weight = identity + np.linalg.solve(gram + (0.1 * np.trace(gram) / len(gram) + 1e-9) * identity, x.T @ (y - x))
    return Head.linear(weight, target_centre - centre @ weight)


def mean_cosine(vectors: Vectors, others: Vectors) -> float:
    return float(np.einsum("ij,ij->i", unit(vectors), unit(others)).mean())


def _scatter(rows: Callable[[slice], Any], like: Vectors) -> Floats:
    parts = (rows(slice(start, start + _ROWS)).astype(np.float32) for start in range(0, len(like), _ROWS))
    return np.asarray(sum((part.T @ part).astype(float) for part in parts) / len(like))


def _projections(
    within: Floats, total: Floats, dimensions: int | None
) -> Iterator[tuple[int, float, Callable[[], Floats]]]:
    """Each is computed when it is asked for."""
    variances, axes = np.linalg.eigh(within)
    variances = variances.clip(0) / max(variances.mean(), 1e-20)

    @cache
    def whitening(shrinkage: float) -> Floats:
        matrix = axes / np.sqrt(variances + shrinkage)
        return np.asarray(matrix @ np.linalg.eigh(matrix.T @ total @ matrix)[1][:, ::-1])

    widths = [dimensions] if dimensions else [len(within), *(width for width in WIDTHS if width < len(within))]
    for shrinkage in SHRINKAGES:
        for width in widths:
            yield width, shrinkage, partial(lambda amount, kept: whitening(amount)[:, :kept], shrinkage, width)
