"""Windows of a picture's patches. Attention pooling over one window gives a vector for that region alone."""

from typing import NamedTuple

import numpy as np

from lookalike.models.arrays import Vectors

WINDOW_SHARE = 4 / 7  # of each side: 8 of SigLIP's 14 patches, so that neighbouring windows overlap
_EXCLUDED = -1e4  # a score that softmax turns into zero, and that fp16 can hold


class Window(NamedTuple):
    """A rectangle of patches. Its right and bottom are one past the last."""

    left: int
    top: int
    right: int
    bottom: int


def corner_windows(rows: int, columns: int) -> list[Window]:
    """Return a grid's four windows: top left, top right, bottom left, bottom right."""
    height = max(1, round(rows * WINDOW_SHARE))
    width = max(1, round(columns * WINDOW_SHARE))
    return [
        Window(left, top, left + width, top + height) for top in (0, rows - height) for left in (0, columns - width)
    ]


def pooling_masks(rows: int, columns: int) -> Vectors:
    """Return what to add to the pooling scores for the whole picture and then each window: (1 + windows, patches)."""
    windows = [Window(0, 0, columns, rows), *corner_windows(rows, columns)]
    masks = np.full((len(windows), rows, columns), _EXCLUDED, np.float32)
    for mask, window in zip(masks, windows, strict=True):
        mask[window.top : window.bottom, window.left : window.right] = 0
    return masks.reshape(len(windows), -1)
