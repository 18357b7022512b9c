"""Seeded pairs of pages, screens and memes that differ in one word or digit. Each takes a photo and a Generator."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

_NOUNS = ["garden", "ticket", "window", "parcel", "ladder", "supper", "harbour", "kettle", "meeting", "bicycle"]


def _line(rng, words):
    return " ".join(rng.choice(_NOUNS, words)).capitalize()


def _two_lines(rng, words):
    """A line, and the same with another digit or another word."""
    start = _line(rng, words)
    if rng.random() < 0.7:
        return [f"{start} 1{digit}4" for digit in rng.choice(10, 2, replace=False)]
    return [f"{start} {word}" for word in rng.choice(_NOUNS, 2, replace=False)]


def _written(page, lines, place, size, ink, rng):
    """The page twice, with one of the lines in two ways."""
    changed = int(rng.integers(len(lines)))
    pages = []
    for line in _two_lines(rng, 2):
        text = "\n".join([*lines[:changed], line, *lines[changed + 1 :]])
        pages.append(page.copy())
        ImageDraw.Draw(pages[-1]).text(place, text, ink, ImageFont.load_default(size), spacing=size * 0.7)
    return pages


def letter(photo, rng):
    lines = [_line(rng, 6) for _ in range(rng.integers(6, 30))]
    return _written(Image.new("RGB", (1240, 1754), "white"), lines, (110, 140), int(rng.integers(14, 30)), "black", rng)


def receipt(photo, rng):
    """Grey print on paper that is unevenly lit and has a grain."""
    light = np.linspace(235, 195, 1100)[:, None, None] * [1, 0.98, 0.93] + rng.normal(0, 2.5, (1100, 520, 1))
    paper = Image.fromarray(light.clip(0, 255).astype(np.uint8))
    pages = _written(paper, [_line(rng, 3) for _ in range(18)], (40, 60), 22, "#505050", rng)
    return [page.filter(ImageFilter.GaussianBlur(0.7)) for page in pages]


def chat(photo, rng):
    screen = Image.new("RGB", (720, 1280), "#101418")
    pen = ImageDraw.Draw(screen)
    for top in range(80, 900, 210):
        pen.rounded_rectangle((30, top, 600, top + 190), 20, "#24465c")
    screen.paste(photo.resize((360, 270)), (330, 960))
    return _written(screen, [_line(rng, 3) for _ in range(16)], (56, 100), 28, "#e8e8e8", rng)


def slide(photo, rng):
    page = Image.new("RGB", (1280, 720), "#f4efe2")
    page.paste(photo.resize((640, 720)), (640, 0))
    return _written(page, [_line(rng, 2) for _ in range(4)], (50, 150), 36, "#20407a", rng)


def meme(photo, rng):
    size = photo.width // int(rng.integers(14, 20))
    ink, outline = rng.choice(["white", "yellow"]), int(rng.integers(3))
    place = (photo.width / 2, photo.height * rng.choice([0.1, 0.9]))
    pictures = []
    for line in _two_lines(rng, 1):
        pictures.append(photo.copy())
        pen = ImageDraw.Draw(pictures[-1])
        font = ImageFont.load_default(size)
        pen.text(place, line.upper(), "black", font, "mm", stroke_width=1 + outline)
        pen.text(place, line.upper(), ink, font, "mm", stroke_width=1)
    return pictures


DOCUMENTS = (letter, receipt, chat, slide, meme)
