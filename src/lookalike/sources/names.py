"""Read the date in a picture's name, where it can be nothing else and be read in only one way."""

import re
from datetime import date
from typing import Any

from lookalike.images.values import date_fact

_THIS_YEAR = date.today().year
_MAY_HAVE_A_YEAR = re.compile(r"(?:19|20)\d\d", re.ASCII)

_YEAR = r"(?P<year>(?:19|20)\d\d)"
_COMPACT_DATE = r"(?P<year>(?:199|20\d)\d)(?P<month>\d\d)(?P<day>\d\d)"
_TIME = (
    r"(?P<hour>[01]?\d(?=[-_.:h])|[01]\d|2[0-3])(?P<gap>[-_.:h]?)(?P<minute>[0-5]\d)(?:(?P=gap)|m)(?P<second>[0-5]\d)"
    r"(?:\d{3})?(?!\d)(?:\s?(?P<half>[ap])\.?m(?![a-z]))?"
)
_TIME_AFTER_A_DATE = rf"(?:(?:[-_ t]| [^\W\d]{{1,5}} ){_TIME})?"  # the word is "at", in some language
_DEVICE_WORDS = "img|pxl|vid|pano|photo|foto|picture|pic|image|screenshot|screen shot|capture|scan|wp|win|dsc|burst"
_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        rf"(?<!\d){_YEAR}(?P<dash>[-_.])(?P<month>\d\d)(?P=dash)(?P<day>\d\d)(?!\d){_TIME_AFTER_A_DATE}",
        # Eight digits alone may be an article's number, so they need a time or a device's word beside them.
        rf"(?:(?<![^\W_])|(?<=img)|(?<=burst)){_COMPACT_DATE}[-_ t]?{_TIME}(?![a-f]\d|[a-f]{{2}}\d)",
        rf"(?<![^\W_])(?:mv)?(?:{_DEVICE_WORDS})[-_ ]{_COMPACT_DATE}(?![^\W_])",
    )
]
_YEAR_LAST = re.compile(rf"(?<![\d.-])(?P<first>\d\d)(?P<dash>[-.])(?P<second>\d\d)(?P=dash){_YEAR}(?!\d)")


def date_in_name(name: str) -> dict[str, Any]:
    """Return `taken`, if a file's name has one date, as those from WhatsApp, phones and screenshots do."""
    if not _MAY_HAVE_A_YEAR.search(name):
        return {}
    texts: list[str | None] = [_as_iso(match) for form in _FORMS for match in form.finditer(name)]
    texts += [_as_iso_if_unambiguous(match) for match in _YEAR_LAST.finditer(name)]
    dates = [fact["taken"] for fact in map(date_fact, texts) if fact and int(fact["taken"][:4]) <= _THIS_YEAR + 1]
    days = {text.partition("T")[0] for text in dates}
    return {"taken": dates[0]} if len(days) == 1 else {}


def _as_iso(match: re.Match[str]) -> str:
    parts = match.groupdict()
    day = "{year}-{month}-{day}".format_map(parts)
    if not parts.get("hour"):
        return day
    hour = int(parts["hour"])
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"].lower() == "p" else 0)
    return f"{day}T{hour:02}:{parts['minute']}:{parts['second']}"


def _as_iso_if_unambiguous(match: re.Match[str]) -> str | None:
    """`15.06.2019` and `06-15-2019` have one reading, and `05-06-2019` has two."""
    month, day = sorted([match["first"], match["second"]])
    return f"{match['year']}-{month}-{day}" if int(day) > 12 or day == month else None
