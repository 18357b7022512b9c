"""Extract what is needed to compare a picture with others: SIFT keypoints and a perceptual signature."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

COMPARISON_SIDE = 384  # the longer side at which pictures are compared
SIGNATURE_WIDTH = 143  # 12 × 12 frequencies, less the constant one
_SIFT_PIXELS = 200**2
_MAX_KEYPOINTS = 300
_MIN_SIDE = 24  # a shorter side than this leaves too little to tell a copy from another icon
_MIN_CONTRAST = 12  # grey levels

Array = NDArray[Any]


class Keypoints(NamedTuple):
    """A picture's SIFT keypoints."""

    positions: Array  # (keypoints, 2): x and y in the pixels
    descriptors: Array  # (keypoints, 128), bytes


class Rectangle(NamedTuple):
    """A part of a picture, in pixels."""

    left: int
    top: int
    width: int
    height: int


class Features(NamedTuple):
    """All that aligning a picture needs, in at most 45 kB. Only the few pairs that align need their pixels."""

    keypoints: Keypoints
    content: Rectangle  # without any frame or plain background
    miniature: Array  # the content in grey at 32 × 32, of zero mean and unit length

    @property
    def signature(self) -> Array:
        """Return the magnitudes of the low DCT frequencies, as a unit vector.

        Mirroring, quarter turns, borders and changes of tone leave it as it is.
        """
        frequencies = np.arange(12)
        magnitudes = np.abs(cv2.dct(self.miniature)[:12, :12]) * np.hypot(frequencies, frequencies[:, None])
        is_upper_triangle = frequencies >= frequencies[:, None]
        larger = np.maximum(magnitudes, magnitudes.T)
        smaller = np.minimum(magnitudes, magnitudes.T)
        roots = np.sqrt(np.where(is_upper_triangle, larger, smaller)).ravel()[1:]
        centred = roots - roots.mean()
        return np.asarray(centred / (np.linalg.norm(centred) + 1e-9), np.float32)


def comparison_pixels(image: Image.Image) -> Array:
    """Shrink a picture to the size at which it is compared. A narrower filter would shift its edges unevenly."""
    scale = min(1, COMPARISON_SIDE / max(image.size))
    size = scaled_size(image.width, image.height, scale)
    return np.asarray(image.resize(size, Image.Resampling.BICUBIC, reducing_gap=2))


def scaled_size(width: int, height: int, scale: float) -> tuple[int, int]:
    """Scale a width and a height to whole pixels, at least one of each."""
    return max(1, round(width * scale)), max(1, round(height * scale))


def extract_features(pixels: Array, with_keypoints: bool = True) -> Features | None:
    """Return a picture's features, of which the keypoints take most of the time.

    A blank or tiny picture has none, and matches only its own bytes.
    """
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    if min(grey.shape) < _MIN_SIDE or np.ptp(cv2.blur(grey, (3, 3))) < _MIN_CONTRAST:
        return None
    content = _find_content(grey)
    part = grey[content.top : content.top + content.height, content.left : content.left + content.width]
    miniature: Array = cv2.resize(part.astype(np.float32), (32, 32), interpolation=cv2.INTER_AREA)
    miniature = (miniature - miniature.mean()) / (32 * miniature.std() + 1e-6)
    keypoints = _detect_keypoints(grey) if with_keypoints else Keypoints(np.zeros((0, 2)), np.zeros((0, 128)))
    return Features(keypoints, content, miniature)


def _detect_keypoints(grey: Array) -> Keypoints:
    """Run SIFT (Lowe, 2004) on a small version of the picture, since SIFT first doubles its size."""
    height, width = grey.shape
    scale = min(1.5, (_SIFT_PIXELS / grey.size) ** 0.5)
    size = scaled_size(width, height, scale)
    small = cv2.resize(grey, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    small = cv2.normalize(small, small, 0, 255, cv2.NORM_MINMAX)
    sift = cv2.SIFT.create(
        nfeatures=_MAX_KEYPOINTS,
        nOctaveLayers=3,
        contrastThreshold=0.015,
        edgeThreshold=12,
        sigma=1.6,
        descriptorType=cv2.CV_8U,
        enable_precise_upscale=True,
    )
    points, descriptors = sift.detectAndCompute(small, None)
    if not points:
        descriptors = np.zeros((0, 128), np.uint8)
    positions = np.array([point.pt for point in points]).reshape(-1, 2)
    positions = (positions + 0.5) * (width / size[0], height / size[1]) - 0.5
    return Keypoints(positions.astype(np.float32), descriptors)


def _find_content(grey: Array) -> Rectangle:
    """Find the largest part that no plain row or column runs through.

    That is the photograph in a frame or a screenshot, and the product on a plain background.
    """
    min_contrast = max(10, int(np.ptp(grey)) // 9)
    starts = [0, 0]  # top and left
    ends = list(grey.shape)  # bottom and right
    for axis in (0, 1) * 3:
        part = grey[starts[0] : ends[0], starts[1] : ends[1]]
        has_detail = np.ptp(part, axis=1 - axis) > min_contrast
        runs = np.flatnonzero(np.diff(has_detail, prepend=False, append=False)).reshape(-1, 2)
        first, last = max(runs.tolist(), key=lambda run: run[1] - run[0], default=(0, 0))
        if 16 <= last - first < len(has_detail):
            # The pixel at each end is part border.
            ends[axis] = starts[axis] + last - 1
            starts[axis] += first + 1
    return Rectangle(left=starts[1], top=starts[0], width=ends[1] - starts[1], height=ends[0] - starts[0])
