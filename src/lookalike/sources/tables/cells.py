"""Convert Python's, pandas' and Arrow's values to the few kinds of cell that a table has."""

import io
import json
import math
import numbers
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from PIL import Image

from lookalike.errors import PictureError
from lookalike.images.decoding import read_picture

Cell: TypeAlias = str | int | float | tuple[Any, ...]  # the empty text is "no value"
Row: TypeAlias = tuple[int, Sequence[Cell]]  # with its number, from 1
SavePicture: TypeAlias = Callable[[Any], str]  # writes a picture that is in memory, and returns its path

_BOOLEANS = (bool, np.bool_)
_FLOATS = (float, np.floating, Decimal)
_INTEGER_LIMIT = 2**63  # SQLite's
_EXTENSIONS_BY_MAGIC = {b"\xff\xd8": ".jpg", b"\x89P": ".png", b"RI": ".webp", b"GI": ".gif"}


class EncodedPicture(NamedTuple):
    """A picture as a file would hold it."""

    content: bytes
    extension: str


def is_picture(value: Any) -> bool:
    """Return whether the value is a picture itself, and not its location."""
    if isinstance(value, np.ndarray):
        return value.dtype == np.uint8 and value.ndim in (2, 3)
    return isinstance(value, Image.Image | bytes)


def encode_picture(picture: Any) -> EncodedPicture:
    """Return a file's content for a picture in memory. Bytes stay as they are, and other pictures become PNG.

    One that cannot be read gives an empty file, which is skipped later, by its row.
    """
    content = picture if isinstance(picture, bytes) else _encode_png(picture)
    return EncodedPicture(content, _EXTENSIONS_BY_MAGIC.get(content[:2], ""))


def _encode_png(picture: Any) -> bytes:
    out = io.BytesIO()
    with suppress(PictureError, TypeError):
        image = Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture
        read_picture(image).image.save(out, "PNG", compress_level=1, icc_profile=None)
    return out.getvalue()


def discard_picture(picture: Any) -> str:
    """Stand in for a `SavePicture` where no picture is embedded."""
    return ""


def as_cell(value: Any) -> Cell:
    """Convert any value to a cell. A missing value, NaN, infinity and a picture give the empty one."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, _BOOLEANS):
        return "true" if value else "false"
    if isinstance(value, int):
        return _integer_cell(int(value))
    if isinstance(value, _FLOATS):
        return _float_cell(float(str(value)))  # by its text, so that a 32-bit 19.99 stays 19.99
    if value is None or is_picture(value) or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(value, numbers.Integral):
        return _integer_cell(int(value))
    if isinstance(value, date):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, set):
        return tuple(map(as_cell, sorted(value, key=str)))
    if isinstance(value, list | tuple | np.ndarray):
        return tuple(map(as_cell, value))
    if isinstance(value, Mapping):
        return json.dumps(dict(value), default=str, ensure_ascii=False, skipkeys=True)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    return str(value)


def _integer_cell(number: int) -> Cell:
    return number if abs(number) < _INTEGER_LIMIT else str(number)


def _float_cell(number: float) -> Cell:
    if not math.isfinite(number):
        return ""
    return _integer_cell(int(number)) if number.is_integer() else number


def as_picture_cell(value: Any, save_picture: SavePicture) -> Cell:
    """Convert a value of a picture column to a cell, with the path of each picture that is in memory."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, Mapping):  # as Hugging Face's data sets store pictures
        value = value.get("bytes") or value.get("path")
    if isinstance(value, list | tuple):
        return tuple(as_picture_cell(one, save_picture) for one in value)
    return as_cell(save_picture(value) if is_picture(value) else value)


def as_text(cell: Cell) -> str:
    """Return a cell's text, with commas between the items of a list."""
    return ", ".join(map(as_text, cell)) if isinstance(cell, tuple) else str(cell)


def as_list(cell: Cell) -> list[Any]:
    """Return a cell's items that are not empty. Text is a JSON array, or else is split at `,`, `;` and `|`."""
    items: Sequence[Any] | None
    if isinstance(cell, tuple):
        items = cell
    elif isinstance(cell, str):
        items = parse_json_list(cell)
        if items is None:
            items = [part.strip() for part in re.split(r"[,;|]", cell)]
    else:
        items = [cell]
    return [as_text(item) if isinstance(item, tuple) else item for item in items if item != ""]


def parse_json_list(text: str) -> list[Any] | None:
    """Return the items of a JSON array of texts and numbers, or None if the text is anything else."""
    if not (text.startswith("[") and text.endswith("]")):
        return None
    try:
        items: list[Any] = json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return None
    return items if all(isinstance(item, str | int | float) for item in items) else None
