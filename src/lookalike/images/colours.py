"""Convert any mode, depth and colour profile to 8-bit sRGB over white."""

import functools
import io
from typing import TYPE_CHECKING

import numpy as np
from PIL import ExifTags, Image

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform


def flatten(image: Image.Image) -> Image.Image:
    """Return the picture over white, in one of the modes L, RGB and CMYK."""
    if image.mode == "F" or image.mode.startswith("I"):
        image = _to_eight_bits(image)
    if image.has_transparency_data:
        image = _over_white(image if image.mode == "RGBA" else image.convert("RGBA"))
    return image if image.mode in ("L", "RGB", "CMYK") else image.convert("RGB")


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Return a flattened picture in sRGB, given its ICC profile."""
    transform = _transform(profile, image.mode) if isinstance(profile, bytes) else None
    if transform:
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


def _over_white(rgba: Image.Image) -> Image.Image:
    least_alpha, _ = rgba.getchannel("A").getextrema()
    if least_alpha == 255:  # as in most screenshots
        return rgba.convert("RGB")
    page = Image.new("RGB", rgba.size, "white")
    page.paste(rgba, mask=rgba)
    return page


def _to_eight_bits(image: Image.Image) -> Image.Image:
    samples = np.asarray(image)
    levels = np.nan_to_num(samples.astype(np.float32), copy=False, posinf=0, neginf=0)
    if image.mode.startswith("I;16"):
        tiff_tags = getattr(image, "tag_v2", {})
        bits = tiff_tags.get(ExifTags.Base.BitsPerSample, (16,))[0]  # TIFF has 12 too
        low = 0.0
        high = 2.0**bits - 1
    else:  # 32-bit samples state no range: take the usual one that holds them, else their own
        low = min(float(levels.min()), 0.0)
        brightest = float(levels.max())
        high = next((usual for usual in (1.0, 255.0, 65535.0) if brightest <= usual), brightest)
    levels -= low
    levels *= 255 / (high - low)
    grey = levels.round(out=levels).astype(np.uint8)
    if "transparency" in image.info:
        grey[samples == image.info["transparency"]] = 255
    return Image.fromarray(grey)


@functools.lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> "ImageCmsTransform | None":
    """None for sRGB itself, and for a profile that is broken or of another mode, which viewers ignore."""
    from PIL import ImageCms

    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if "sRGB" in (source.profile.profile_description or ""):
            return None
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ImageCms.PyCMSError):
        return None
