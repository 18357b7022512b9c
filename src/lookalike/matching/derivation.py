"""Tell which of two copies was made from the other, by the traces that JPEG and enlarging leave.

JPEG rounds each block's DCT coefficients to multiples of a table's steps. A picture made from that file still has
them near those multiples, and the picture that it was made from has them within half a step (Fan and de Queiroz, 2003).
"""

from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from lookalike.matching.differences import sharpness_ratio, to_grey
from lookalike.matching.features import Array, scaled_size
from lookalike.matching.verdicts import FIRST, NEITHER, SECOND, Evidence

_SOFTNESS_SIDE = 2000
_MAX_BLOCKS = 6000
_MIN_COEFFICIENTS = 150
_MIN_CLUSTERING = 0.3  # 1 if all coefficients lie on multiples of their steps, and 0 if they lie anywhere
_FAINT_CLUSTERING = 0.08
_DCT = cv2.dct(np.eye(8, dtype=np.float32), flags=cv2.DCT_ROWS).T


class Encoded(NamedTuple):
    """A picture, with what its file says of how it was compressed."""

    pixels: Array  # upright RGB
    area: int  # of the picture at full size, which `pixels` may have been shrunk from
    is_lossy: bool = False
    has_palette: bool = False
    steps: Array | None = None  # (8, 8): an upright JPEG's table for luma
    grid: tuple[int, int] = (0, 0)  # the row and the column at which its first whole block starts
    patch: "Encoded | None" = None  # its middle at full size, if `pixels` were shrunk


class Derivation(NamedTuple):
    """The picture that was made from the other, and how sure that is."""

    derived: int = NEITHER
    evidence: Evidence = Evidence.CONFIRMED


def resize_to(pixels: Array, shape: tuple[int, ...], resample: int = Image.Resampling.LANCZOS) -> Array:
    """Resize a picture to another's shape."""
    if pixels.shape[:2] == shape[:2]:
        return pixels
    return np.asarray(Image.fromarray(pixels).resize((shape[1], shape[0]), resample))


def trace_same_size(first: Encoded, second: Encoded) -> Derivation:
    """Find the conversion or the recompression among two pictures of one size."""
    greys = {FIRST: to_grey(first.pixels), SECOND: to_grey(second.pixels)}
    pictures = {FIRST: first, SECOND: second}
    if np.array_equal(first.pixels, second.pixels):
        # Lossy compression does not give the very same pixels, so a lossy file is the source of a lossless one.
        return Derivation(SECOND * (first.is_lossy - second.is_lossy), Evidence.RESAVED)
    have_one_table = first.steps is not None and second.steps is not None and (first.steps == second.steps).all()
    if have_one_table and cv2.absdiff(greys[FIRST], greys[SECOND]).mean() < 0.25:
        return Derivation(NEITHER, Evidence.RESAVED)

    # A fine table's multiples may include a coarse one's, so only the coarser JPEG's rounding tells anything.
    coarser = max(pictures, key=lambda one: _coarseness(pictures[one]))
    if not have_one_table:
        clustering = _clustering(pictures[coarser], greys[coarser], greys[-coarser])
        if clustering > _MIN_CLUSTERING:
            return Derivation(-coarser, Evidence.TRACED)
        for one in (coarser, -coarser):
            if _compresses_to(pictures[one], greys[one], greys[-one]):
                return Derivation(one, Evidence.TRACED)
        if clustering > _FAINT_CLUSTERING:  # as it is after a round through another format
            return Derivation(-coarser)
    return Derivation(_guess_derived(pictures, greys))


def _guess_derived(pictures: dict[int, Encoded], greys: dict[int, Array]) -> int:
    """Name the poorer of two pictures of one size, where the files' sizes would mislead."""
    for one, picture in pictures.items():
        if picture.has_palette and not pictures[-one].has_palette:
            return -one if _is_drawing(greys[one]) else one
        if pictures[-one].is_lossy and not picture.is_lossy and _is_drawing(greys[one]):
            return -one
    # Only what the coarser table would keep is counted, or a poor copy that was saved finely would seem the richer.
    steps = max(pictures.values(), key=_coarseness).steps
    least = 2 if steps is None else np.maximum(2, steps.ravel() / 2)
    detail = {one: np.mean(np.abs(_coefficients(grey, pictures[one].grid)) > least) for one, grey in greys.items()}
    poorer = min(detail, key=lambda one: detail[one])
    are_jpegs = all(picture.steps is not None for picture in pictures.values())  # other formats have other blocks
    is_telling = are_jpegs or not pictures[poorer].is_lossy
    return poorer if is_telling and detail[poorer] < 0.85 * detail[-poorer] else NEITHER


