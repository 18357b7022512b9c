"""Conditions on metadata: how they are written, and what they mean for each type of column."""

import csv
import math
import operator
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from functools import lru_cache
from typing import Any, TypeAlias

from lookalike.errors import FilterError, UsageError

Where: TypeAlias = str | Mapping[str, Any] | Iterable[str | Mapping[str, Any]]
Value: TypeAlias = str | int | float

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_SPELLINGS = {"==": "=", "in": "=", "not in": "!="}
_OPERATORS = ("=", "!=", *_ORDERS, "under")
_OPERATOR = re.compile(r"==|!=|<=|>=|=|<|>| (?:not in|in|under)(?= )", re.IGNORECASE)
_MAX_CHARACTERS = 100_000
_PLAIN_MARKS = str.maketrans("\0‘’“”", " ''\"\"")
NOT_IN_GROUPS = "not in the groups"  # for grouped searches, and not for users to write


@dataclass(frozen=True)
class Column:
    type: str  # text, number, date, boolean or list
    reading: str | None = None  # how the table spells its values, once that has shown: "comma", "dmy"
    why_text: str | None = None  # for a column that was nearly numbers or dates


@dataclass(frozen=True)
class Condition:
    """`=` holds if any of an item's values equals any operand, and `!=` if none does."""

    column: str
    operator: str
    operands: tuple[str, ...]  # the empty text stands for "no value"

    def __str__(self) -> str:
        return f"{self.column} {self.operator} {','.join(self.operands)[:80]}"


Filter: TypeAlias = tuple[Condition, ...]  # all must hold


@lru_cache(maxsize=1024)
def fold(text: str) -> str:
    """Texts and column names are equal whatever their letter case, spacing, style of quotes and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().translate(_PLAIN_MARKS).split())


def parse_filter(where: Where | None, columns: Iterable[str] = ()) -> Filter:
    """Read conditions as text or as mappings. `columns` settles names that hold an operator ("made in")."""
    if where is None:
        return ()
    known = {fold(name) for name in columns}
    conditions: list[Condition] = []
    for part in [where] if isinstance(where, str | Mapping) or not isinstance(where, Iterable) else where:
        if isinstance(part, str):
            conditions.append(_parse_text(part, known))
        elif isinstance(part, Mapping):
            for column, wanted in part.items():
                comparisons = wanted if isinstance(wanted, Mapping) else {"=": wanted}
                conditions += [_condition(str(column), *comparison) for comparison in comparisons.items()]
        else:
            raise UsageError(f"a filter is text such as 'price<100' or a dict, not {type(part).__name__}")
    return tuple(conditions)


def _parse_text(text: str, known: set[str]) -> Condition:
    if len(text) > _MAX_CHARACTERS:
        raise UsageError(f"a filter is over the limit of {_MAX_CHARACTERS:,} characters")
    splits = [(text[: found.start()].strip(), found) for found in _OPERATOR.finditer(text[:1000])]
    if not splits or not splits[0][0]:
        raise UsageError(
            f"cannot read the filter {text[:80]!r}. Write it like colour=Black, 'price<100', "
            "'colour in Black,Navy Blue' or 'path under photos/2024'"
        )
    column, found = next((split for split in reversed(splits) if fold(split[0]) in known), splits[0])
    sign, rest = found[0].strip().lower(), text[found.end() :].strip()
    if rest.startswith(("<", ">", "=")) and found[0] == sign:
        raise UsageError(f"cannot read the filter {text[:80]!r}: the comparisons are {' '.join(_OPERATORS)}")
    if sign.endswith("in"):
        if rest.count('"') % 2 and re.search(r'(^|,)\s*"', rest):  # an inch mark alone opens nothing
            raise UsageError(f"cannot read the filter {text[:80]!r}: a quote is not closed")
        values = next(csv.reader([" ".join(rest.splitlines())], skipinitialspace=True), [])
        return _condition(column, sign, values)
    is_quoted = len(rest) > 1 and rest[0] == rest[-1] and rest[0] in "'\""
    return _condition(column, sign, rest[1:-1] if is_quoted else rest)


def _condition(column: str, sign: str, wanted: Any) -> Condition:
    sign = _SPELLINGS.get(sign, sign)
    if sign not in _OPERATORS:
        raise UsageError(f"{column}: the comparisons are {' '.join(_OPERATORS)} and in, not {sign!r}")
    several = isinstance(wanted, Iterable) and not isinstance(wanted, str | bytes)
    operands = tuple(_as_text(value) for value in (wanted if several else [wanted]))
    if sign not in ("=", "!=") and (len(operands) != 1 or not operands[0]):
        raise UsageError(f"{column} {sign} needs one value")
    return Condition(column, sign, operands)


def _as_text(value: Any) -> str:
    return "" if value is None else value.isoformat() if isinstance(value, date) else str(value).strip()


def predicate(condition: Condition, column: Column) -> Callable[[Value], bool]:
    """The test of one stored value. For `!=` it is the test for `=`, since `!=` is about all of an item's."""
    operands = [operand for operand in condition.operands if operand]
    sign = condition.operator

    def refusal(reason: str) -> FilterError:
        return FilterError(f"cannot filter by {condition}: {reason}")

    if sign == "under":
        if column.type not in ("text", "list"):
            raise refusal(f"{condition.column} is a {column.type} column, and `under` is for folders")
        folder = as_folder(operands[0])
        return lambda value: as_folder(str(value)).startswith(folder)

    if column.type == "date":
        periods = [as_period(operand, refusal) for operand in operands]
        compare = _ORDERS.get(sign, operator.eq)
        return lambda value: any(compare(f"{value}T00:00:00"[: len(period)], period) for period in periods)

    numbers = {operand: as_number(operand) for operand in operands}
    wrong = next((operand for operand, number in numbers.items() if number is None), None)
    if wrong and column.type == "number":
        raise refusal(f"{condition.column} holds numbers, and {wrong!r} is not one (write it like 1234.5)")
    if column.type == "boolean" and not {fold(operand) for operand in operands} <= {"true", "false"}:
        raise refusal(f"{condition.column} is true or false")
    if sign not in _ORDERS:
        texts, amounts = {fold(operand) for operand in operands}, set(numbers.values())
        return lambda value: fold(value) in texts if isinstance(value, str) else value in amounts

    def in_order(value: Value) -> bool:
        if isinstance(value, str) or wrong:
            reason = column.why_text or f"it has values such as {value!r}"
            raise refusal(f"{condition.column} is {column.type}, not numbers or dates: {reason}")
        return bool(_ORDERS[sign](value, numbers[operands[0]]))

    return in_order


def as_folder(text: str) -> str:
    return fold(text).replace("\\", "/").strip("/") + "/"


def as_number(text: str) -> Any:
    if "_" in text:  # which Python would pass over, so that the code 1_0 equalled 10
        return None
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        return float(text) if math.isfinite(float(text)) else None
    return None


def as_period(text: str, refusal: Callable[[str], FilterError]) -> str:
    """A year, month, day, minute or second, as the start of ISO 8601 text. Time zones are left aside."""
    found = re.fullmatch(r"(\d{4}(-\d\d(-\d\d([T ]\d\d:\d\d(:\d\d)?)?)?)?)(\.\d+)?(Z|[+-]\d\d:\d\d)?", text)
    with suppress(ValueError):
        if found:
            period = found[1].replace(" ", "T")
            datetime.fromisoformat(period + "0001-01-01T00:00:00"[len(period) :])
            return period
    raise refusal(f"{text!r} is not a date like 2024, 2024-06, 2024-06-30 or 2024-06-30T18:00")
