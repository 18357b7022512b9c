"""How one picture may lie on another: affine maps from the first's pixels to the second's."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from lookalike.matching.features import Array, Look

_FEWEST_MATCHES = 5
# A mirrored picture's SIFT descriptor is the same numbers in another order.
_MIRRORED = np.arange(128).reshape(4, 4, 8)[::-1][:, :, -np.arange(8)].ravel()
_TURNS = [np.array(rows) for a in (1, -1) for b in (1, -1) for rows in ([[a, 0], [0, b]], [[0, a], [b, 0]])]


class Alignment(NamedTuple):
    matrix: Array  # (2, 3)
    matches: int  # features that agree with it


def alignments(first: Look, second: Look) -> Iterator[Alignment]:
    """The likelier first. Pictures with little detail can still be laid edge to edge."""
    if (whole := _edge_to_edge(first, second)) is not None:
        yield Alignment(whole, 0)
    ours, theirs = first.features, second.features
    if min(len(ours.places), len(theirs.places)) >= _FEWEST_MATCHES:
        own, other = (_roots(features.descriptors) for features in (ours, theirs))
        found = [_fit(one @ other.T, ours.places, theirs.places) for one in (own, own[:, _MIRRORED])]
        yield from sorted(filter(None, found), key=lambda alignment: -alignment.matches)


def _roots(descriptors: Array) -> Array:
    """RootSIFT (Arandjelović and Zisserman, 2012): rows of unit length."""
    values = descriptors.astype(np.float32)
    return np.asarray(np.sqrt(values / (values.sum(axis=1, keepdims=True) + 1e-6)))


def _fit(likeness: Array, ours: Array, theirs: Array) -> Alignment | None:
    rows, best = np.arange(len(ours)), likeness.argmax(axis=1)
    top = likeness[rows, best]
    is_mutual = top >= likeness.max(axis=0)[best]
    likeness[rows, best] = 0
    kept = is_mutual & (1 - top < 0.7 * (1 - likeness.max(axis=1)))  # Lowe's ratio test, on squared distances
    pairs = np.unique(np.hstack([ours[kept], theirs[best[kept]]]), axis=0) if kept.sum() >= _FEWEST_MATCHES else ()
    if len(pairs) < _FEWEST_MATCHES:
        return None
    source, target = np.ascontiguousarray(np.hsplit(np.asarray(pairs), 2))
    matrix, agree = cv2.estimateAffine2D(source, target, None, cv2.RANSAC, 2.5, 200)
    if matrix is None or not np.isfinite(matrix).all() or agree.sum() < _FEWEST_MATCHES:
        return None
    longer, shorter = np.linalg.svd(matrix[:, :2], compute_uv=False)
    return Alignment(matrix, int(agree.sum())) if shorter > 0.15 and longer < min(7, 2.2 * shorter) else None


def _edge_to_edge(first: Look, second: Look) -> Array | None:
    def turned(turn: Array) -> Array:
        swapped = first.sketch if turn[0, 0] else first.sketch.T
        return swapped[:: turn[1].sum(), :: turn[0].sum()]

    likeness = [float(np.vdot(turned(turn), second.sketch)) for turn in _TURNS]
    if max(likeness) < 0.985:
        return None
    (*corner, ours), (*other_corner, theirs) = (
        (*look.content[:2], np.array(look.content[2:])) for look in (first, second)
    )
    linear = theirs[:, None] * _TURNS[int(np.argmax(likeness))] / ours
    return np.column_stack([linear, np.add(other_corner, (theirs - 1) / 2) - linear @ np.add(corner, (ours - 1) / 2)])


def refined(source: Array, target: Array, matrix: Array) -> Array:
    """A few robust Gauss-Newton steps on two pictures' detail (Lucas and Kanade, 1981), to a fraction of a pixel.

    `matrix` takes the target's pixels to the source's. OpenCV's ECC has no guard against overlays, and is slower.
    """
    slopes = [cv2.Sobel(target, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1))]
    strength = (np.abs(slopes[0]) + np.abs(slopes[1]))[::2, ::2]
    ys, xs = (2 * axis for axis in np.nonzero(strength > 0.5 * strength.mean()))
    ys, xs = (axis[:: len(ys) // 2000 + 1] for axis in (ys, xs))
    points, wanted = np.stack([xs, ys, np.ones_like(xs)], axis=1).astype(np.float32), target[ys, xs]
    jacobian = np.hstack([slope[ys, xs, None] * points for slope in slopes]).astype(float)
    for _ in range(6 if len(xs) > 30 else 0):
        at = (points @ matrix.T).astype(np.float32)
        seen = cv2.remap(source, at[None], None, cv2.INTER_CUBIC, borderValue=np.nan)[0]
        if (inside := np.isfinite(seen)).sum() < 30:
            break
        seen, own = seen[inside], wanted[inside]
        errors = seen * (np.abs(own).mean() / (np.abs(seen).mean() + 1e-6)) - own
        weights = 1 / (1 + (errors / (3 * np.median(np.abs(errors)) + 0.1)) ** 2)
        weighted = jacobian[inside] * weights[:, None]
        step = np.linalg.lstsq(weighted.T @ jacobian[inside], weighted.T @ errors)[0].reshape(2, 3)
        matrix = matrix - matrix[:, :2] @ step
        if np.abs(step @ [*target.shape[::-1], 1]).max() + np.abs(step[:, 2]).max() < 0.05:
            break
    return matrix
