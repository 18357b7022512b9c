"""Items as rows, and filters as tests of those rows, which mean the same in every database as in a local index.

Texts are folded here and become percent-encoded terms, so no database has to agree on case, types or quoting.
A row does not depend on its columns' types, which another source can change while the item stays as it is.
"""

import hashlib
import json
import math
import os
import re
import sys
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import quote

from lookalike.errors import FilterError
from lookalike.filtering.conditions import (
    NOT_IN_GROUPS,
    Column,
    Condition,
    Filter,
    as_folder,
    as_number,
    as_period,
    fold,
    predicate,
)
from lookalike.indexes.remote.client import MAX_TERMS, MAX_TEXT, Clauses, Range, Row, Terms
from lookalike.store.database import to_blob, to_json
from lookalike.store.filters import group_of, path_operands, resolve
from lookalike.store.sources import Source

OUTSIZED = "_outsized"  # the only term of an item that is past a limit
_MAX_NUMBERS = 800  # which take under MAX_TEXT as JSON
_PLAIN_NAME = re.compile(r"[a-z][a-z0-9_]{0,39}")
_PLAIN_TEXT = re.compile(r"[\w./-]{0,200}", re.ASCII)
_DATE = re.compile(r"(\d{4})-(\d\d)-(\d\d)(?:T(\d\d):(\d\d):(\d\d).*)?", re.ASCII)
_SEPARATORS = "/" + os.sep
_SEPARATOR = re.compile(f"[{re.escape(_SEPARATORS)}]")

_Cell = tuple[list[str], dict[str, float]]  # its terms and its numbers


@lru_cache(maxsize=4096)
def field_of(column: str) -> str:
    name = fold(column)
    return name if _PLAIN_NAME.fullmatch(name) else "_" + hashlib.sha256(to_blob(name)).hexdigest()[:16]


def term(field: str, sign: str, text: str) -> str:
    if not _PLAIN_TEXT.fullmatch(text):
        encoded = quote(to_blob(text))
        text = encoded if len(encoded) <= 200 else "%%" + hashlib.sha256(to_blob(text)).hexdigest()
    return field + sign + text


def as_row(key: int, sequence: int, source: int, name: str, location: str, metadata: str, captions: str) -> Row:
    """`metadata` and `captions` are the store's JSON."""
    terms = [f"_source={source}", *_text_terms("_id", fold(name))]
    numbers: dict[str, float] = {}
    if fold(name) != name:
        terms += ["_id@", term("_id", "@", name)]
    if location:
        terms += ["_path", term("_path", "=", location), *_path_terms(location[: _last_separator(location) + 1])]
    for column, value in json.loads(metadata).items():
        own = _list_cell(column, value) if isinstance(value, list) else _cell(column, value)
        terms += own[0]
        numbers |= own[1]
    row = Row(key, sequence, _valid(name), _valid(location), _strict(metadata), _strict(captions), terms, numbers)
    longest = max(4 * len(name), 4 * len(location), len(row.metadata), len(row.captions))
    if len(terms) > MAX_TERMS or len(numbers) > _MAX_NUMBERS or longest > MAX_TEXT:
        return Row(key, sequence, row.item_id[:4000], row.path[:4000], "{}", "[]", [OUTSIZED], {})
    return row


