"""Decide whether an edit can account for all that differs between two aligned pictures with the same detail.

An edit changes tone and saturation everywhere alike, or lays something on top. A product in another colour, or a
thing that has moved, changes one solid part of the scene.
"""

from typing import NamedTuple

import cv2
import numpy as np

from lookalike.matching.aligned_pair import central_mask
from lookalike.matching.features import Array

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_STROKE = np.ones((11, 11), np.uint8)  # letters are thinner than this
_SAMPLED_PIXELS = 6000
_MIN_TONE_CHANGE = 8  # levels: a smaller change of tone may be compression's
_TONE_BIN = 12  # levels
_MAX_RETOUCHED_SHARE = 0.06
_MIN_OVERLAY_SPAN = 0.12  # of the longer side


class Edit(NamedTuple):
    """What was done to a picture."""

    is_covered: bool  # by a caption or a watermark
    is_greyed: bool
    is_retoned: bool
    is_retouched: bool = False  # in a small part, by something other than an overlay


class Background(NamedTuple):
    """A picture's commonest shade."""

    colour: Array
    share: float  # of the picture


def find_edit(before: Array, after: Array, overlap: Array, is_plain: bool, may_be_retouched: bool) -> Edit | None:
    """Return the edit that makes `after` of `before`, if there is one.

    `is_plain` says that most of the picture is an even background. Then a change of tone and one of colour together
    cannot be told from another product, so less is allowed. A small part of a picture that `may_be_retouched`
    may differ in any way.
    """
    old = _smooth(before)
    new = _smooth(after)
    sample = np.flatnonzero((overlap > 0) & central_mask(overlap))  # numbers of pixels
    sample = sample[:: len(sample) // _SAMPLED_PIXELS + 1]
    subject = sample
    if is_plain:
        from_background = np.abs(_take(old, sample) - find_background(before, overlap).colour).max(axis=1)
        subject = sample[from_background > 12]
    if len(subject) < 20:
        return None

    new_subject = _take(new, subject)
    is_greyed = _colourfulness(new_subject) < 2.5 < _colourfulness(_take(old, subject)) / 2
    old_sample = _take(old, sample)
    old_subject = _take(old, subject)
    if is_greyed:
        old = _to_grey(old)
        old_sample = _to_grey(old_sample)
        old_subject = _to_grey(old_subject)
    curves = _fit_tone_curves(old_sample, _take(new, sample), one_for_all=is_plain or is_greyed)
    if curves is None:
        return None
    expected = cv2.LUT(cv2.convertScaleAbs(old), curves.reshape(256, 1, 3))
    expected_subject = _take(expected, subject)
    is_retoned = bool(np.median(np.abs(expected_subject - old_subject)) > _MIN_TONE_CHANGE)
    if is_plain and is_greyed and is_retoned:
        return None

    saturation = _fit_saturation(expected_subject, new_subject, is_plain, is_retoned)
    if saturation is None:
        return None
    expected = cv2.transform(expected, saturation * np.eye(3) + (1 - saturation) * _LUMA).clip(0, 255)

    residual = _relative_residual(expected, new, overlap, subject)
    if np.count_nonzero(residual > 1.4) < 8:
        return Edit(is_covered=False, is_greyed=is_greyed, is_retoned=is_retoned)
    differs = residual > 1
    if not _is_overlay(differs, overlap, expected, new):
        is_small = np.count_nonzero(differs) < _MAX_RETOUCHED_SHARE * cv2.countNonZero(overlap)
        return Edit(False, is_greyed, is_retoned, is_retouched=True) if is_small and may_be_retouched else None
    if max(cv2.boundingRect(differs.astype(np.uint8))[2:]) < _MIN_OVERLAY_SPAN * max(differs.shape):
        return Edit(False, is_greyed, is_retoned, is_retouched=True)
    is_covered = bool(_sharpness(new, differs) > 1.1 * _sharpness(expected, differs))
    if is_retoned and np.mean(((old[differs] < 8) | (old[differs] > 247)).any(axis=-1)) > 0.6:
        is_covered = False  # the other picture has lost that detail to clipping
    return Edit(is_covered, is_greyed, is_retoned)


def find_background(pixels: Array, overlap: Array) -> Background:
    """Find the commonest shade within the overlap."""
    sample = pixels[overlap > 0][::7].astype(np.float32)
    levels = (sample @ _LUMA).astype(np.int64)
    histogram = np.convolve(np.bincount(levels, minlength=256), np.ones(5), "same")
    is_background = np.abs(levels - histogram.argmax()) <= 2
    return Background(sample[is_background].mean(axis=0), float(is_background.mean()))


def _smooth(pixels: Array) -> Array:
    return cv2.GaussianBlur(pixels.astype(np.float32), (7, 7), 1.2)


def _take(pixels: Array, numbers: Array) -> Array:
    return np.asarray(pixels.reshape(-1, 3)[numbers])


def _to_grey(colours: Array) -> Array:
    return np.repeat((colours @ _LUMA)[..., None], 3, axis=-1)


def _colourfulness(colours: Array) -> float:
    return float(np.percentile(np.ptp(colours, axis=1), 75))


def _sharpness(pixels: Array, mask: Array) -> Array:
    return np.asarray(np.abs(cv2.Laplacian(pixels @ _LUMA, cv2.CV_32F))[mask].mean())


def _fit_tone_curves(old: Array, new: Array, one_for_all: bool) -> Array | None:
    """Return what each level of each channel usually becomes, as (256, 3), unless a curve's slope is implausible."""
    if one_for_all:
        curves = [_fit_tone_curve(old.ravel(), new.ravel())] * 3
    else:
        curves = [_fit_tone_curve(old[:, channel], new[:, channel]) for channel in range(3)]
    plausible = [curve for curve in curves if curve is not None]
    if len(plausible) < 3:
        return None
    return np.ascontiguousarray(np.stack(plausible, axis=1).clip(0, 255), np.float32)


def _fit_tone_curve(old: Array, new: Array) -> Array | None:
    """Fit a rising curve through the median change in each bin of levels."""
    bins = (old // _TONE_BIN).astype(np.int64)
    counts = np.bincount(bins)
    used = np.flatnonzero(counts >= max(1, min(12, counts.max())))
    knots = np.bincount(bins, old)[used] / counts[used]
    # One sort orders the changes by bin and then by size, which gives all bins' medians at once.
    ordered = np.sort(bins * 1024.0 + (new - old))
    middles = np.cumsum(counts) - (counts + 1) // 2
    changes = ordered[middles[used]] - 1024 * used
    span = knots[-1] - knots[0]
    if span > 40 and not -0.7 < (changes[-1] - changes[0]) / span < 1.6:
        return None
    levels = np.arange(256)
    return np.asarray(np.maximum.accumulate(levels + np.interp(levels, knots, changes)))


def _fit_saturation(old: Array, new: Array, is_plain: bool, is_retoned: bool) -> Array | None:
    """Return the factor on saturation that takes the old colours to the new ones, unless their hues differ too."""
    old_chroma = old - (old @ _LUMA)[:, None]
    new_chroma = new - (new @ _LUMA)[:, None]
    factor = np.vdot(old_chroma, new_chroma) / (np.vdot(old_chroma, old_chroma) + 1e-3)
    if is_plain:
        factor = np.clip(factor, 0.8, 1.25)
        percentile = 65
        max_tint = 3 if is_retoned else 8
    else:
        factor = np.clip(factor, 0.2, 2)
        percentile = 50
        max_tint = 12
    tint = np.percentile(np.abs(factor * old_chroma - new_chroma).max(axis=1), percentile)
    return None if tint > max_tint else factor


def _relative_residual(expected: Array, new: Array, overlap: Array, subject: Array) -> Array:
    """Return each pixel's unexplained difference, divided by what noise and a slight misalignment would cause."""
    difference = new - expected
    in_light = difference @ _LUMA
    in_colour = 0.4 * np.abs(difference - in_light[..., None]) @ np.ones(3, np.float32)
    residual = np.maximum(np.abs(in_light), in_colour)
    noise = min(24, 8 + 4 * np.median(residual.ravel()[subject]))
    gradients = [cv2.morphologyEx(pixels @ _LUMA, cv2.MORPH_GRADIENT, np.ones((3, 3))) for pixels in (expected, new)]
    return np.asarray(residual * overlap / (noise + 0.2 * np.maximum(*gradients)))


def _is_overlay(differs: Array, overlap: Array, old: Array, new: Array) -> bool:
    """Tell whether the pixels that differ are something laid on top.

    Near the edges that may be lettering or a bar of any colours. In the middle it must be thin, and of one ink.
    """
    area = np.count_nonzero(differs)
    centre = central_mask(overlap)
    solid = cv2.morphologyEx(differs.astype(np.uint8), cv2.MORPH_OPEN, _STROKE)
    if area > 0.35 * cv2.countNonZero(overlap) or np.count_nonzero(solid[centre]) > 0.2 * area:
        return False
    in_centre = differs & centre
    central_area = np.count_nonzero(in_centre)
    if central_area < 0.1 * area:
        return True
    stride = central_area // 1500 + 1
    return _is_one_ink(old[in_centre][::stride], new[in_centre][::stride])


def _is_one_ink(old: Array, new: Array) -> bool:
    """Tell whether most of these colours have moved towards one colour: black, white, or the best that fits."""
    directions = (new - old) / (np.linalg.norm(new - old, axis=1, keepdims=True) + 1e-6)

    def share_moving_towards(ink: Array) -> float:
        towards = ink - old
        return float(np.mean(np.einsum("ij,ij->i", towards, directions) > 0.9 * np.linalg.norm(towards, axis=1)))

    # Each pixel has moved along a line towards the ink, so the ink is where those lines meet.
    projections = np.eye(3) - directions[:, :, None] * directions[:, None, :]
    prior = (2 * new - old).mean(axis=0)
    right_side = np.einsum("nij,nj->i", projections, old) / len(old) + 0.01 * prior
    fitted_ink = np.linalg.solve(projections.mean(axis=0) + 0.01 * np.eye(3), right_side).clip(0, 255)
    return max(share_moving_towards(ink) for ink in (np.zeros(3), np.full(3, 255), fitted_ink)) > 0.8
