"""Python's, pandas' and Arrow's values as the few kinds of cell that a table has."""

import io
import json
import math
import numbers
import os
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import numpy as np
from PIL import Image

from lookalike.errors import PictureError
from lookalike.images.decoding import read_picture
from lookalike.sources.tables.type_inference import Cell


def is_picture(value: Any) -> bool:
    """Whether the value is a picture itself, and not its location."""
    if isinstance(value, np.ndarray):
        return value.dtype == np.uint8 and value.ndim in (2, 3)
    return isinstance(value, Image.Image | bytes)


def picture_file(picture: Any) -> tuple[bytes, str]:
    """A file's content and extension. Bytes stay as they are, and other pictures become PNG.

    One that cannot be read gives an empty file, which is skipped later, by its row.
    """
    if not isinstance(picture, bytes):
        out = io.BytesIO()
        with suppress(PictureError, TypeError):
            image = Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture
            read_picture(image).image.save(out, "PNG", compress_level=1, icc_profile=None)
        picture = out.getvalue()
    return picture, {b"\xff\xd8": ".jpg", b"\x89P": ".png", b"RI": ".webp", b"GI": ".gif"}.get(picture[:2], "")


def as_cell(value: Any) -> Cell:
    if isinstance(value, str):
        return value.strip()
    if value is None or is_picture(value) or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, numbers.Integral):
        return int(value) if abs(int(value)) < 2**63 else str(value)
    if isinstance(value, float | np.floating | Decimal):
        number = float(str(value))  # by its text, so that a 32-bit 19.99 stays 19.99
        return "" if not math.isfinite(number) else as_cell(int(number)) if number.is_integer() else number
    if isinstance(value, date):
        return value.isoformat().removesuffix("T00:00:00") if isinstance(value, datetime) else value.isoformat()
    if isinstance(value, list | tuple | set | np.ndarray):
        return tuple(map(as_cell, sorted(value, key=str) if isinstance(value, set) else value))
    if isinstance(value, Mapping):
        return json.dumps(dict(value), default=str, ensure_ascii=False, skipkeys=True)
    return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)
