"""Altered views of a picture. Hue stays, since a product in another colour is another product."""

import io
import math
from dataclasses import replace

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from lookalike.images.decoding import Decoded

VIEWS = 3  # of each picture, where nothing else says what matches
_LARGEST = 448


def augment(picture: Decoded, strength: str, rng: np.random.Generator) -> Decoded:
    """`light` crops, mirrors and relights. `strong` also tilts, blurs and recompresses, as a phone's photo does."""
    if strength == "none":
        return picture
    is_strong, image = strength == "strong", picture.image
    share, shape = rng.uniform(0.45 if is_strong else 0.6, 1), math.exp(rng.uniform(-0.2, 0.2))
    width, height = (
        side * min(1, math.sqrt(share * f)) for side, f in zip(image.size, (shape, 1 / shape), strict=True)
    )
    left, top = rng.random() * (image.width - width), rng.random() * (image.height - height)
    scale = min(1, _LARGEST / max(width, height))
    size = max(1, round(width * scale)), max(1, round(height * scale))
    image = image.resize(size, Image.Resampling.BILINEAR, (left, top, left + width, top + height))
    if rng.random() < 0.5:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    if is_strong:
        background = tuple(rng.integers(60, 256, 3).tolist())
        image = image.rotate(rng.uniform(-20, 20), Image.Resampling.BILINEAR, expand=True, fillcolor=background)
        image = image.filter(ImageFilter.GaussianBlur(rng.uniform(0, max(size) / 250)))
    reach = 0.35 if is_strong else 0.2
    for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        image = enhancer(image).enhance(1 + rng.uniform(-reach, reach))
    if is_strong:
        image.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(35, 95)))
        image = Image.open(file)
    return replace(picture, image=image, region=(0, 0, *image.size))
