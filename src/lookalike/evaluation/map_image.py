"""A map as a PNG."""

import io
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from lookalike.errors import LookalikeError
from lookalike.evaluation.map_layout import GREY, LegendEntry, MapLayout, colour_values
from lookalike.files import open_atomic
from lookalike.reports.charts import COLOURS
from lookalike.reports.text import printable

# In pixels.
_SIDE = 1600
_MARGIN = 60
_LEGEND_WIDTH = 380
_THUMBNAIL_SIDE = 52
_FRAME = 3

_LEGEND_LETTERS = 30
_SOFTWARE = "Lookalike map"  # in the PNG's metadata, by which an earlier map is known

Pixel = tuple[int, int]


def draw_image(layout: MapLayout) -> Image.Image:
    """Draw every item as a dot, and its thumbnail over it wherever there is room."""
    if layout.colour_by:
        legend, entries = colour_values(layout.columns[layout.colour_by])
        colours = [legend[entry].colour for entry in entries]
    else:
        legend = []
        colours = [COLOURS[0] for _ in layout.points]
    width = _SIDE + _LEGEND_WIDTH if layout.colour_by else _SIDE
    image = Image.new("RGB", (width, _SIDE), "white")
    pen = ImageDraw.Draw(image, "RGBA")

    centres = [_to_pixel(x, y) for x, y in layout.points.tolist()]
    for caption in layout.captions:
        end = _to_pixel(caption.x, caption.y)
        pen.line([centres[caption.item], end], colours[caption.item] + "60")
        pen.regular_polygon((*end, 6), n_sides=3, fill=colours[caption.item])
    for centre, colour in zip(centres, colours, strict=True):
        pen.circle(centre, 5, colour + "c0")
    _paste_thumbnails(image, layout, centres, colours)
    title = f"{layout.title} (triangles are captions)" if layout.captions else layout.title
    _draw_text(pen, title, legend)
    return image


def save_png(layout: MapLayout, path: Path) -> None:
    """Write the map as a PNG, unless the file exists and is not an earlier map."""
    if path.exists() and not _may_replace(path):
        raise LookalikeError(f"{path} exists and is not a map, so it is left as it is. Choose another name")
    metadata = PngImagePlugin.PngInfo()
    metadata.add_text("Software", _SOFTWARE)
    with open_atomic(path) as file:
        draw_image(layout).save(file, "PNG", pnginfo=metadata)


def _to_pixel(x: float, y: float) -> Pixel:
    span = _SIDE - 2 * _MARGIN
    return round(_MARGIN + x * span), round(_MARGIN + y * span)


def _paste_thumbnails(image: Image.Image, layout: MapLayout, centres: Sequence[Pixel], colours: Sequence[str]) -> None:
    """Paste those that overlap no earlier one, each in a frame of its colour."""
    pen = ImageDraw.Draw(image)
    spread = 1.5 if layout.captions else 1  # leaves room for the lines to captions
    spacing = _THUMBNAIL_SIDE * spread + 8
    taken: list[Pixel] = []
    for (x, y), colour, jpeg in zip(centres, colours, layout.thumbnails, strict=True):
        if not jpeg or any(abs(x - other_x) < spacing and abs(y - other_y) < spacing for other_x, other_y in taken):
            continue
        taken.append((x, y))
        thumbnail = Image.open(io.BytesIO(jpeg))
        thumbnail.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
        left = x - thumbnail.width // 2
        top = y - thumbnail.height // 2
        right = left + thumbnail.width - 1
        bottom = top + thumbnail.height - 1
        pen.rectangle((left - _FRAME, top - _FRAME, right + _FRAME, bottom + _FRAME), colour)
        image.paste(thumbnail, (left, top))


def _draw_text(pen: ImageDraw.ImageDraw, title: str, legend: Sequence[LegendEntry]) -> None:
    font = ImageFont.load_default(22)
    pen.text((12, 6), printable(title), "black", font)
    for line, entry in enumerate(legend):
        y = 80 + 34 * line
        ink = GREY if entry.colour == GREY else "black"
        pen.circle((_SIDE + 10, y), 9, entry.colour)
        pen.text((_SIDE + 30, y), printable(entry.text)[:_LEGEND_LETTERS], ink, font, anchor="lm")


def _may_replace(path: Path) -> bool:
    """Return whether the file is an earlier map, or empty."""
    with suppress(OSError), Image.open(path, formats=["PNG"]) as image:
        return image.info.get("Software") == _SOFTWARE
    return not path.stat().st_size