def _valid(text: str) -> str:
    """A file's name may hold bytes that are not text, which no database takes."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _strict(stored: str) -> str:
    if "\\ud" not in stored and "Infinity" not in stored and "NaN" not in stored:
        return stored
    return to_json(json.loads(_valid(json.dumps(json.loads(stored, parse_constant=str), ensure_ascii=False))))


def _last_separator(path: str) -> int:
    return max(map(path.rfind, _SEPARATORS))


@lru_cache(maxsize=256)
def _path_terms(folder: str) -> list[str]:
    return [term("_path", "/", folder[: found.start()]) for found in _SEPARATOR.finditer(folder[:MAX_TEXT])]


def _text_terms(field: str, folded: str) -> list[str]:
    """A text with no slash is under itself alone, which its first term says."""
    terms = [term(field, "=", folded)]
    if ("/" in folded or "\\" in folded) and len(folded) <= MAX_TEXT:
        folder = as_folder(folded)
        ends = [found.start() for found in re.finditer("/", folder)][:MAX_TERMS]
        terms += [term(field, "/", folder[:end]) for end in ends]
    return terms


@lru_cache(maxsize=4096, typed=True)
def _cell(column: str, value: Any) -> _Cell:
    field = field_of(column)
    if isinstance(value, int | float) and not isinstance(value, bool):
        return [field, term(field, "#", str(value))], dict.fromkeys([f"min_{field}", f"max_{field}"], _finite(value))
    date = _DATE.fullmatch(str(value))
    numbers = {f"date_{field}": float("".join(date.groups("00")))} if date else {}
    return [field, *_text_terms(field, fold(str(value)))], numbers


def _list_cell(column: str, values: list[Any]) -> _Cell:
    """One of its numbers is below a bound if the least is, and above one if the greatest is."""
    field, cells = field_of(column), [_cell(column, value) for value in values]
    terms = [f"{field}@", term(field, "@", group_of(values)), *dict.fromkeys(t for own, _ in cells for t in own)]
    found = [numbers[f"min_{field}"] for _, numbers in cells if f"min_{field}" in numbers]
    return terms, {f"min_{field}": min(found), f"max_{field}": max(found)} if found else {}


def _finite(number: float) -> float:
    return float(max(-sys.float_info.max, min(number, sys.float_info.max)))


def as_clauses(where: Filter, sources: list[Source], folder: str, fields: Collection[str]) -> Clauses | None:
    """None if no row can pass. `fields` are the `numbers` that any row has had, and `folder` is the collection's."""
    clauses = []
    for condition in where:
        for clause in _clauses(condition, sources, folder):
            if Terms([], False) not in clause:
                clauses.append(
                    [one for one in clause if (one.terms if isinstance(one, Terms) else one.field in fields)]
                )
    return clauses if all(clauses) else None


def _clauses(condition: Condition, sources: list[Source], folder: str) -> Iterator[list[Terms | Range]]:
    name, column, spellings = resolve(condition, sources)
    field, sign = field_of(name) if spellings else f"_{name}", condition.operator
    if sign == NOT_IN_GROUPS:  # a row with the term `field@` has its group there, and any other is its one value
        yield [Terms([term(field, "@", group) for group in condition.operands], False)]
        yield [
            Terms([term(field, s, group) for group in condition.operands for s in "=#"], False),
            Terms([f"{field}@"]),
        ]
        return
    operands = list(filter(None, condition.operands))
    if field == "_path":
        wanted = path_operands(condition, folder)
        if sign == "under":
            wanted = [one[:-1] if one[-1] in _SEPARATORS else one for one in wanted]
        tests: list[Terms | Range] = [Terms([term(field, "/" if sign == "under" else "=", one) for one in wanted])]
    elif field == "_source":
        test = predicate(condition, column)
        tests = [Terms([f"_source={source.id}" for source in sources if test(source.name)])]
    else:
        tests = _tests(condition, column, field, operands)
    if "" in condition.operands and field not in ("_id", "_source"):
        tests.append(Terms([field], False))
    if sign != "!=":
        yield tests
        return
    for one in tests:
        if isinstance(one, Terms):
            yield [Terms(one.terms, not one.are_wanted)]
        else:
            before, after = Range(one.field, {"<": one.bounds[">="]}), Range(one.field, {">": one.bounds["<="]})
            yield [before, after, Terms([field], False)]


def _tests(condition: Condition, column: Column, field: str, operands: list[str]) -> list[Terms | Range]:
    """For `!=`, those of `=`."""
    sign = "=" if condition.operator == "!=" else condition.operator
    predicate(condition, column)  # refuses what does not fit the column
    if sign == "under":
        return [Terms([term(field, one, as_folder(operands[0])[:-1]) for one in "=/#"])]
    if column.type == "date":
        return [Range(f"date_{field}", _period(sign, operand)) for operand in operands]
    numbers = [number for number in map(as_number, operands) if number is not None]
    if sign != "=":
        return [Range(f"{'min' if '<' in sign else 'max'}_{field}", {sign: _finite(number)}) for number in numbers]
    spelt = [term(field, "#", str(one)) for number in numbers for one in _spellings(number)]
    return [Terms(spelt + [term(field, "=", fold(operand)) for operand in operands])]


def _spellings(number: float) -> list[float]:
    rounded = _finite(number)
    return [one for one in (math.floor(number), rounded, -rounded) if one == number]


def _period(sign: str, operand: str) -> dict[str, float]:
    digits = re.sub(r"\D", "", as_period(operand, FilterError))
    first, last = float(digits.ljust(14, "0")), float(digits.ljust(14, "9"))
    return {">=": first, "<=": last} if sign == "=" else {sign: first if sign in ("<", ">=") else last}
