"""What comparing a picture with others needs of it: local features and a signature."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

SIDE = 384  # the longer side at which pictures are compared
SIGNATURE_WIDTH = 143
_FEATURE_PIXELS, _FEATURES = 200**2, 300
_SMALLEST = 24  # a shorter side than this leaves too little to tell a copy from another icon

Array = NDArray[Any]


class Features(NamedTuple):
    places: Array  # (features, 2): x and y in the pixels
    descriptors: Array  # (features, 128), bytes


def small_pixels(image: Image.Image) -> Array:
    scale = min(1, SIDE / max(image.size))
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    return np.asarray(image.resize(size, Image.Resampling.HAMMING, reducing_gap=2))


class Look(NamedTuple):
    """At most 45 kB. The pixels themselves are needed only for the few pairs that can be aligned."""

    features: Features
    content: tuple[int, int, int, int]
    sketch: Array  # the content at 32 × 32, of zero mean and unit length

    @classmethod
    def of(cls, pixels: Array, with_features: bool = True) -> "Look | None":
        """None for a blank picture or a tiny one, which matches only its own bytes. Features are most of the work."""
        grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        if min(grey.shape) < _SMALLEST or np.ptp(cv2.blur(grey, (3, 3))) < 12:
            return None
        left, top, width, height = content = _content(grey)
        part = grey[top : top + height, left : left + width].astype(np.float32)
        small: Array = cv2.resize(part, (32, 32), interpolation=cv2.INTER_AREA)
        features = _features(grey) if with_features else Features(np.zeros((0, 2)), np.zeros((0, 128)))
        return cls(features, content, (small - small.mean()) / (32 * small.std() + 1e-6))

    @property
    def signature(self) -> Array:
        """Sizes of the sketch's low frequencies. Mirroring, quarter turns, borders and tone leave them alone."""
        steps = np.arange(12)
        sizes = np.abs(cv2.dct(self.sketch)[:12, :12]) * np.hypot(steps, steps[:, None])
        either_way = np.where(steps >= steps[:, None], np.maximum(sizes, sizes.T), np.minimum(sizes, sizes.T))
        roots = np.sqrt(either_way).ravel()[1:]
        return np.asarray((roots - roots.mean()) / (np.linalg.norm(roots - roots.mean()) + 1e-9), np.float32)


def _features(grey: Array) -> Features:
    """SIFT (Lowe, 2004), which doubles the picture's size first."""
    height, width = grey.shape
    scale = min(1.5, (_FEATURE_PIXELS / grey.size) ** 0.5)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    small = cv2.resize(grey, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    sift = cv2.SIFT.create(_FEATURES, 3, 0.015, 12, 1.6, cv2.CV_8U, True)
    points, descriptors = sift.detectAndCompute(cv2.normalize(small, small, 0, 255, cv2.NORM_MINMAX), None)
    places = (np.array([point.pt for point in points]).reshape(-1, 2) + 0.5) * (width / size[0], height / size[1])
    return Features((places - 0.5).astype(np.float32), descriptors if points else np.zeros((0, 128), np.uint8))


def _content(grey: Array) -> tuple[int, int, int, int]:
    """Left, top, width and height of the largest part that no plain row or column runs through.

    That is the photograph in a frame or a screenshot, and the product on a plain background.
    """
    step = max(10, int(np.ptp(grey)) // 9)
    starts, ends = [0, 0], list(grey.shape)
    for axis in (0, 1) * 3:
        is_busy = np.ptp(grey[starts[0] : ends[0], starts[1] : ends[1]], axis=1 - axis) > step
        runs = np.flatnonzero(np.diff(is_busy, prepend=False, append=False)).reshape(-1, 2)
        first, last = max(runs.tolist(), key=lambda run: run[1] - run[0], default=(0, 0))
        if 16 <= last - first < len(is_busy):  # a pixel on each side is part border
            starts[axis], ends[axis] = starts[axis] + first + 1, starts[axis] + last - 1
    return starts[1], starts[0], ends[1] - starts[1], ends[0] - starts[0]
