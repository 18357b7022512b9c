"""Bring two aligned pictures to one scale, and measure how well their fine detail agrees."""

from typing import NamedTuple

import cv2
import numpy as np

from lookalike.matching.alignment import refine_alignment
from lookalike.matching.features import Array, Features, Rectangle, scaled_size

BLOCK_SIDE = 12
_WORKING_PIXELS = 256**2
_NOISE = 1.5  # grey levels of detail, below which a block shows only noise


class BlockCorrelations(NamedTuple):
    """The correlation of two pictures' detail, for each block in which both have some."""

    correlations: Array
    is_strong: Array  # the half with most detail, which compression harms least
    is_central: Array
    textured_share: float  # these blocks, as a share of all that the pictures have in common


class AlignedPair:
    """The first picture (`source`) mapped onto the second (`target`). The sharper one is shrunk to match the other."""

    def __init__(self, first: Array, second: Array, matrix: Array, max_pixels: float = _WORKING_PIXELS) -> None:
        scale = abs(np.linalg.det(matrix[:, :2])) ** 0.5
        area = min(second.size, first.size * scale**2) / 3
        shrink = min(1, 1 / scale, (max_pixels / area) ** 0.5)
        self.source, self._source_scaling = _rescale(first, shrink * scale)
        self.target, self._target_scaling = _rescale(second, shrink)
        first_to_target = self._target_scaling @ np.vstack([matrix, [0, 0, 1]])
        self.target_to_source: Array = (self._source_scaling @ np.linalg.inv(first_to_target))[:2]
        self._source_detail = _band_pass(self.source)
        self._target_detail = _band_pass(self.target)

    @property
    def matrix(self) -> Array:
        """The (2, 3) transform from the first picture's pixels to the second's, at the sizes that they were given."""
        source_to_target = np.linalg.inv(np.vstack([self.target_to_source, [0, 0, 1]]))
        return np.asarray(np.linalg.inv(self._target_scaling) @ source_to_target @ self._source_scaling)[:2]

    def refine(self) -> None:
        """Improve the alignment to a fraction of a pixel."""
        self.target_to_source = refine_alignment(self._source_detail, self._target_detail, self.target_to_source)

    def warp(self, values: Array, interpolation: int = cv2.INTER_LINEAR) -> Array:
        """Resample values from the source's pixels to the target's."""
        height, width = self.target.shape[:2]
        flags = interpolation | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(values, self.target_to_source, (width, height), flags=flags)

    def overlap(self, margin: int = 3) -> Array:
        """Return a mask that is 1 at the target's pixels that the source has too, but for a margin."""
        both = self.warp(np.ones(self.source.shape[:2], np.uint8), cv2.INTER_NEAREST)
        return cv2.erode(both, np.ones((2 * margin + 1, 2 * margin + 1), np.uint8), borderValue=0)

    def overlap_shares(self) -> tuple[float, float]:
        """Return the share of the source, and of the target, that the other picture has too."""
        target_area = cv2.countNonZero(self.overlap(margin=0))
        source_area = target_area * abs(np.linalg.det(self.target_to_source[:, :2]))
        return source_area / self._source_detail.size, target_area / self._target_detail.size

    def content_overlap(self, first: Features, second: Features) -> Array:
        """Return a mask that is 1 at the target's pixels that are in the content of both pictures."""
        in_source = _rectangle_mask(first.content, self._source_scaling, self.source.shape[:2])
        in_target = _rectangle_mask(second.content, self._target_scaling, self.target.shape[:2])
        return np.asarray(self.warp(in_source, cv2.INTER_NEAREST) & in_target)

    def correlate(self, mask: Array) -> BlockCorrelations:
        """Correlate the pictures' detail block by block, within a mask."""
        source = self.warp(self._source_detail) * mask
        target = self._target_detail * mask
        source_power, target_power, product = _block_moments(source, target)
        lesser_power = np.minimum(source_power, target_power)
        is_in_mask = _block_means(mask.astype(np.float32)) > 0.6
        is_textured = is_in_mask & (lesser_power > _NOISE**2)
        power = lesser_power[is_textured]
        median_power = np.median(power) if len(power) else 0
        return BlockCorrelations(
            correlations=product[is_textured] / np.sqrt(source_power * target_power)[is_textured],
            is_strong=power >= median_power,
            is_central=_block_means(central_mask(mask).astype(np.float32))[is_textured] > 0.5,
            textured_share=len(power) / max(1, is_in_mask.sum()),
        )

    def parallax(self, mask: Array) -> float:
        """Measure how many pixels apart matching blocks still lie. No edit bends a picture, and a moved camera does."""
        source = self.warp(self._source_detail, cv2.INTER_CUBIC) * mask
        target = self._target_detail * mask
        source_power, target_power, product = _block_moments(source, target)
        x_gradient = cv2.Sobel(source + target, cv2.CV_32F, 1, 0, scale=1 / 16)
        y_gradient = cv2.Sobel(source + target, cv2.CV_32F, 0, 1, scale=1 / 16)
        gain = np.sqrt((target_power + 1e-3) / (source_power + 1e-3))
        x_residual = _block_means(source * x_gradient) * gain - _block_means(target * x_gradient)
        y_residual = _block_means(source * y_gradient) * gain - _block_means(target * y_gradient)
        gradient_power = _block_means(x_gradient * x_gradient + y_gradient * y_gradient)
        shifts = np.hypot(x_residual, y_residual) / (gradient_power + 1e-3)

        is_textured = np.minimum(source_power, target_power) > (2 * _NOISE) ** 2
        is_reliable = is_textured & (product > 0.8 * np.sqrt(source_power * target_power))
        return float(np.percentile(shifts[is_reliable], 80)) if is_reliable.any() else 0.0


