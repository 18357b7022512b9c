"""Check a date, a place or a description, wherever it was read, and return it as facts. A bad one gives none."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any

MAX_DESCRIPTION = 2000  # characters
_FIRST_YEAR = 1800
_DATE = re.compile(r"(\d{4})(?:[-:/]?(\d\d)(?:[-:/]?(\d\d)(?:[T ](\d\d):?(\d\d)(?::?(\d\d))?)?)?)?(?![\d/:])", re.ASCII)
_UNSET_CLOCKS = ("1970-01-01T00:00:00", "1904-01-01T00:00:00")  # zero, in Unix's and in Apple's count
_CAMERAS_OWN_DESCRIPTION = re.compile(r"(\w+ )?digital camera|sony dsc|default|screenshot", re.IGNORECASE)


def date_fact(*texts: object) -> dict[str, Any]:
    """Return `taken` from the first text that is a date, in EXIF's form or in ISO 8601. A time zone is left aside.

    A year or a month alone, as a scan may have, counts as its first day.
    """
    for text in texts:
        if isinstance(text, bytes):
            text = text.decode("ascii", "replace")
        match = _DATE.match(text.strip()) if isinstance(text, str) else None
        if not match:
            continue
        year, month, day = (int(part or 1) for part in match.groups()[:3])
        hour, minute, second = (int(part or 0) for part in match.groups()[3:])
        with suppress(ValueError):
            moment = datetime(year, month, day, hour, minute, second)
            if year >= _FIRST_YEAR and moment.isoformat() not in _UNSET_CLOCKS:
                return {"taken": (moment if match[4] else moment.date()).isoformat()}
    return {}


def place_facts(latitude: float, longitude: float) -> dict[str, Any]:
    """Return `latitude` and `longitude`. Two zeros are what a device writes when it does not know."""
    has_fix = abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude or longitude)
    return {"latitude": round(latitude, 6), "longitude": round(longitude, 6)} if has_fix else {}


def description_fact(text: object) -> dict[str, Any]:
    """Return `description` as one line of valid text, unless it is what a device writes on every picture."""
    if not isinstance(text, str):
        return {}
    start = text.strip()[:MAX_DESCRIPTION].encode(errors="replace").decode()
    line = " ".join(start.replace("\0", " ").split())
    return {"description": line} if line and not _CAMERAS_OWN_DESCRIPTION.fullmatch(line) else {}
