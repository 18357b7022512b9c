"""Reading a condition's operands as numbers, periods and stored paths."""

import math
import os
import re
from contextlib import suppress
from datetime import datetime

from lookalike.filtering.columns import KEYWORD, Column, Schema
from lookalike.filtering.money import may_be_same_currency, split_money
from lookalike.images.formats import accent_spellings, is_url

_PERIOD = re.compile(r"(\d{4}(-\d\d(-\d\d([T ]\d\d:\d\d(:\d\d)?)?)?)?)(\.\d+)?(Z|[+-]\d\d:\d\d)?")
_FIRST_MOMENT = "0001-01-01T00:00:00"


def parse_number(text: str) -> int | float | None:
    """Return the finite number that the text spells, or None."""
    if "_" in text:  # which Python would pass over, so that the code 1_0 equalled 10
        return None
    with suppress(ValueError):
        return int(text)
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def as_keyword(text: str) -> str:
    """Return a text as a column of keywords stores it, so that `In stock` and `in_stock` are one value."""
    return "_".join(text.lower().split())


def as_stored(operand: str, column: Column) -> str:
    """Return an operand as a column spells its values: a keyword with underscores, a price without its currency."""
    if column.reading == KEYWORD:
        return as_keyword(operand)
    money = split_money(operand) if column.currency else None
    return money.amount if money and may_be_same_currency(money.currency, column.currency or "") else operand


def parse_period(text: str) -> str | None:
    """Return a year, month, day, minute or second as the start of ISO 8601 text, or None. Zones are left aside."""
    found = _PERIOD.fullmatch(text)
    if not found:
        return None
    period = found[1].replace(" ", "T")
    try:
        datetime.fromisoformat(period + _FIRST_MOMENT[len(period) :])
    except ValueError:
        return None
    return period


def stored_paths(path: str, schema: Schema) -> list[str]:
    """Return the locations under which a file may be stored."""
    own_folder = os.path.join(schema.folder, "")
    return [spelling.removeprefix(own_folder) for spelling in _absolute_spellings(path)]


def stored_folders(path: str, schema: Schema) -> list[str]:
    """Return the starts of the stored locations of the files in a folder, each with its last separator."""
    if is_url(path):
        return accent_spellings(path.rstrip("/") + "/")
    own_folder = os.path.join(schema.folder, "")
    own_pictures = os.path.join(own_folder, schema.pictures_folder, "")
    folders = []
    for spelling in _absolute_spellings(path):
        folder = os.path.join(spelling, "")
        folders.append(folder)
        if own_pictures.startswith(folder) or folder.startswith(own_pictures):
            inner = max(folder, own_pictures, key=len).removeprefix(own_folder)
            folders += [inner, inner.replace(os.sep, "/")]  # uploads have forward slashes on any system
    return list(dict.fromkeys(folders))


def _absolute_spellings(path: str) -> list[str]:
    """Users give a path from any folder, or through links."""
    if is_url(path):
        return accent_spellings(path)
    if "\0" in path:  # which no file's name has, and the system refuses to look up
        return []
    local = accent_spellings(os.path.expanduser(path))
    return sorted({resolve(spelling) for spelling in local for resolve in (os.path.abspath, os.path.realpath)})
