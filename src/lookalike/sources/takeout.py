"""Read the JSON that Google Takeout writes beside each picture."""

import json
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from lookalike.errors import PictureError
from lookalike.images.values import date_fact, description_fact, place_facts

MAX_JSON_BYTES = 1024**2
_EPOCH = datetime(1970, 1, 1)
_OWN_KEYS = ("photoTakenTime", "creationTime", "geoData", "geoDataExif")  # which another program's JSON lacks
_MALFORMED = (LookupError, TypeError, ValueError, OverflowError)


def read_takeout(content: bytes) -> dict[str, Any]:
    """Return those of `taken`, in UTC, `latitude`, `longitude` and `description` that it has, or raise PictureError."""
    record = _parse(content)
    if not any(key in record for key in _OWN_KEYS):
        return {}
    facts = description_fact(record.get("description"))
    with suppress(*_MALFORMED):  # `creationTime` is that of the upload
        seconds = int(record["photoTakenTime"]["timestamp"])
        if seconds not in (0, -1):
            facts |= date_fact((_EPOCH + timedelta(seconds=seconds)).isoformat())
    for key in ("geoDataExif", "geoData"):  # the second has the user's corrections
        with suppress(*_MALFORMED):
            facts |= place_facts(float(record[key]["latitude"]), float(record[key]["longitude"]))
    return facts


def read_title(content: bytes) -> str | None:
    """Return the name that the picture had when it was uploaded, or raise PictureError."""
    title = _parse(content).get("title")
    return title if isinstance(title, str) else None


def _parse(content: bytes) -> dict[str, Any]:
    if len(content) > MAX_JSON_BYTES:
        raise PictureError(f"over the limit of {MAX_JSON_BYTES // 1024**2} MB")
    try:
        record = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise PictureError(f"not JSON: {error}") from None
    return record if isinstance(record, dict) else {}
