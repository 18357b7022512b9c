"""A map as a page and as a picture."""

import io
import json
import os
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from lookalike.errors import LookalikeError
from lookalike.evaluation.maps import OTHER, Colouring, Map
from lookalike.files import whole_file
from lookalike.reports.charts import COLOURS
from lookalike.reports.sheets import data_url, document, printable

_SIDE, _MARGIN, _LEGEND, _CELL = 1600, 60, 380, 52
_MARK = ("Software", "Lookalike map")


def page(drawn: Map) -> str:
    data = {
        "points": drawn.points.round(4).tolist(),
        "names": [printable(os.path.basename(name) or name) for name in drawn.names],
        "columns": {
            name: {"values": values, **drawn.colouring(name)._asdict()} for name, values in drawn.columns.items()
        },
        "thumbnails": [thumbnail and data_url(thumbnail) for thumbnail in drawn.thumbnails],
        "captions": drawn.captions,
        "colourBy": drawn.colour_by,
        "plain": COLOURS[0],
    }
    assets = files("lookalike.evaluation")
    body = (assets / "map.html").read_text(encoding="utf-8")
    # With no "<" in it, users' text cannot end the element.
    inert = json.dumps(data).replace("<", "\\u003c")
    script = (assets / "map.js").read_text(encoding="utf-8")
    return document(
        drawn.title, f'{body}<script id="data" type="application/json">{inert}</script><script>{script}</script>'
    )


def picture(drawn: Map) -> Image.Image:
    """Every item is a dot. Thumbnails stand wherever there is room, and leave some for lines to captions."""
    plain = Colouring([("", COLOURS[0])], [0] * len(drawn.points))
    legend, entries = drawn.colouring(drawn.colour_by) if drawn.colour_by else plain
    image = Image.new("RGB", (_SIDE + _LEGEND * bool(drawn.colour_by), _SIDE), "white")
    pen, font = ImageDraw.Draw(image, "RGBA"), ImageFont.load_default(22)

    def place(x: float, y: float) -> tuple[int, int]:
        return round(_MARGIN + x * (_SIDE - 2 * _MARGIN)), round(_MARGIN + y * (_SIDE - 2 * _MARGIN))

    places, colours = ([place(*point) for point in drawn.points.tolist()], [legend[entry][1] for entry in entries])
    for item, _, *point in drawn.captions:
        x, y = place(*point)
        pen.line([places[item], (x, y)], colours[item] + "60")
        pen.regular_polygon((x, y, 6), 3, fill=colours[item])
    for at, colour in zip(places, colours, strict=True):
        pen.circle(at, 5, colour + "c0")

    reach = _CELL * (1.5 if drawn.captions else 1) + 8
    taken: list[tuple[int, int]] = []
    for (x, y), colour, thumbnail in zip(places, colours, drawn.thumbnails, strict=True):
        if thumbnail and all(max(abs(x - a), abs(y - b)) >= reach for a, b in taken):
            taken.append((x, y))
            small = Image.open(io.BytesIO(thumbnail))
            small.thumbnail((_CELL, _CELL))
            left, top = x - small.width // 2, y - small.height // 2
            pen.rectangle((left - 3, top - 3, left + small.width + 2, top + small.height + 2), colour)
            image.paste(small, (left, top))

    pen.text((12, 6), printable(drawn.title) + (" (triangles are captions)" if drawn.captions else ""), "black", font)
    for number, (text, colour) in enumerate(legend if drawn.colour_by else []):
        pen.circle((_SIDE + 10, 80 + 34 * number), 9, colour)
        pen.text(
            (_SIDE + 30, 80 + 34 * number), printable(text)[:30], OTHER if colour == OTHER else "black", font, "lm"
        )
    return image


def save_picture(drawn: Map, path: Path) -> None:
    if path.exists() and not _is_map(path):
        raise LookalikeError(f"{path} exists and is not a map, so it is left as it is. Choose another name")
    info = PngImagePlugin.PngInfo()
    info.add_text(*_MARK)
    with whole_file(path) as file:
        picture(drawn).save(file, "PNG", pnginfo=info)


def _is_map(path: Path) -> bool:
    with suppress(OSError), Image.open(path, formats=["PNG"]) as image:
        return _MARK in image.info.items()
    return not path.stat().st_size
