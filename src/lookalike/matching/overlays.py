"""Two aligned pictures at one scale, and how well their fine detail agrees."""

from typing import NamedTuple

import cv2
import numpy as np

from lookalike.matching.alignment import refined
from lookalike.matching.features import Array, Look

BLOCK = 12
_WORKING_PIXELS = 256**2
_BUSY = 1.5  # grey levels of detail, below which a block shows only noise


class Agreement(NamedTuple):
    """Over the blocks in which both pictures have detail."""

    correlations: Array
    is_strong: Array  # the half with most detail, which compression harms least
    is_central: Array
    busy_share: float  # of all the blocks that both have


class Overlay:
    """The first picture laid on the second. The sharper one is shrunk to match the other."""

    def __init__(self, first: Array, second: Array, matrix: Array) -> None:
        scale = abs(np.linalg.det(matrix[:, :2])) ** 0.5
        area = min(second.size, first.size * scale**2) / 3
        shrink = min(1, 1 / scale, (_WORKING_PIXELS / area) ** 0.5)
        self.source, to_source = _scaled(first, shrink * scale)
        self.target, to_target = _scaled(second, shrink)
        self.back: Array = (to_source @ np.linalg.inv(to_target @ np.vstack([matrix, [0, 0, 1]])))[:2]
        self._to_source, self._to_target = to_source[:2], to_target[:2]
        self._details = [_detail(one) for one in (self.source, self.target)]

    def refine(self) -> None:
        self.back = refined(self._details[0], self._details[1], self.back)

    def warped(self, values: Array, how: int = cv2.INTER_LINEAR) -> Array:
        """From the source's pixels to the target's."""
        return cv2.warpAffine(values, self.back, self.target.shape[1::-1], flags=how | cv2.WARP_INVERSE_MAP)

    def shared(self, margin: int = 3) -> Array:
        """1 at the target's pixels that the source has too, but for a margin."""
        both = self.warped(np.ones(self.source.shape[:2], np.uint8), cv2.INTER_NEAREST)
        return cv2.erode(both, np.ones((2 * margin + 1,) * 2, np.uint8), borderValue=0)

    def shares(self) -> tuple[float, float]:
        """How much of each picture the other one has."""
        area = cv2.countNonZero(self.shared(0))
        return area * abs(np.linalg.det(self.back[:, :2])) / self._details[0].size, area / self._details[1].size

    def agreement(self, shared: Array) -> Agreement:
        ours, theirs = self.warped(self._details[0]) * shared, self._details[1] * shared
        own, other, product = map(blocks, (ours * ours, theirs * theirs, ours * theirs))
        is_whole = blocks(shared.astype(np.float32)) > 0.6
        is_busy = is_whole & (np.minimum(own, other) > _BUSY**2)
        least = np.minimum(own, other)[is_busy]
        return Agreement(
            product[is_busy] / np.sqrt(own * other)[is_busy],
            least >= (np.median(least) if len(least) else 0),
            blocks(centre_of(shared).astype(np.float32))[is_busy] > 0.5,
            len(least) / max(1, is_whole.sum()),
        )

    def in_contents(self, first: Look, second: Look) -> Array:
        """1 at the target's pixels that are in the main part of both pictures."""
        masks = []
        for look, pixels, moved in ((first, self.source, self._to_source), (second, self.target, self._to_target)):
            left, top, width, height = np.round(np.multiply(look.content, np.tile(moved.diagonal(), 2))).astype(int)
            masks.append(np.zeros(pixels.shape[:2], np.uint8))
            masks[-1][top : top + height, left : left + width] = 1
        return np.asarray(self.warped(masks[0], cv2.INTER_NEAREST) & masks[1])

    def parallax(self, shared: Array) -> float:
        """How far, in pixels, matching blocks still lie apart. No edit bends a picture, and a moved camera does."""
        ours, theirs = self.warped(self._details[0], cv2.INTER_CUBIC) * shared, self._details[1] * shared
        own, other, product = map(blocks, (ours * ours, theirs * theirs, ours * theirs))
        x, y = (cv2.Sobel(ours + theirs, cv2.CV_32F, *order, scale=1 / 16) for order in ((1, 0), (0, 1)))
        gain = np.sqrt((other + 1e-3) / (own + 1e-3))
        pulls = [blocks(ours * slope) * gain - blocks(theirs * slope) for slope in (x, y)]
        shifts = np.hypot(*pulls) / (blocks(x * x + y * y) + 1e-3)
        is_telling = (np.minimum(own, other) > (2 * _BUSY) ** 2) & (product > 0.8 * np.sqrt(own * other))
        return float(np.percentile(shifts[is_telling], 80)) if is_telling.any() else 0.0


def blocks(values: Array) -> Array:
    """Their means."""
    height, width = (max(1, side // BLOCK) for side in values.shape)
    return cv2.resize(values[: height * BLOCK, : width * BLOCK], (width, height), interpolation=cv2.INTER_AREA)


def centre_of(shared: Array) -> Array:
    """Where captions and logos are seldom put: all but the top and bottom fifths, and a little at the sides."""
    left, top, width, height = cv2.boundingRect(shared)
    centre = np.zeros(shared.shape, bool)
    centre[top + round(0.22 * height) : top + round(0.78 * height), left + width // 10 : left + width - width // 10] = (
        True
    )
    return centre


def _detail(pixels: Array) -> Array:
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    return np.asarray(cv2.GaussianBlur(grey, (5, 5), 0.9) - cv2.GaussianBlur(grey, (11, 11), 2.4))


def _scaled(pixels: Array, scale: float) -> tuple[Array, Array]:
    """The pixels, and the 3 × 3 map from the old ones to them."""
    height, width = pixels.shape[:2]
    size = (width, height) if scale > 0.85 else (max(1, round(width * scale)), max(1, round(height * scale)))
    x, y = size[0] / width, size[1] / height
    moved = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), moved
