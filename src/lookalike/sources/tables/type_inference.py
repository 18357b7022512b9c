"""The type of each column, found by trying every way in which people spell numbers and dates."""

import functools
import json
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple, TypeAlias

from lookalike.filtering.conditions import Column

Cell: TypeAlias = str | int | float | tuple[Any, ...]  # the empty text is "no value"

_NO_VALUE = {"", "-", "–", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n"}  # in typed columns only
_NO_VALUE |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "inf", "-inf", "infinity", "-infinity"}
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:end]: n for n, name in enumerate(_MONTHS.split(), 1) for end in (3, 4, None)}
_DATE = re.compile(
    r"(?P<a>\w+)(?P<mark>[-/. ]) ?(?P<b>\w+)[-/., ]+(?P<c>\d{1,4})"
    r"(?:[ T,]+(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d))?\s?(?P<half>[ap]m)?)?",
    re.IGNORECASE,
)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.+Z-]*)?")


def _boolean(cell: Cell) -> bool:
    return bool(("false", "true").index(str(cell).lower()))


def _number_reader(decimal: str, thousands: str) -> Callable[[Cell], int | float]:
    # Leading zeros and more than 15 digits mark a code, which a number would change.
    whole = rf"0|[1-9]\d{{0,14}}|[1-9]\d{{0,2}}(?:[{thousands} '\u00a0\u202f]\d{{3}}){{1,4}}"
    pattern = re.compile(rf"([-−]?)({whole})?(?:[{decimal}](\d+))?(?<=\d)([eE][-+]\d\d?)?", re.ASCII)

    def read(cell: Cell) -> int | float:
        if isinstance(cell, int | float):
            return cell
        if not (found := pattern.fullmatch(str(cell)) or pattern.fullmatch(_plain_number(str(cell)))):
            raise ValueError(cell)
        sign, digits, fraction, exponent = found.groups("")
        text = ("-" if sign else "") + (digits if digits.isdecimal() else re.sub(r"\D", "", digits))
        number = float(f"{text}.{fraction}{exponent}")
        return int(number) if number.is_integer() and abs(number) < 1e15 else number

    return read


def _plain_number(text: str) -> str:
    """With ASCII for full-width digits, and -5 for accounting's (5) and 5-."""
    return re.sub(r"^\((.+)\)$|^(.+)-$", r"-\1\2", unicodedata.normalize("NFKC", text))


def _date_reader(day_first: bool) -> Callable[[Cell], str]:
    def read(cell: Cell) -> str:
        text = str(cell)
        if _ISO_DATE.fullmatch(text):
            moment = datetime.fromisoformat(text)
        elif found := _DATE.fullmatch(text):
            moment = _moment(found, day_first)
        else:
            raise ValueError(cell)
        return moment.isoformat().removesuffix("T00:00:00")

    return read


def _moment(found: re.Match[str], day_first: bool) -> datetime:
    a, b, c = found["a"].lower(), found["b"].lower(), found["c"]
    if a in _MONTH_NUMBERS:
        year, month, day = c, _MONTH_NUMBERS[a], int(b)
    elif b in _MONTH_NUMBERS:
        year, month, day = (a, _MONTH_NUMBERS[b], int(c)) if len(a) == 4 else (c, _MONTH_NUMBERS[b], int(a))
    elif found["mark"] == " " or (found["mark"] != "/" and len(a + b + c) < 6):
        raise ValueError(found[0])  # more likely a size or a version
    elif len(a) == 4:
        year, month, day = a, int(b), int(c)
    else:  # nobody writes the month first with dots
        year, month, day = (c, int(b), int(a)) if day_first or found["mark"] == "." else (c, int(a), int(b))
    hour, minute, second = (int(found[part] or 0) for part in ("hour", "minute", "second"))
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"].lower() == "pm")
    full_year = int(year) if len(year) == 4 else datetime.strptime(year, "%y").year
    return datetime(full_year, month, day, hour, minute, second)


class Reading(NamedTuple):
    type: str
    read: Callable[[Cell], Any]  # raises ValueError
    option: str = ""


