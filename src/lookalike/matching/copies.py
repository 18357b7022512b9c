"""Whether two pictures are one photograph, judged on their pixels once they are aligned."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import cv2
import numpy as np

from lookalike.matching.alignment import Alignment, alignments
from lookalike.matching.edits import background, find_edit
from lookalike.matching.features import Array, Look
from lookalike.matching.overlays import BLOCK, Overlay

VERSION = 1  # raise it with any change to the verdicts, so that stored ones are made again
_LEAST_SHARE = 0.6  # of one of the two pictures, that the other must have
_SAME_DETAIL = 0.95  # the correlation that a quarter of the strong blocks reach, even under a tiled watermark
_MOST_PARALLAX = 0.12  # pixels
_TONE_SLACK = 0.2  # a change of tone shifts edges by up to so much more


class Kind(IntEnum):
    DIFFERENT = 0
    SIMILAR = 1
    COPY = 2


class Verdict(NamedTuple):
    """Each of the other fields is 1 if it holds for the first picture, -1 for the second, else 0."""

    kind: Kind = Kind.DIFFERENT
    cropped: int = 0
    covered: int = 0  # has a border, a caption or a watermark
    greyed: int = 0

    def reversed(self) -> "Verdict":
        return Verdict(self.kind, *(-sign for sign in self[1:]))


def compare(first: Look | None, second: Look | None, pixels: Callable[[], tuple[Array, Array]]) -> Verdict:
    """`pixels` gives those that the looks were made of."""
    if not first or not second:
        return Verdict()
    for alignment in alignments(first, second):
        overlay = Overlay(*pixels(), alignment.matrix)
        if (
            min(*overlay.source.shape[:2], *overlay.target.shape[:2]) >= 2 * BLOCK
            and max(overlay.shares()) >= _LEAST_SHARE
        ):
            if verdict := _as_copy(overlay, first, second):
                return verdict
            if _is_same_scene(overlay, alignment):
                return Verdict(Kind.SIMILAR)
    return Verdict()


def _as_copy(overlay: Overlay, first: Look, second: Look) -> Verdict | None:
    """Cheap tests come first, since nearly all pairs fail them."""
    rough = overlay.agreement(overlay.shared())
    if len(rough.correlations) < 4 or np.percentile(rough.correlations, 75) < 0.7:
        return None
    overlay.refine()
    shared = overlay.shared()
    found = overlay.agreement(shared)
    if found.is_central.sum() < 2 or (usual := float(np.median(found.correlations))) < 0.8:
        return None
    strong, central = (np.percentile(found.correlations[some], 75) for some in (found.is_strong, found.is_central))
    if strong < _SAME_DETAIL or central < 0.85 or (parallax := overlay.parallax(shared)) > _MOST_PARALLAX + _TONE_SLACK:
        return None
    main = overlay.agreement(shared & overlay.in_contents(first, second)).correlations
    if len(main) >= 3 and np.percentile(main, 60) < 0.8:
        return None  # it is a frame or a window that they have in common
    pair = overlay.warped(overlay.source, cv2.INTER_CUBIC), overlay.target
    is_plain = found.busy_share < 0.6 or min(background(one, shared)[1] for one in pair) > 0.25
    edits = {sign: edit for sign in (1, -1) if (edit := find_edit(pair[sign > 0], pair[sign < 0], shared, is_plain))}
    is_retoned = is_plain or any(edit.is_retoned for edit in edits.values())
    if not edits or (not is_retoned and parallax > _MOST_PARALLAX + 1.2 * (1 - usual)):  # noise, too, looks like it
        return None
    cropped, bordered = _extent(overlay)
    covered = sum(sign for sign, edit in edits.items() if edit.is_covered)
    return Verdict(Kind.COPY, cropped, bordered or covered, sum(sign for sign, edit in edits.items() if edit.is_greyed))


def _is_same_scene(overlay: Overlay, alignment: Alignment) -> bool:
    """Another shot of a scene has many features in common, and from afar the same colours in the same places."""
    if alignment.matches < 12:
        return False
    shared = cv2.resize(overlay.shared().astype(np.float32), (16, 16), interpolation=cv2.INTER_AREA) > 0.95
    ours, theirs = (
        cv2.resize(one, (16, 16), interpolation=cv2.INTER_AREA)[shared].astype(np.float32)
        for one in (overlay.warped(overlay.source), overlay.target)
    )
    if len(ours) < 16:
        return False
    ours, theirs = (np.hstack([one, 3 * np.diff(one)]) for one in (ours, theirs))  # colour counts more than light
    ours, theirs = ours - ours.mean(axis=0), theirs - theirs.mean(axis=0)
    return bool(np.vdot(ours, theirs) > 0.75 * np.linalg.norm(ours) * np.linalg.norm(theirs))


def _extent(overlay: Overlay) -> tuple[int, int]:
    """Which picture is cropped, and which has a border. What the larger has besides is one or the other."""
    own, other = overlay.shares()
    if min(own, other) > 0.96 or abs(own - other) < 0.02:
        return 0, 0
    is_first_larger = own < other
    larger, smaller = (overlay.source, overlay.target) if is_first_larger else (overlay.target, overlay.source)
    into = overlay.back if is_first_larger else cv2.invertAffineTransform(overlay.back)
    sign = 1 if is_first_larger else -1
    return (0, sign) if _has_seam(larger, smaller.shape, into) else (-sign, 0)


def _has_seam(larger: Array, shape: tuple[int, ...], into: Array) -> bool:
    """Whether the larger picture changes more across the smaller one's outline than it does just within it."""
    along = np.linspace(0.05, 0.95, 60)

    def ring(inset: float) -> Array:
        width, height = shape[1] - 1, shape[0] - 1
        sides: list[tuple[Any, Any]] = [
            (along * width, inset),
            (along * width, height - inset),
            (inset, along * height),
            (width - inset, along * height),
        ]
        points = np.array([np.stack(np.broadcast_arrays(x, y, 1), axis=1) for x, y in sides]) @ into.T
        return cv2.remap(
            larger.astype(np.float32), points.astype(np.float32), None, cv2.INTER_LINEAR, borderValue=(np.nan,) * 3
        )

    outside, inside, deeper = ring(-2.5), ring(1.5), ring(5.5)
    is_there = np.isfinite(outside + inside + deeper).all(axis=-1)
    across, within = (np.abs(one - inside)[is_there].sum(axis=-1) for one in (outside, deeper))
    return bool(len(across) and across.mean() > 2 * within.mean() + 6)