def trace_enlargement(small: Encoded, large: Encoded, shrunk: Array) -> Derivation:
    """Tell whether the large picture, which is the SECOND, was made from the small one. `shrunk` is it at that size."""
    small_grey = to_grey(small.pixels)
    shrunk_grey = to_grey(shrunk)

    # Enlarging adds no detail, and blurs what there is. A soft original beside a sharpened export looks the same.
    if not _is_soft(large.pixels, len(small.pixels) / len(large.pixels)):
        return Derivation()
    if _clustering(small, small_grey, shrunk_grey, is_resampled=True) > _MIN_CLUSTERING:
        return Derivation(SECOND, Evidence.TRACED)
    sharpness = sharpness_ratio(small_grey, shrunk_grey)
    if sharpness <= 1:
        return Derivation()
    large_grey = to_grey(large.pixels)
    for resample in (Image.Resampling.BICUBIC, Image.Resampling.LANCZOS, Image.Resampling.BILINEAR):
        enlarged = resize_to(small.pixels, large.pixels.shape, resample)
        if np.array_equal(enlarged, large.pixels) or _compresses_to(large, large_grey, to_grey(enlarged)):
            return Derivation(SECOND, Evidence.TRACED if sharpness > 1.005 else Evidence.CONFIRMED)
    return Derivation(SECOND if sharpness > 1.03 else NEITHER)


def _is_soft(pixels: Array, scale: float) -> bool:
    """Tell whether the middle of a picture loses next to no detail when it is shrunk by this scale."""
    top, left = (max(0, side - _SOFTNESS_SIDE) // 2 for side in pixels.shape[:2])
    middle = to_grey(pixels[top : top + _SOFTNESS_SIDE, left : left + _SOFTNESS_SIDE])
    shrunk = resize_to(middle, scaled_size(len(middle), middle.shape[1], scale))
    lost_detail = (middle - resize_to(shrunk, middle.shape)).std()
    kept_detail = (shrunk - cv2.GaussianBlur(shrunk, (5, 5), 1.0)).std()
    return bool(lost_detail < 0.35 * kept_detail + 1)


def _is_drawing(grey: Array) -> bool:
    """Tell a page, a screen or a drawing, to which compression adds detail, by how much of it has one level."""
    return bool(np.bincount(grey.astype(np.uint8).ravel()).max() > 0.25 * grey.size)


def _coarseness(picture: Encoded) -> int:
    return 0 if picture.steps is None else int(picture.steps.sum())


def _coefficients(grey: Array, grid: tuple[int, int] = (0, 0)) -> Array:
    """Return the DCT of some of a picture's blocks, as (blocks, 64)."""
    top, left = grid
    rows, columns = (grey.shape[0] - top) // 8, (grey.shape[1] - left) // 8
    blocks = grey[top : top + 8 * rows, left : left + 8 * columns].reshape(rows, 8, columns, 8).swapaxes(1, 2)
    stride = int(np.sqrt(rows * columns / _MAX_BLOCKS)) + 1
    return np.asarray(_DCT @ blocks[::stride, ::stride].reshape(-1, 8, 8) @ _DCT.T).reshape(-1, 64)


def _in_steps(jpeg: Encoded, jpeg_grey: Array, other_grey: Array) -> tuple[Array, Array] | None:
    """Return a JPEG's coefficients and the other picture's, in its table's steps, where those are above the noise."""
    if jpeg.steps is None:
        return None
    steps = jpeg.steps.ravel()
    is_used = (steps >= 3) & (np.arange(64) > 0)
    own, other = (_coefficients(grey, jpeg.grid)[:, is_used] / steps[is_used] for grey in (jpeg_grey, other_grey))
    # A drawing repeats a few blocks, which could lie on the multiples by chance.
    _, distinct = np.unique(own.round() @ np.random.default_rng(0).random(own.shape[1]), return_index=True)
    return own[distinct].round(), other[distinct]


def _clustering(jpeg: Encoded, jpeg_grey: Array, other_grey: Array, is_resampled: bool = False) -> float:
    """Measure how much of the JPEG's rounding the other picture still has."""
    coefficients = _in_steps(jpeg, jpeg_grey, other_grey)
    if coefficients is None:
        return 0.0
    own, other = coefficients
    is_telling = (own != 0) & (np.abs(own) <= 4)
    gain = np.ones(own.shape[1])
    if is_resampled:  # which weakens each frequency by a factor of its own
        gain = (own * other).sum(axis=0) / ((own * own).sum(axis=0) + 1e-6)
        is_telling &= (gain > 0.7) & (np.count_nonzero(own, axis=0) >= 30)
    if np.count_nonzero(is_telling) < _MIN_COEFFICIENTS:
        return 0.0
    errors = (other / np.maximum(gain, 0.7) - own)[is_telling]
    return float(np.mean(np.cos(2 * np.pi * errors) * (np.abs(errors) < 0.75)))


def _compresses_to(jpeg: Encoded, jpeg_grey: Array, other_grey: Array) -> bool:
    """Tell whether compressing the other picture with the JPEG's table gives that JPEG."""
    coefficients = _in_steps(jpeg, jpeg_grey, other_grey)
    if coefficients is None:
        return False
    own, other = coefficients
    errors = np.abs(other - own)[own != 0]
    return bool(len(errors) >= _MIN_COEFFICIENTS and np.mean(errors < 0.6) > 0.98)
