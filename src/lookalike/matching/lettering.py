"""Tell other words from an edit. A caption adds lettering to a photo; two invoices or memes each have their own."""

import cv2
import numpy as np

from lookalike.matching.features import Array

_INK_CONTRAST = 50  # levels between a stroke and what is around it
_INK_SPREAD = 15  # levels


def differs_in_words(first: Array, second: Array, spots: Array, mask: Array) -> bool:
    """Tell whether the spots in which two grey pictures differ are in lettering that both have."""
    side = max(5, round(np.sqrt(first.size) / 45)) | 1  # strokes are thinner than this
    greys = [cv2.convertScaleAbs(grey) for grey in (first, second)]
    dark = [_strokes(grey, cv2.MORPH_BLACKHAT, side) & (mask > 0) for grey in greys]
    light = [_strokes(grey, cv2.MORPH_TOPHAT, side) & (mask > 0) for grey in greys]
    if all(_is_document(greys[one], dark[one], light[one], mask) for one in (0, 1)):
        return True
    near = cv2.dilate(spots, np.ones((2 * side + 1, 2 * side + 1), np.uint8)) > 0
    inks = ((greys, light), ([255 - grey for grey in greys], dark))
    return any(_have_one_ink(levels, [one & near for one in strokes], spots > 0) for levels, strokes in inks)


def _strokes(grey: Array, operation: int, side: int) -> Array:
    return np.asarray(cv2.morphologyEx(grey, operation, np.ones((side, side), np.uint8)) > _INK_CONTRAST)


def _is_document(grey: Array, dark: Array, light: Array, mask: Array) -> bool:
    """Tell a page or a screen: it is even, but for thin strokes."""
    strokes = dark | light
    near_strokes = cv2.dilate(strokes.astype(np.uint8), np.ones((9, 9), np.uint8)) > 0
    contrast = cv2.morphologyEx(cv2.blur(grey, (3, 3)), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    is_rest = ~near_strokes & (mask > 0)
    if not strokes.any() or np.count_nonzero(is_rest) < 0.3 * cv2.countNonZero(mask):
        return False
    letters = max(cv2.connectedComponents(one.astype(np.uint8))[0] for one in (dark, light))
    shades = np.sort(np.convolve(np.bincount(grey[is_rest], minlength=256), np.ones(8))[::8])
    has_few_shades = shades[-4:].sum() > 0.95 * shades.sum()
    return bool(letters >= 8 and has_few_shades and np.mean(contrast[is_rest] > 4) < 0.03)


def _have_one_ink(greys: list[Array], strokes: list[Array], spots: Array) -> bool:
    """Tell whether both pictures have light strokes of one ink, of which the spots are a part.

    Along the middle of its strokes, lettering has one level. A scene's highlights have many.
    """
    square = np.ones((3, 3), np.uint8)
    ridges = [one & (cv2.dilate(grey, square) - grey <= 8) for grey, one in zip(greys, strokes, strict=True)]
    in_spots = np.concatenate([grey[one & spots] for grey, one in zip(greys, ridges, strict=True)])
    if len(in_spots) < 3:
        return False
    ink = np.median(in_spots)
    levels = [grey[one] for grey, one in zip(greys, ridges, strict=True)]
    amounts = [np.count_nonzero(np.abs(one - ink) <= _INK_SPREAD) for one in levels]
    purity = min(amount / max(1, len(one)) for amount, one in zip(amounts, levels, strict=True))
    return bool(purity > 0.6 and min(amounts) > max(12, 0.35 * max(amounts), 0.06 * np.count_nonzero(spots)))
