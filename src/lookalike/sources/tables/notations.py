"""The notations in which people write booleans, numbers and dates."""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, NamedTuple

from lookalike.sources.tables.cells import Cell

# These mean "no value" in typed columns only.
NULLS = {"", "-", "–", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n"}
NULLS |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "inf", "-inf", "infinity", "-infinity"}
_SPREADSHEET_BOOLEANS = {  # as Excel saves them in other languages, always in capitals
    **dict.fromkeys(("WAHR", "VRAI", "VERDADERO", "VERDADEIRO", "VERO", "WAAR", "SANT", "PRAWDA"), "true"),
    **dict.fromkeys(("FALSCH", "FAUX", "FALSO", "ONWAAR", "FALSKT", "FAŁSZ"), "false"),
}
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    spelling: number for number, name in enumerate(_MONTHS.split(), 1) for spelling in (name[:3], name[:4], name)
}
_DATE = re.compile(
    r"(?P<first>\w+)(?P<separator>[-/. ]) ?(?P<middle>\w+)[-/., ]+(?P<last>\d{1,4})"
    r"(?:[ T,]+(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d))?\s?(?P<meridiem>[ap]m)?)?",
    re.IGNORECASE,
)
PLAIN_NUMBER = re.compile(r"(?:0|[1-9][0-9]{0,11})(\.[0-9][0-9]?)?")  # most numbers, which are quick to tell
_OTHER_NEGATIVE = re.compile(r"\((.+)\)|(.+)-|'-(.+)")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.+Z-]*)?")


def _parse_boolean(cell: Cell) -> bool:
    text = _SPREADSHEET_BOOLEANS.get(str(cell)) or str(cell).lower()
    if text not in ("true", "false"):
        raise ValueError(cell)
    return text == "true"


def _number_parser(decimal: str, thousands: str) -> Callable[[Cell], int | float]:
    # Leading zeros and more than 15 digits mark a code, which a number would change.
    whole = rf"0|[1-9]\d{{0,14}}|[1-9]\d{{0,2}}(?:[{thousands} '\u00a0\u202f]\d{{3}}){{1,4}}"
    exponent_pattern = r"[eE][-+]\d\d?|e-[123]\d\d"  # without a sign, as in 12E4, it is a code too
    pattern = re.compile(rf"([-−]?)({whole})?(?:[{decimal}](\d+))?(?<=\d)({exponent_pattern})?", re.ASCII)

    def parse(cell: Cell) -> int | float:
        if isinstance(cell, int | float):
            return cell
        text = str(cell)
        if decimal == "." and PLAIN_NUMBER.fullmatch(text):
            number = float(text)
            return int(number) if number.is_integer() else number
        match = pattern.fullmatch(text) or pattern.fullmatch(_normalise_number(text))
        if not match:
            raise ValueError(cell)
        minus, digits, fraction, exponent = match.groups("")
        if not digits.isdecimal():
            digits = re.sub(r"\D", "", digits)
        magnitude = float(f"{digits}.{fraction}{exponent}")
        number = -magnitude if minus else magnitude
        return int(number) if number.is_integer() and magnitude < 1e15 else number

    return parse


def _normalise_number(text: str) -> str:
    """Write ASCII for full-width digits, and -5 for accounting's (5) and 5-, and for an exporter's escaped '-5."""
    ascii_text = unicodedata.normalize("NFKC", text)
    negative = _OTHER_NEGATIVE.fullmatch(ascii_text)
    return f"-{negative[1] or negative[2] or negative[3]}" if negative else ascii_text


def _parse_date(cell: Cell, day_first: bool) -> str:
    """Return a date, with its time if that is not midnight, in ISO 8601."""
    text = str(cell)
    if _ISO_DATE.fullmatch(text):
        moment = datetime.fromisoformat(text)
    else:
        match = _DATE.fullmatch(text)
        if not match:
            raise ValueError(cell)
        moment = _with_time(_calendar_day(match, day_first), match)
    return moment.isoformat().removesuffix("T00:00:00")


def _calendar_day(match: re.Match[str], day_first: bool) -> datetime:
    first, middle, last = (part.lower() for part in match.group("first", "middle", "last"))
    separator = match["separator"]
    if first in _MONTH_NUMBERS:
        return _day(year=last, month=_MONTH_NUMBERS[first], day=middle)
    has_month_name = middle in _MONTH_NUMBERS
    may_be_size_or_version = separator == " " or (separator != "/" and len(first + middle + last) < 6)
    if may_be_size_or_version and not has_month_name:
        raise ValueError(match[0])
    middle_number = _MONTH_NUMBERS[middle] if has_month_name else int(middle)
    if len(first) == 4:
        return _day(year=first, month=middle_number, day=last)
    if day_first or has_month_name or separator == ".":  # nobody writes the month first with dots
        return _day(year=last, month=middle_number, day=first)
    return _day(year=last, month=int(first), day=middle)


def _day(year: str, month: int, day: str) -> datetime:
    full_year = int(year) if len(year) == 4 else datetime.strptime(year, "%y").year
    return datetime(full_year, month, int(day))


def _with_time(day: datetime, match: re.Match[str]) -> datetime:
    if not match["hour"]:
        return day
    hour = int(match["hour"])
    if match["meridiem"]:
        hour %= 12
        if match["meridiem"].lower() == "pm":
            hour += 12
    return day.replace(hour=hour, minute=int(match["minute"]), second=int(match["second"] or 0))


class Notation(NamedTuple):
    """One way to write the values of a type."""

    type: str
    parse: Callable[[Cell], Any]  # raises ValueError
    option: str = ""  # with which the user chooses it


NOTATIONS = {  # a source stores these names with its columns
    "boolean": Notation("boolean", _parse_boolean),
    "point": Notation("number", _number_parser(decimal=".", thousands=","), "--decimal"),
    "comma": Notation("number", _number_parser(decimal=",", thousands="."), "--decimal"),
    "dmy": Notation("date", functools.partial(_parse_date, day_first=True), "--date-order"),
    "mdy": Notation("date", functools.partial(_parse_date, day_first=False), "--date-order"),
}
NOTATIONS_BY_TYPE = {"boolean": ("boolean",), "number": ("point", "comma"), "date": ("dmy", "mdy")}


def parse_each_way(cell: Cell, notations: Iterable[str]) -> dict[str, Any]:
    """Return the cell's value in each of these notations that it fits."""
    values = {}
    for name in notations:
        try:  # noqa: SIM105  (once a cell, where `suppress` is slow)
            values[name] = NOTATIONS[name].parse(cell)
        except ValueError:
            pass
    return values
