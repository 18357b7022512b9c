"""Seeded edits of a picture, of the kinds that people make. Each takes an RGB image and a numpy Generator."""

import io

from PIL import Image, ImageDraw, ImageEnhance, ImageFont, ImageOps

WORDS = ["summer 2019", "SALE -30%", "when you see it", "photo: studio 9", "SAMPLE", "do not copy"]


def _colour(rng):
    return [(255, 255, 255), (0, 0, 0), tuple(rng.integers(256, size=3).tolist())][rng.integers(3)]


def resized(image, rng):
    scale = rng.choice([rng.uniform(0.45, 0.8), rng.uniform(1.3, 2)], p=[0.75, 0.25])
    return image.resize((round(image.width * scale), round(image.height * scale)), int(rng.choice([1, 2, 3])))


def recompressed(image, rng):
    image.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(15, 50)))
    return Image.open(file)


def converted(image, rng):
    image.save(file := io.BytesIO(), rng.choice(["WEBP", "GIF", "AVIF"]))
    return Image.open(file).convert("RGB")


def cropped(image, rng):
    width, height = (round(side * rng.uniform(0.6, 0.92)) for side in image.size)
    left = int(rng.integers(image.width - width + 1))
    top = int(rng.integers(image.height - height + 1))
    return image.crop((left, top, left + width, top + height))


def mirrored(image, rng):
    return ImageOps.mirror(image)


def turned(image, rng):
    angle = rng.choice([90, 180, 270]) if rng.random() < 0.5 else rng.uniform(3, 15) * rng.choice([-1, 1])
    return image.rotate(
        angle, Image.Resampling.BICUBIC, expand=angle > 45 or rng.random() < 0.5, fillcolor=_colour(rng)
    )


def brightened(image, rng):
    image = ImageEnhance.Brightness(image).enhance(rng.choice([rng.uniform(1.15, 1.5), rng.uniform(0.6, 0.85)]))
    return ImageEnhance.Contrast(image).enhance(rng.uniform(0.85, 1.2))


def grey(image, rng):
    return image.convert("L")


def captioned(image, rng):
    bar, style = round(image.height * rng.uniform(0.12, 0.2)), rng.integers(3)
    image = ImageOps.expand(image, (0, 0, 0, bar * (style == 0)), "white")
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(bar * 0.55)
    if style == 1:
        pen.rectangle((0, image.height - bar, image.width, image.height), "black")
    place = image.width / 2, bar * 0.7 if style == 2 else image.height - bar / 2
    ink = "black" if style == 0 else "white"
    pen.text(place, rng.choice(WORDS), ink, font, "mm", stroke_width=2 * (style == 2), stroke_fill="black")
    return image


def watermarked(image, rng):
    layer = Image.new("RGBA", image.size)
    ink, is_tiled = (*_colour(rng), int(rng.integers(80, 200))), rng.random() < 0.3
    font, word = ImageFont.load_default(image.width / (12 if is_tiled else 7)), rng.choice(WORDS)
    places = [(x / 4, y / 6) for x in (1, 3) for y in (1, 3, 5)] if is_tiled else [rng.uniform([0.4, 0.3], [0.6, 0.9])]
    for x, y in places:
        ImageDraw.Draw(layer).text((x * image.width, y * image.height), word, ink, font, "mm", stroke_width=0.4)
    return Image.alpha_composite(image.convert("RGBA"), layer.rotate(rng.choice([0, 25]), Image.Resampling.BICUBIC))


def framed(image, rng):
    image = ImageOps.expand(image, int(rng.integers(0, 4)), _colour(rng))
    return ImageOps.expand(image, round(min(image.size) * rng.uniform(0.04, 0.18)), _colour(rng))


def screenshotted(image, rng):
    """In a phone's feed or a browser's window. Every screenshot has the same furniture."""
    size, room = ((360, 640), (340, 400)) if rng.random() < 0.5 else ((640, 420), (400, 300))
    screen = Image.new("RGB", size, rng.choice(["white", "#202124"]))
    pen, font = ImageDraw.Draw(screen), ImageFont.load_default(14)
    pen.rectangle((0, 0, size[0], 44), "#3b5998")
    pen.text((12, 14), "9:41    Photos    Albums    Search    Share", "white", font)
    pen.multiline_text((12, size[1] - 56), "128 likes    14 comments\nAdd a comment...", "#888888", font)
    screen.paste(ImageOps.contain(image, room), (int(rng.integers(4, 16)), int(rng.integers(48, 60))))
    return screen


def several(image, rng):
    for place in sorted(rng.choice(6, 2, replace=False)):
        image = (cropped, mirrored, brightened, watermarked, resized, recompressed)[place](image.convert("RGB"), rng)
    return image


EDITS = (resized, recompressed, converted, cropped, mirrored, turned, brightened, grey)
EDITS += (captioned, watermarked, framed, screenshotted, several)
