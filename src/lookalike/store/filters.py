"""Which items a filter keeps. Users' text is compared in Python, and never becomes SQL."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lookalike.errors import FilterError, suggestion
from lookalike.filtering.conditions import NOT_IN_GROUPS, Column, Condition, Filter, Value, as_number, fold, predicate
from lookalike.images.formats import is_url
from lookalike.progress import log
from lookalike.store.database import Database, to_json, to_text
from lookalike.store.postings import Postings, Span
from lookalike.store.schema import KEPT_PICTURES
from lookalike.store.sources import Source, merged_columns
from lookalike.store.spaces import last_sequence

_BUILT_IN = {"id": "id", "path": "location", "source": "source"}  # a table's own column of such a name comes first
_FEW_KEYS = 50_000  # are looked up one by one, and more are scanned


def filterable_columns(sources: list[Source]) -> dict[str, Column]:
    columns = merged_columns(sources)
    taken = set(map(fold, columns))
    return columns | {name: Column("text") for name in _BUILT_IN if name not in taken}


def find_column(sources: list[Source], name: str) -> tuple[str, Column]:
    columns, wanted = filterable_columns(sources), fold(name)
    for spelling, column in columns.items():
        if fold(spelling) == wanted:
            return spelling, column
    raise FilterError(f"there is no column {name!r}. The columns are {', '.join(columns)}.{suggestion(name, columns)}")


def resolve(condition: Condition, sources: list[Source]) -> tuple[str, Column, list[str]]:
    """The column that a condition is about, and how the sources spell it: in no way, if it is built in."""
    name, column = find_column(sources, condition.column)
    if name == "folder" and condition.operator == "under" and os.path.isabs(condition.operands[0]):
        return "path", column, []
    if name == "id" and condition.operator == NOT_IN_GROUPS:
        return name, column, []
    return name, column, sorted({own for source in sources for own in source.columns if fold(own) == fold(name)})


def group_of(value: Any) -> str:
    """Items with the same text here are one group."""
    return fold(str(value))


class Selector:
    """Filters a fixed set of items. It reads a column when that is first needed, and keeps it, in `folder` too.

    So what it says of an item that has changed since it was made means nothing. Call it within a transaction.
    """

    def __init__(self, db: Database, keys: NDArray[np.int64], folder: Path | None = None) -> None:
        self._db, self._keys, self._folder = db, keys, folder
        self._columns: dict[tuple[Any, ...], Postings] = {}

    def keeps(self, where: Filter, sources: list[Source]) -> NDArray[np.bool_]:
        """For each of the sorted keys, whether its item passes."""
        kept = None
        for condition in where:
            postings, spans = self.matching(condition, sources)
            holds = postings.mask(spans, len(self._keys))
            if "" in condition.operands and condition.operator != NOT_IN_GROUPS:
                holds |= ~postings.mask([(0, len(postings.values))], len(self._keys))
            holds = ~holds if condition.operator in ("!=", NOT_IN_GROUPS) else holds
            kept = holds if kept is None else kept & holds
        return np.ones(len(self._keys), bool) if kept is None else kept

    def matching(self, condition: Condition, sources: list[Source]) -> tuple[Postings, list[Span]]:
        """The condition's column, and its values that match. For `!=` they are those that match `=`."""
        name, column, spellings = resolve(condition, sources)
        is_group = condition.operator == NOT_IN_GROUPS
        is_exact = column.type == "date" or (not spellings and (is_group or name == "path"))
        postings = self._postings(name, spellings, is_group, is_exact)
        if is_group:
            return postings, [
                postings.equal(int(o) if name == "source" and not spellings else o) for o in condition.operands
            ]
        if name == "path" and not spellings:
            find = postings.starting if condition.operator == "under" else postings.equal
            return postings, [find(path) for path in path_operands(condition, self._db.folder)]
        test = predicate(condition, column)
        if name == "source" and not spellings:
            return postings, [postings.equal(source.id) for source in sources if test(source.name)]
        return postings, _spans(condition, column, postings)

    def _postings(self, name: str, spellings: list[str], is_group: bool, is_exact: bool) -> Postings:
        identity = (name, *spellings, is_group, is_exact)
        if identity not in self._columns:
            file = (
                self._folder
                and self._folder / f"column-{hashlib.sha256(to_json(identity).encode()).hexdigest()[:16]}.npz"
            )
            sequence = last_sequence(self._db)
            postings = Postings.load(file, sequence) if file else None
            if postings is None:
                postings = Postings.of(self._keys, self._cells(name, spellings, is_group), str if is_exact else fold)
                if file:
                    postings.save(file, sequence)
            self._columns[identity] = postings
        return self._columns[identity]

    def _cells(self, name: str, spellings: list[str], is_group: bool) -> Iterator[tuple[int, Value]]:
        is_few = len(self._keys) <= _FEW_KEYS
        among = "catalogue.key IN (SELECT value FROM json_each(?1))" if is_few else "?1 IS NULL"
        keys = to_json(self._keys.tolist()) if is_few else None
        if not spellings:
            for key, value in self._db.execute(f"SELECT key, {_BUILT_IN[name]} FROM catalogue WHERE {among}", (keys,)):
                if value != b"":
                    yield key, to_text(value) if isinstance(value, bytes) else value
            return
        rows = self._db.execute(
            f"""SELECT catalogue.key, cell.type, cell.value FROM catalogue CROSS JOIN json_each(metadata) AS cell
            WHERE {among} AND cell.key IN (SELECT value FROM json_each(?2))""",
            (keys, to_json(spellings)),
        )
        for key, kind, value in rows:
            value = json.loads(value) if kind == "array" else kind if kind in ("true", "false") else value
            if is_group:
                yield key, group_of(value)
            elif kind == "array":
                yield from ((key, str(one) if isinstance(one, bool) else one) for one in value)
            else:
                yield key, value


