"""Reading conditions from text such as `price<100`, and from mappings such as `{"price": {"<": 100}}`."""

import csv
import re
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any, TypeAlias

from lookalike.errors import UsageError
from lookalike.filtering.operators import ALIASES, OPERATORS
from lookalike.filtering.text import fold
from lookalike.filtering.tree import Condition

Where: TypeAlias = str | Mapping[str, Any] | Iterable[str | Mapping[str, Any] | Condition]

_MAX_CHARACTERS = 100_000
_MAX_COLUMN_CHARACTERS = 1000  # an operator is looked for only this far
_OPENING_QUOTE = re.compile(r'(^|,)\s*"')  # an inch mark alone opens nothing


def parse_filter(where: Where | None, columns: Iterable[str] = ()) -> tuple[Condition, ...]:
    """Read the conditions that must all hold. `columns` settles names that hold an operator, such as "made in"."""
    if where is None:
        return ()
    known_columns = {fold(name) for name in columns}
    return tuple(_parse_text(part, known_columns) if isinstance(part, str) else part for part in split_filter(where))


def split_filter(where: Where) -> list[str | Condition]:
    """Return a filter as a list that can be read many times, though it or its operands came as iterators.

    Texts stay as they are, since reading them takes the columns' names.
    """
    is_single = isinstance(where, str | Mapping) or not isinstance(where, Iterable)
    parts: list[str | Condition] = []
    for part in [where] if is_single else where:
        if isinstance(part, str | Condition):
            parts.append(part)
        elif isinstance(part, Mapping):
            parts += _parse_mapping(part)
        else:
            raise UsageError(f"a filter is text such as 'price<100' or a dict, not {type(part).__name__}")
    return parts


def _parse_mapping(mapping: Mapping[str, Any]) -> list[Condition]:
    conditions = []
    for column, wanted in mapping.items():
        comparisons = wanted if isinstance(wanted, Mapping) else {"=": wanted}
        conditions += [_condition(str(column), sign, operands) for sign, operands in comparisons.items()]
    return conditions


def _parse_text(text: str, known_columns: set[str]) -> Condition:
    if len(text) > _MAX_CHARACTERS:
        raise UsageError(f"a filter is over the limit of {_MAX_CHARACTERS:,} characters")
    found = _find_operator(text, known_columns)
    column = text[: found.start()].strip()
    sign = found[0].strip().lower()
    rest = text[found.end() :].strip()
    if not _is_word(sign) and rest.startswith(("<", ">", "=")):
        raise UsageError(f"cannot read the filter {text[:80]!r}: the comparisons are {' '.join(OPERATORS)}")
    if _is_word(sign) and OPERATORS[_standard_sign(column, sign)].takes_list:
        if rest.count('"') % 2 and _OPENING_QUOTE.search(rest):
            raise UsageError(f"cannot read the filter {text[:80]!r}: a quote is not closed")
        rows = csv.reader([" ".join(rest.splitlines())], skipinitialspace=True)
        return _condition(column, sign, next(rows, []))
    is_quoted = len(rest) > 1 and rest[0] == rest[-1] and rest[0] in "'\""
    return _condition(column, sign, rest[1:-1] if is_quoted else rest)


def _find_operator(text: str, known_columns: set[str]) -> re.Match[str]:
    """Find the last operator that follows a known column's name, or else the first."""
    candidates = list(_OPERATOR.finditer(text[:_MAX_COLUMN_CHARACTERS]))
    if not candidates or not text[: candidates[0].start()].strip():
        raise UsageError(
            f"cannot read the filter {text[:80]!r}. Write it like colour=Black, 'price<100', "
            "'colour in Black,Navy Blue' or 'path under photos/2024'"
        )
    for found in reversed(candidates):
        if fold(text[: found.start()]) in known_columns:
            return found
    return candidates[0]


def _condition(column: str, sign: str, wanted: Any) -> Condition:
    sign = _standard_sign(column, sign)
    is_several = isinstance(wanted, Iterable) and not isinstance(wanted, str | bytes)
    operands = tuple(map(_operand_text, wanted if is_several else [wanted]))
    is_one_value = len(operands) == 1 and operands[0] != ""
    if not is_one_value and not OPERATORS[sign].takes_list:
        raise UsageError(f"{column} {sign} needs one value")
    return Condition(column, sign, operands)


def _standard_sign(column: str, sign: str) -> str:
    sign = ALIASES.get(sign, sign)
    if sign not in OPERATORS:
        raise UsageError(f"{column}: the comparisons are {' '.join(OPERATORS)} and in, not {sign!r}")
    return sign


def _operand_text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, date):
        return value.isoformat()
    return str(value).strip()


def _is_word(sign: str) -> bool:
    return sign[0].isalpha()


def _operator_pattern() -> re.Pattern[str]:
    """Longer signs come first, so that `<=` is not read as `<`. A word needs a space on each side."""
    signs = sorted([*OPERATORS, *ALIASES], key=len, reverse=True)
    patterns = [f" {re.escape(sign)}(?= )" if _is_word(sign) else re.escape(sign) for sign in signs]
    return re.compile("|".join(patterns), re.IGNORECASE)


_OPERATOR = _operator_pattern()
