"""Whether an edit can account for all that differs between two aligned pictures with the same detail.

An edit changes tone and saturation everywhere alike, or lays something on top. A product in another colour, or a
thing that has moved, changes one solid part of the scene.
"""

from typing import NamedTuple

import cv2
import numpy as np

from lookalike.matching.features import Array
from lookalike.matching.overlays import centre_of

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_STROKE = np.ones((11, 11), np.uint8)  # letters are thinner than this
_SAMPLE = 6000
_RETONED = 8  # levels: a smaller change of tone may be compression's


class Edit(NamedTuple):
    is_covered: bool
    is_greyed: bool
    is_retoned: bool


def find_edit(before: Array, after: Array, shared: Array, is_plain: bool) -> Edit | None:
    """The edit that makes `after` of `before`, if there is one.

    `is_plain` says that most of the picture is an even background. Then a change of tone and one of colour together
    cannot be told from another product, so less is allowed.
    """
    old, new = (cv2.GaussianBlur(one.astype(np.float32), (7, 7), 1.2) for one in (before, after))
    middle = np.flatnonzero((shared > 0) & centre_of(shared))
    middle = middle[:: len(middle) // _SAMPLE + 1]
    few_old, few_new = old.reshape(-1, 3)[middle], new.reshape(-1, 3)[middle]
    is_subject = np.abs(few_old - background(before, shared)[0]).max(axis=1) > (12 if is_plain else -1)
    if is_subject.sum() < 20:
        return None
    colours = [float(np.percentile(np.ptp(few[is_subject], axis=1), 75)) for few in (few_old, few_new)]
    is_greyed = colours[1] < 2.5 < colours[0] / 2
    if is_greyed:
        old, few_old = (np.repeat((one @ _LUMA)[..., None], 3, axis=-1) for one in (old, few_old))
    curves = _tone_curves(few_old, few_new, together=is_plain or is_greyed)
    if curves is None:
        return None
    expected = cv2.LUT(cv2.convertScaleAbs(old), curves.reshape(256, 1, 3))
    few, few_old, few_new = (one[is_subject] for one in (expected.reshape(-1, 3)[middle], few_old, few_new))
    is_retoned = bool(np.median(np.abs(few - few_old)) > _RETONED)
    was, became = (one - (one @ _LUMA)[:, None] for one in (few, few_new))
    saturation = np.clip(np.vdot(was, became) / (np.vdot(was, was) + 1e-3), *((0.8, 1.25) if is_plain else (0.2, 2)))
    tint = np.percentile(np.abs(saturation * was - became).max(axis=1), 65 if is_plain else 50)
    if tint > (12 if not is_plain else 3 if is_retoned else 8) or (is_plain and is_greyed and is_retoned):
        return None

    expected = cv2.transform(expected, saturation * np.eye(3) + (1 - saturation) * _LUMA).clip(0, 255)
    light = (new - expected) @ _LUMA
    size = np.maximum(np.abs(light), 0.4 * np.abs(new - expected - light[..., None]) @ np.ones(3, np.float32))
    slope = np.maximum(*(cv2.morphologyEx(one @ _LUMA, cv2.MORPH_GRADIENT, np.ones((3, 3))) for one in (expected, new)))
    excess = size * shared / (min(24, 8 + 4 * np.median(size.ravel()[middle[is_subject]])) + 0.2 * slope)
    if np.count_nonzero(excess > 1.4) < 8:
        return Edit(False, is_greyed, is_retoned)
    differs = excess > 1
    if not _is_laid_on_top(differs, shared, expected, new):
        return None
    added, own = (np.abs(cv2.Laplacian(one @ _LUMA, cv2.CV_32F))[differs].mean() for one in (new, expected))
    return Edit(bool(added > 1.1 * own), is_greyed, is_retoned)


def background(pixels: Array, shared: Array) -> tuple[Array, float]:
    """The commonest shade's colour, and its share of the picture."""
    sample = pixels[shared > 0][::7].astype(np.float32)
    levels = (sample @ _LUMA).astype(np.int64)
    is_even = np.abs(levels - np.convolve(np.bincount(levels, minlength=256), np.ones(5), "same").argmax()) <= 2
    return sample[is_even].mean(axis=0), float(is_even.mean())


def _tone_curves(old: Array, new: Array, together: bool) -> Array | None:
    """(256, 3): for each channel, what each level usually becomes. None unless that rises at a sane slope."""
    curves = []
    for channels in [slice(None)] if together else range(3):
        levels, results = old[:, channels].ravel(), new[:, channels].ravel()
        bins = (levels // 12).astype(np.int64)
        changes = np.sort(bins * 1024.0 + (results - levels))  # by bin, and within it by the change
        sizes = np.bincount(bins)
        used = np.flatnonzero(sizes >= max(1, min(12, sizes.max())))
        knots = np.bincount(bins, levels)[used] / sizes[used]
        usual = changes[(np.cumsum(sizes) - (sizes + 1) // 2)[used]] - 1024 * used
        if knots[-1] - knots[0] > 40 and not -0.7 < (usual[-1] - usual[0]) / (knots[-1] - knots[0]) < 1.6:
            return None
        curves.append(np.maximum.accumulate(np.arange(256) + np.interp(np.arange(256), knots, usual)))
    return np.ascontiguousarray(np.stack(curves * 3 if together else curves, axis=1).clip(0, 255), np.float32)


def _is_laid_on_top(differs: Array, shared: Array, old: Array, new: Array) -> bool:
    """Near the edges it may be lettering or a bar of any colours. In the middle it must be thin, and of one ink."""
    size, centre = np.count_nonzero(differs), centre_of(shared)
    solid = cv2.morphologyEx(differs.astype(np.uint8), cv2.MORPH_OPEN, _STROKE)
    if size > 0.35 * cv2.countNonZero(shared) or np.count_nonzero(solid[centre]) > 0.2 * size:
        return False
    middle = differs & centre
    if np.count_nonzero(middle) < 0.1 * size:
        return True
    was, became = (one[middle][:: np.count_nonzero(middle) // 1500 + 1] for one in (old, new))
    pulls = (became - was) / (np.linalg.norm(became - was, axis=1, keepdims=True) + 1e-6)

    def explained(ink: Array) -> float:
        towards = ink - was
        return float(np.mean(np.einsum("ij,ij->i", towards, pulls) > 0.9 * np.linalg.norm(towards, axis=1)))

    # Each pixel has moved along a line towards the ink, so the ink is where those lines meet.
    across = np.eye(3) - pulls[:, :, None] * pulls[:, None, :]
    wanted = np.einsum("nij,nj->i", across, was) / len(was) + 0.01 * (2 * became - was).mean(axis=0)
    meeting = np.linalg.solve(across.mean(axis=0) + 0.01 * np.eye(3), wanted)
    return max(explained(ink) for ink in (np.zeros(3), np.full(3, 255), meeting.clip(0, 255))) > 0.8
