"""Infer one column's type, by trying every notation in which people write numbers and dates."""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, NamedTuple

from lookalike.filtering.columns import Column
from lookalike.sources.tables.cells import Cell, as_list, as_text, parse_json_list

# These mean "no value" in typed columns only.
_NULLS = {"", "-", "–", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n"}
_NULLS |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "inf", "-inf", "infinity", "-infinity"}
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    spelling: number for number, name in enumerate(_MONTHS.split(), 1) for spelling in (name[:3], name[:4], name)
}
_DATE = re.compile(
    r"(?P<first>\w+)(?P<separator>[-/. ]) ?(?P<middle>\w+)[-/., ]+(?P<last>\d{1,4})"
    r"(?:[ T,]+(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d))?\s?(?P<meridiem>[ap]m)?)?",
    re.IGNORECASE,
)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.+Z-]*)?")


def _parse_boolean(cell: Cell) -> bool:
    text = str(cell).lower()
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
    """Write ASCII for full-width digits, and -5 for accounting's (5) and 5-."""
    return re.sub(r"^\((.+)\)$|^(.+)-$", r"-\1\2", unicodedata.normalize("NFKC", text))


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


def parse_each_way(cell: Cell, notations: Iterable[str]) -> dict[str, Any]:
    """Return the cell's value in each of these notations that it fits."""
    values = {}
    for name in notations:
        try:  # noqa: SIM105  (once a cell, where `suppress` is slow)
            values[name] = NOTATIONS[name].parse(cell)
        except ValueError:
            pass
    return values


class TypeInferrer:
    """Narrows the notations to those that fit every value of one column."""

    def __init__(self, notations: Iterable[str], cache_size: int) -> None:
        self.notations = list(notations)
        self.has_values = False
        self.has_lists = False
        self.misfit: Cell | None = None  # the value that ruled out the last notation
        self.ambiguous: Cell | None = None  # a value that two notations read differently
        self._cache_size = cache_size
        self._tried: set[Cell] = set()

    def update(self, cells: Iterable[Cell]) -> None:
        """Take more of the column's cells into account."""
        if len(self._tried) > self._cache_size or not self.notations:
            self._tried.clear()
        for cell in dict.fromkeys(cells):
            if _is_list(cell):
                self.has_lists = True
            elif self.notations and cell not in self._tried:
                self._tried.add(cell)
                if str(cell).lower() not in _NULLS:
                    self._narrow(cell)

    def _narrow(self, cell: Cell) -> None:
        values = parse_each_way(cell, self.notations)
        if not values and self.has_values:
            self.misfit = cell
        elif len(set(values.values())) > 1:
            self.ambiguous = self.ambiguous or cell
        self.notations = list(values)
        self.has_values = True

    def infer(self, preferred: Iterable[str | None]) -> Column:
        """Return the column's type. Where its values leave a choice, take the first of the preferred notations."""
        if self.has_lists:
            return Column("list")
        if not self.notations or not self.has_values:
            return Column("text", why_text=f"it has the value {self.misfit!r}" if self.misfit else None)
        first = NOTATIONS[self.notations[0]]
        if len(self.notations) == 1:
            return Column(first.type, self.notations[0])
        chosen = next((name for name in preferred if name in self.notations), None)
        if chosen or not self.ambiguous:
            return Column(first.type, chosen)
        meanings = " or ".join(map(str, parse_each_way(self.ambiguous, self.notations).values()))
        options = " or ".join(f"{first.option} {name}" for name in self.notations)
        return Column("text", why_text=f"{self.ambiguous!r} may be {meanings}. Index with {options}")


def _is_list(cell: Cell) -> bool:
    if isinstance(cell, str):
        return cell[:1] == "[" and parse_json_list(cell) is not None
    return isinstance(cell, tuple)


def cell_parser(column: Column, cache_size: int) -> Callable[[Cell], Any]:
    """Return the function that turns a column's cell, which is not empty, into its stored value or None."""
    if column.type == "list":
        return lambda cell: as_list(cell) or None
    if column.type == "text":
        return as_text
    if column.reading:
        notation = NOTATIONS[column.reading]
    else:  # all of this type's notations read the column alike
        notation = next(one for one in NOTATIONS.values() if one.type == column.type)

    @functools.lru_cache(cache_size)
    def parse(cell: Cell) -> Any:
        return None if str(cell).lower() in _NULLS else notation.parse(cell)

    return parse