def _spans(condition: Condition, column: Column, postings: Postings) -> list[Span]:
    """Values are in order, so all but `under` are found by bisection."""
    sign, operands = condition.operator, list(filter(None, condition.operands))
    test, first_text, is_date = predicate(condition, column), postings.first_text, column.type == "date"
    if sign == "under":
        return [(place, place + 1) for place, value in enumerate(postings.values) if test(value)]
    if sign in ("=", "!="):
        if not is_date:
            wanted = [*map(fold, operands), *(number for number in map(as_number, operands) if number is not None)]
            return list(map(postings.equal, wanted))
        ends = (
            (predicate(Condition(condition.column, end, (one,)), column) for end in (">=", ">")) for one in operands
        )
        return [postings.between(is_reached, is_passed, texts=True) for is_reached, is_passed in ends]
    if column.type not in ("number", "date") and first_text < len(postings.values):
        test(postings.values[first_text])  # raises, and says why
    if sign[0] == ">":
        return [postings.between(test, lambda _: False, is_date)]
    return [postings.between(lambda _: True, lambda value: not test(value), is_date)]


def path_operands(condition: Condition, own_folder: str) -> list[str]:
    """The stored paths that it means, or for `under` their starts. Users give them from anywhere, or through links."""
    if condition.operator not in ("=", "!=", "under"):
        raise FilterError(f"cannot filter by {condition}: paths take =, != and under")
    spellings = {
        spelt
        for path in filter(None, condition.operands)
        for local in [os.path.expanduser(path)]
        for spelt in ([path] if is_url(path) else [os.path.abspath(local), os.path.realpath(local)])
    }
    own = os.path.join(own_folder, "")  # pictures within the collection are stored as seen from it
    if condition.operator != "under":
        return [path.removeprefix(own) for path in spellings]
    folders = [one.rstrip("/") + "/" if is_url(one) else os.path.join(one, "") for one in spellings]
    folders += [KEPT_PICTURES for folder in folders if own.startswith(folder) or folder.startswith(own + KEPT_PICTURES)]
    return folders


def explain_nothing(where: Filter, sources: list[Source], selectors: Sequence[Selector]) -> None:
    """Say which conditions no item meets, since that is mostly a slip."""
    for condition in (one for one in where if any(one.operands) and one.operator != NOT_IN_GROUPS):
        found = [selector.matching(condition, sources) for selector in selectors]
        if any(start < end for _, spans in found for start, end in spans):
            continue
        name, wanted = find_column(sources, condition.column)[0], condition.operands[0]
        if not any(postings.values for postings, _ in found):
            log.warning("No item has a value for %s", name)
        elif condition.operator in ("=", "!=", "under"):
            known = (str(value) for postings, _ in found if len(postings.values) < 10_000 for value in postings.values)
            hint = suggestion(wanted, [source.name for source in sources] if name == "source" else known)
            if len(condition.operands) == 1 and ("," in wanted or "|" in wanted):
                hint = f" For one of several, write '{name} in {wanted.replace('|', ',')}'."
            log.warning("No item has %s %s.%s", name, " or ".join(map(repr, condition.operands[:5])), hint)
