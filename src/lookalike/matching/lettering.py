"""Tell other words from an edit. A caption adds lettering to a photo; two invoices or memes each have their own."""

import cv2
import numpy as np

from lookalike.matching.features import Array

_INK_CONTRAST = 50  # levels between a stroke and what is around it
_INK_SPREAD = 15  # levels
_COLOUR_SPREAD = 35
_MIN_LETTER_HEIGHT = 6.5  # pixels, for the median letter, which is print of about 11 pixels


def differs_in_words(first: Array, second: Array, spots: Array, mask: Array, is_covered: bool) -> bool:
    """Tell whether the spots in which two pictures differ are in lettering that both have.

    If one `is_covered` by what looks like a caption or a watermark, it takes more to say so.
    """
    side = _stroke_limit(spots)
    greys = [cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) for pixels in (first, second)]
    dark = [_strokes(grey, cv2.MORPH_BLACKHAT, side) & (mask > 0) for grey in greys]
    light = [_strokes(grey, cv2.MORPH_TOPHAT, side) & (mask > 0) for grey in greys]
    if all(_is_document(greys[one], dark[one], light[one], mask) for one in (0, 1)):
        return True
    lighter = np.mean(greys[0][spots > 0] > greys[1][spots > 0])
    _, _, width, height = cv2.boundingRect(spots)
    is_added = max(width, height) > 4 * side and not 0.1 < lighter < 0.9
    is_solid = min(width, height) > 1.5 * side and cv2.countNonZero(spots) > 0.75 * width * height
    if is_added or is_solid:
        return False
    near = cv2.dilate(spots, np.ones((2 * side + 1, 2 * side + 1), np.uint8)) > 0
    if not is_covered and _have_one_colour(first, second, spots > 0, near, side):
        return True
    inks = ((greys, light), ([255 - grey for grey in greys], dark))
    found = (_measure_ink(levels, [one & near for one in strokes], spots > 0) for levels, strokes in inks)
    if is_covered:
        return any((purity > 0.85 and balance > 0.35) or (purity > 0.6 and balance > 0.55) for purity, balance in found)
    return any(purity > 0.6 and balance > 0.35 for purity, balance in found)


def loses_its_print(pixels: Array, scale: float) -> bool:
    """Tell whether a picture is a page or a screen whose letters, shrunk by `scale`, are too small to be compared."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    dark = _strokes(grey, cv2.MORPH_BLACKHAT, _stroke_limit(grey))
    light = _strokes(grey, cv2.MORPH_TOPHAT, _stroke_limit(grey))
    if not _is_document(grey, dark, light, np.ones_like(grey)):
        return False
    ink = dark if np.median(grey) > grey.mean() else light
    _, _, shapes, _ = cv2.connectedComponentsWithStats(ink.astype(np.uint8))
    heights = shapes[1:, cv2.CC_STAT_HEIGHT]  # the first is the background
    return bool(len(heights) and np.median(heights) * scale < _MIN_LETTER_HEIGHT)


def _stroke_limit(grey: Array) -> int:
    """Return an odd number of pixels that a picture's strokes are thinner than."""
    return max(5, round(np.sqrt(grey.size) / 45)) | 1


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


def _have_one_colour(first: Array, second: Array, spots: Array, near: Array, side: int) -> bool:
    """Tell bold letters on a busy photo: each picture has thin shapes of one colour where the other has not."""
    colours = np.concatenate([first[spots], second[spots]]).astype(np.int64)
    cells = ((colours + 16) // 32) @ [81, 9, 1]
    ink = np.median(colours[cells == np.bincount(cells).argmax()], axis=0)
    square = np.ones((side, side), np.uint8)
    solid = (cv2.inRange(pixels, ink - _COLOUR_SPREAD, ink + _COLOUR_SPREAD) for pixels in (first, second))
    ours, theirs = (cv2.morphologyEx(one, cv2.MORPH_TOPHAT, square) > 0 for one in solid)
    own = [np.count_nonzero(one & ~other & spots) for one, other in ((ours, theirs), (theirs, ours))]
    amounts = [np.count_nonzero(one & near) for one in (ours, theirs)]
    is_much_of_the_spots = sum(own) > max(40, 0.35 * np.count_nonzero(spots))
    return bool(is_much_of_the_spots and min(own) > 0.1 * max(own) and min(amounts) > 0.5 * max(amounts))


def _measure_ink(greys: list[Array], strokes: list[Array], spots: Array) -> tuple[float, float]:
    """Return the share of light strokes that have the spots' ink, and the ratio of the two pictures' amounts of it.

    Along the middle of its strokes, lettering has one level. A scene's highlights have many.
    """
    square = np.ones((3, 3), np.uint8)
    ridges = [one & (cv2.dilate(grey, square) - grey <= 8) for grey, one in zip(greys, strokes, strict=True)]
    in_spots = np.concatenate([grey[one & spots] for grey, one in zip(greys, ridges, strict=True)])
    if len(in_spots) < 3:
        return 0, 0
    ink = np.median(in_spots)
    levels = [grey[one] for grey, one in zip(greys, ridges, strict=True)]
    amounts = [np.count_nonzero(np.abs(one - ink) <= _INK_SPREAD) for one in levels]
    purity = min(amount / max(1, len(one)) for amount, one in zip(amounts, levels, strict=True))
    if min(amounts) <= max(12, 0.06 * np.count_nonzero(spots)):
        return 0, 0
    return purity, min(amounts) / max(amounts)
