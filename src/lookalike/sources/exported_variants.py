"""The column in which a file of vectors keeps variants: on each product's first row, a JSON array of them all."""

import json
from collections.abc import Iterable
from typing import Any

from lookalike.filtering.columns import Column
from lookalike.filtering.text import ISO_DATE
from lookalike.sources.entries import Variant

VARIANTS_COLUMN = "product_variants"


def encode_variants(variants: Iterable[Variant]) -> str:
    """Return a product's cell, which is one line of ASCII."""
    return json.dumps([variant._asdict() for variant in variants], separators=(",", ":"))


def decode_variants(cell: Any, columns: dict[str, Column]) -> tuple[Variant, ...]:
    """Read a product's cell, and add its variants' columns to `columns`. Raise ValueError if it has another form."""
    records = json.loads(cell) if isinstance(cell, str) else None
    if not isinstance(records, list) or not all(map(_is_variant, records)):
        raise ValueError("it is not a list of variants")
    for record in records:
        for name, value in record["metadata"].items():
            kind = _type_of(value)
            known = columns.setdefault(name, Column(kind)).type
            if known not in (kind, "list"):
                columns[name] = Column("list" if kind == "list" else "text")
    return tuple(Variant(record["sku"], record["metadata"], tuple(record["locations"])) for record in records)


def _is_variant(record: Any) -> bool:
    match record:
        case {"sku": str(), "metadata": dict(metadata), "locations": list(locations)}:
            values = (one for value in metadata.values() for one in (value if isinstance(value, list) else [value]))
            are_plain = all(isinstance(value, str | int | float) for value in values)
            return are_plain and all(isinstance(location, str) for location in locations)
    return False


def _type_of(value: Any) -> str:
    if isinstance(value, str):
        return "date" if ISO_DATE.fullmatch(value) else "text"
    return {bool: "boolean", list: "list"}.get(type(value), "number")