READINGS = {
    "boolean": Reading("boolean", _boolean),
    "point": Reading("number", _number_reader(".", ","), "--decimal"),
    "comma": Reading("number", _number_reader(",", "."), "--decimal"),
    "dmy": Reading("date", _date_reader(day_first=True), "--date-order"),
    "mdy": Reading("date", _date_reader(day_first=False), "--date-order"),
}


def read_each_way(cell: Cell, readings: Iterable[str]) -> dict[str, Any]:
    """What it is under each of these readings that it fits."""
    results = {}
    for name in readings:
        try:  # noqa: SIM105  (once a cell, where `suppress` is slow)
            results[name] = READINGS[name].read(cell)
        except ValueError:
            pass
    return results


def as_text(cell: Cell) -> str:
    return ", ".join(map(as_text, cell)) if isinstance(cell, tuple) else str(cell)


class Survey:
    """Keeps the readings that fit every value of one column."""

    def __init__(self, readings: Iterable[str], memory: int) -> None:
        self._memory, self._tried = memory, set[Cell]()
        self.readings = list(readings)
        self.has_values = False
        self.has_lists = False
        self.misfit: Cell | None = None  # the value that ended the last reading
        self.ambiguous: Cell | None = None  # a value that two readings read differently

    def see(self, cells: Iterable[Cell]) -> None:
        if len(self._tried) > self._memory or not self.readings:
            self._tried.clear()
        for cell in cells:
            if isinstance(cell, tuple) or (isinstance(cell, str) and cell[:1] == "[" and _json_list(cell) is not None):
                self.has_lists = True
            elif self.readings and cell not in self._tried:
                self._tried.add(cell)
                if str(cell).lower() not in _NO_VALUE:
                    self._try(cell)

    def _try(self, cell: Cell) -> None:
        results = read_each_way(cell, self.readings)
        if not results and self.has_values:
            self.misfit = cell
        elif len(set(results.values())) > 1:
            self.ambiguous = self.ambiguous or cell
        self.readings, self.has_values = list(results), True

    def settle(self, hints: Iterable[str | None]) -> Column:
        """`hints` are readings to prefer where the values leave a choice, best first."""
        if self.has_lists:
            return Column("list")
        if not self.readings or not self.has_values:
            return Column("text", why_text=f"it has the value {self.misfit!r}" if self.misfit else None)
        first = READINGS[self.readings[0]]
        reading = next((hint for hint in hints if hint in self.readings), None)
        if len(self.readings) == 1 or reading or not self.ambiguous:
            return Column(first.type, self.readings[0] if len(self.readings) == 1 else reading)
        meanings = " or ".join(str(READINGS[name].read(self.ambiguous)) for name in self.readings)
        options = " or ".join(f"{first.option} {name}" for name in self.readings)
        return Column("text", why_text=f"{self.ambiguous!r} may be {meanings}. Index with {options}")


def converter(column: Column, memory: int) -> Callable[[Cell], Any]:
    """From a cell that is not empty to its stored value, or to None. It remembers so many numbers or dates."""
    if column.type == "list":
        return lambda cell: as_list(cell) or None
    if column.type == "text":
        return as_text
    of_this_type = (reading for reading in READINGS.values() if reading.type == column.type)
    read = (READINGS[column.reading] if column.reading else next(of_this_type)).read
    return functools.lru_cache(memory)(lambda cell: None if str(cell).lower() in _NO_VALUE else read(cell))


def as_list(cell: Cell) -> list[Any]:
    items = _json_list(cell) if isinstance(cell, str) else cell if isinstance(cell, tuple) else [cell]
    if items is None:
        items = [part.strip() for part in re.split(r"[,;|]", str(cell))]
    return [as_text(item) if isinstance(item, tuple) else item for item in items if item != ""]


def _json_list(text: str) -> list[Any] | None:
    if text.startswith("[") and text.endswith("]"):
        with suppress(ValueError, RecursionError):
            items = json.loads(text, parse_constant=str)
            return items if all(isinstance(item, str | int | float) for item in items) else None
    return None