def central_mask(mask: Array) -> Array:
    """Mark where captions and logos are seldom put: all but the top and bottom fifths, and a little at the sides."""
    left, top, width, height = cv2.boundingRect(mask)
    rows = slice(top + round(0.22 * height), top + round(0.78 * height))
    columns = slice(left + width // 10, left + width - width // 10)
    centre = np.zeros(mask.shape, bool)
    centre[rows, columns] = True
    return centre


def _rectangle_mask(rectangle: Rectangle, scaling: Array, shape: tuple[int, ...]) -> Array:
    x_scale, y_scale, _ = scaling.diagonal()
    left, top, width, height = np.round(np.multiply(rectangle, [x_scale, y_scale, x_scale, y_scale])).astype(int)
    mask = np.zeros(shape, np.uint8)
    mask[top : top + height, left : left + width] = 1
    return mask


def _block_moments(source: Array, target: Array) -> tuple[Array, Array, Array]:
    """Return each block's mean of source², of target² and of their product."""
    return _block_means(source * source), _block_means(target * target), _block_means(source * target)


def _block_means(values: Array) -> Array:
    rows, columns = (max(1, side // BLOCK_SIDE) for side in values.shape)
    whole_blocks = values[: rows * BLOCK_SIDE, : columns * BLOCK_SIDE]
    return cv2.resize(whole_blocks, (columns, rows), interpolation=cv2.INTER_AREA)


def _band_pass(pixels: Array) -> Array:
    """Keep a picture's fine detail, as a difference of Gaussians in grey."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    return np.asarray(cv2.GaussianBlur(grey, (5, 5), 0.9) - cv2.GaussianBlur(grey, (11, 11), 2.4))


def scaling_matrix(old: Array, new: Array) -> Array:
    """Return the 3 × 3 transform from a picture's pixels to those of the same picture at another size."""
    y_scale, x_scale = np.divide(new.shape[:2], old.shape[:2])
    return np.array([[x_scale, 0, (x_scale - 1) / 2], [0, y_scale, (y_scale - 1) / 2], [0, 0, 1]])


def _rescale(pixels: Array, scale: float) -> tuple[Array, Array]:
    """Return the shrunk pixels, and the 3 × 3 transform from the old ones to them. A scale near 1 changes nothing."""
    height, width = pixels.shape[:2]
    size = (width, height) if scale > 0.85 else scaled_size(width, height, scale)
    shrunk = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    return shrunk, scaling_matrix(pixels, shrunk)
