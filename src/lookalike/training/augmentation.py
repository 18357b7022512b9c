"""Random augmentation of pictures. Hue stays, since a product in another colour is another product."""

import io
import math

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from lookalike.images.decoding import Decoded

_MAX_SIDE = 448
_MAX_LOG_ASPECT_CHANGE = 0.2
_MAX_ROTATION = 20  # degrees


def augment(picture: Decoded, strength: str, rng: np.random.Generator) -> Decoded:
    """Return a random view of the picture.

    `light` crops, flips and jitters the colours. `strong` also rotates, blurs and recompresses, as a phone does.
    """
    if strength == "none":
        return picture
    if strength == "light":
        image = _random_resized_crop(picture.image, rng, min_area=0.6)
        image = _random_flip(image, rng)
        image = _colour_jitter(image, rng, amount=0.2)
    else:
        image = _random_resized_crop(picture.image, rng, min_area=0.45)
        max_blur = max(image.size) / 250
        image = _random_flip(image, rng)
        image = _random_rotation(image, rng)
        image = image.filter(ImageFilter.GaussianBlur(rng.uniform(0, max_blur)))
        image = _colour_jitter(image, rng, amount=0.35)
        image = _random_jpeg_compression(image, rng)
    return picture.with_image(image)


def _random_resized_crop(image: Image.Image, rng: np.random.Generator, min_area: float) -> Image.Image:
    area = rng.uniform(min_area, 1)
    aspect = math.exp(rng.uniform(-_MAX_LOG_ASPECT_CHANGE, _MAX_LOG_ASPECT_CHANGE))
    width = image.width * min(1, math.sqrt(area * aspect))
    height = image.height * min(1, math.sqrt(area * (1 / aspect)))
    left = rng.random() * (image.width - width)
    top = rng.random() * (image.height - height)
    scale = min(1, _MAX_SIDE / max(width, height))
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    return image.resize(size, Image.Resampling.BILINEAR, box=(left, top, left + width, top + height))


def _random_flip(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    if rng.random() < 0.5:
        return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    return image


def _random_rotation(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    background = tuple(rng.integers(60, 256, 3).tolist())
    angle = rng.uniform(-_MAX_ROTATION, _MAX_ROTATION)
    return image.rotate(angle, Image.Resampling.BILINEAR, expand=True, fillcolor=background)


def _colour_jitter(image: Image.Image, rng: np.random.Generator, amount: float) -> Image.Image:
    for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        image = enhancer(image).enhance(1 + rng.uniform(-amount, amount))
    return image


def _random_jpeg_compression(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=int(rng.integers(35, 95)))
    return Image.open(file)
