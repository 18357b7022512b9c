"""Tell by its name what a column is for, in any table: the title, the price, the SKU and so on."""

import re
from collections.abc import Iterable, Sequence

from lookalike.sources.tables.header import SKU_NAMES, normalise_name
from lookalike.sources.tables.layouts import PLAIN, find_columns

_BARCODE = r"(variant_)?(barcodes?|gtin|ean|upc|isbn)(_?\d\d?|_code)?|gtin,_upc.*"

_USUAL_NAMES = {  # for each role, the likeliest first
    "title": ("title", "name", "(product|item)_?(display_?)?(title|name)", "display_?name"),
    "description": ("description", r"body(_\(?html\)?)?", "(product|short)_?description"),
    "brand": ("brand(_?name)?", "vendor", "manufacturer"),
    "price": ("price", "(variant|regular|product|retail|unit|list)_?price"),
    "currency": ("(price_)?currency(_?code)?",),
    "sku": (SKU_NAMES,),
    "barcode": (_BARCODE,),
    "link": ("link", "(product|page)_?(url|link)", "permalink", "url"),
    "group": ("item_group_id",),
}
_SAME_COLUMN = (  # the names that a delta may have for one of its source's columns
    "(variant_)?(stock|inventory|qty|quantity|(stock|inventory)_?(qty|quantity|level|count))",
    "(variant_|regular_)?price",
    SKU_NAMES,
)
CODE_NAMES = f"{SKU_NAMES}|{_BARCODE}|(.*_)?mpn|.*\\(mpn\\)"  # text, though they may have only digits
OPTION_NAMES = r"(.*_)?(size|colou?r|model|title|name|value|values)"  # words among their numbers are values too
QUANTITY_NAMES = (  # numbers, though some cells may have words
    r"(.*_)?(price|cost|msrp|stock|qty|quantity|inventory|grams|weight|preis|prix|precio)"
    r"(_?\(.*\)|_/_.*|_level|_count|_per_item|_usd|_eur|_gbp)?"
)


def find_roles(names: Iterable[str], keys: Sequence[str] | None = None) -> dict[str, str]:
    """Return the name of the column that has each role. `keys` are the columns' keys in their layout."""
    names = list(names)
    keys = keys or PLAIN.keys([normalise_name(name) for name in names])
    roles = {}
    for role, patterns in _USUAL_NAMES.items():
        position = first_column(patterns, keys)
        if position is not None:
            roles[role] = names[position]
    return roles


def meant_column(name: str, known_names: Iterable[str]) -> str | None:
    """Return the source's own column for a delta's `stock`, `price` or `sku`, if it has another name for it."""
    known_names = list(known_names)
    keys = PLAIN.keys([normalise_name(known) for known in known_names])
    for pattern in _SAME_COLUMN:
        if re.fullmatch(pattern, normalise_name(name)):
            positions = [position for position, key in enumerate(keys) if re.fullmatch(pattern, key)]
            return known_names[positions[0]] if len(positions) == 1 else None
    return None


def first_column(patterns: Iterable[str], keys: Sequence[str]) -> int | None:
    """Return the position of the first key that matches the earliest pattern."""
    return next((position for pattern in patterns for position in find_columns(pattern, keys)), None)
