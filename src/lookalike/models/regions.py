"""Windows of a picture's patches. Attention pooling that favours one window gives a vector for that region."""

from typing import NamedTuple

import numpy as np

from lookalike.models.arrays import Vectors

WINDOW_SHARE = 4 / 7  # of each side: 8 of SigLIP's 14 patches, so that neighbouring windows overlap

# A small thing lies in few patches, which sharper attention lets stand out. Some patches, wherever they lie, hold what
# all of the picture is about, and a region matches worse without them. So the rest is damped, not left out.
_SHARPNESS = 2.0
_OUTSIDE_PENALTY = 4.0


class Window(NamedTuple):
    """A rectangle of patches. Its right and bottom are one past the last."""

    left: int
    top: int
    right: int
    bottom: int


class Pooling(NamedTuple):
    """How the pooling head's scores are changed before the softmax, for each vector that it is to give."""

    scales: Vectors  # (vectors, 1), by which they are multiplied
    offsets: Vectors  # (vectors, tokens), which are then added


def corner_windows(rows: int, columns: int) -> list[Window]:
    """Return a grid's four windows: top left, top right, bottom left, bottom right."""
    height = max(1, round(rows * WINDOW_SHARE))
    width = max(1, round(columns * WINDOW_SHARE))
    return [
        Window(left, top, left + width, top + height) for top in (0, rows - height) for left in (0, columns - width)
    ]


def whole_pooling(tokens: int) -> Pooling:
    """Return the publisher's pooling, which gives the picture's own vector."""
    return Pooling(np.ones((1, 1), np.float32), np.zeros((1, tokens), np.float32))


def region_pooling(rows: int, columns: int) -> Pooling:
    """Return the pooling for the whole picture and then for each window."""
    windows = [Window(0, 0, columns, rows), *corner_windows(rows, columns)]
    offsets = np.full((len(windows), rows, columns), -_OUTSIDE_PENALTY, np.float32)
    for grid, window in zip(offsets, windows, strict=True):
        grid[window.top : window.bottom, window.left : window.right] = 0
    scales = np.full((len(windows), 1), _SHARPNESS, np.float32)
    scales[0] = 1
    return Pooling(scales, offsets.reshape(len(windows), -1))
