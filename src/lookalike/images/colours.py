"""Convert any mode, depth and colour profile to 8-bit sRGB over white."""

import functools
import io
import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

_PROBE_LEVELS = (32, 80, 128, 176, 224)
_SRGB_TOLERANCE = 3  # levels of 255, by which the many sRGB profiles differ
_SAMPLED_PIXELS = 100_000
_BRIGHTEST_HDR = 32.0


def flatten(image: Image.Image) -> Image.Image:
    """Return the picture over white, in one of the modes L, RGB and CMYK."""
    if image.mode == "F" or image.mode.startswith("I"):
        image = _deep_grey_to_eight_bits(image)
    if image.has_transparency_data:
        image = _over_white(image if image.mode == "RGBA" else _unmultiplied(image).convert("RGBA"))
    return image if image.mode in ("L", "RGB", "CMYK") else image.convert("RGB")


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Return a flattened picture in sRGB, given its ICC profile."""
    transform = _transform(profile, image.mode) if isinstance(profile, bytes) else None
    if transform:
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


def changes_colours(profile: bytes | None, mode: str) -> bool:
    """Return whether `to_srgb` applies a profile to a picture of this mode."""
    return isinstance(profile, bytes) and _transform(profile, mode) is not None


def to_eight_bits(planes: Sequence[NDArray[Any]], white: float | None) -> list[NDArray[np.uint8]]:
    """Scale a picture's bands alike, from zero to `white`, or over the range that they seem to have."""
    if white == 255:
        return [np.ascontiguousarray(plane, np.uint8) for plane in planes]
    low, high = (0.0, white) if white else _usual_range(planes)
    scaled = []
    for levels in map(_finite, planes):
        levels -= low
        levels *= 255 / (high - low)
        scaled.append(levels.round(out=levels).clip(0, 255, out=levels).astype(np.uint8, order="C"))
    return scaled


def _over_white(rgba: Image.Image) -> Image.Image:
    least_alpha, _ = rgba.getchannel("A").getextrema()
    if least_alpha == 255:  # as in most screenshots
        return rgba.convert("RGB")
    page = Image.new("RGB", rgba.size, "white")
    page.paste(rgba, mask=rgba)
    return page


def _unmultiplied(image: Image.Image) -> Image.Image:
    return image.convert("LA") if image.mode == "La" else image


def _deep_grey_to_eight_bits(image: Image.Image) -> Image.Image:
    samples = np.asarray(image)
    white = None
    if image.mode.startswith("I;16"):
        tiff_tags = getattr(image, "tag_v2", {})
        white = 2 ** tiff_tags.get(ExifTags.Base.BitsPerSample, (16,))[0] - 1  # TIFF has 12 too
    [grey] = to_eight_bits([samples], white)
    if "transparency" in image.info:
        grey[samples == image.info["transparency"]] = 255
    return Image.fromarray(grey)


def _usual_range(planes: Sequence[NDArray[Any]]) -> tuple[float, float]:
    """Return black and white for samples that state no range: the usual one that holds them, else their own."""
    extremes = [(float(levels.min()), float(levels.max())) for levels in map(_finite, planes)]
    darkest = min(0.0, *(low for low, _ in extremes))
    brightest = max(high for _, high in extremes)
    if brightest > 1 and planes[0].dtype.kind == "f":
        step = max(1, math.isqrt(planes[0].size // _SAMPLED_PIXELS))
        bright = float(np.percentile([_finite(plane[::step, ::step]) for plane in planes], 99))
        if bright <= _BRIGHTEST_HDR:  # white is 1, and highlights go beyond it
            return 0.0, max(1.0, bright)
    return darkest, next((usual for usual in (1.0, 255.0, 65535.0) if brightest <= usual), brightest)


def _finite(plane: NDArray[Any]) -> NDArray[np.float32]:
    return np.nan_to_num(plane.astype(np.float32), copy=False, posinf=0, neginf=0)


@functools.lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> "ImageCmsTransform | None":
    """None for a profile that is as good as sRGB, and for one that is broken or of another mode, as in viewers."""
    from PIL import ImageCms

    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ImageCms.PyCMSError):
        return None
    if mode == "CMYK":
        return transform
    colours = bytes(itertools.chain.from_iterable(itertools.product(_PROBE_LEVELS, repeat=len(mode))))
    probe = Image.frombytes(mode, (len(colours) // len(mode), 1), colours)
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"), int)
    return transform if np.abs(change).max() > _SRGB_TOLERANCE else None
