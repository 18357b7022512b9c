"""Which items a filter keeps. Users' text is compared in Python, and never becomes SQL."""

import json
import os
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from lookalike.errors import FilterError, suggestion
from lookalike.filters import Column, Condition, Filter, Value, fold, predicate
from lookalike.images.formats import is_url
from lookalike.progress import log
from lookalike.store.database import Database, to_json, to_text
from lookalike.store.items import path_of
from lookalike.store.sources import Source, merged_columns, read_sources

_BUILT_IN = {  # a table's own column of such a name comes first
    "id": "SELECT key, id FROM items",
    "path": "SELECT key, location FROM items",
    "source": "SELECT key, name FROM items JOIN sources ON sources.id = items.source",
}


def filterable_columns(sources: list[Source]) -> dict[str, Column]:
    columns = merged_columns(sources)
    taken = set(map(fold, columns))
    return columns | {name: Column("text") for name in _BUILT_IN if name not in taken}


def find_column(sources: list[Source], name: str) -> tuple[str, Column]:
    columns = filterable_columns(sources)
    for spelling, column in columns.items():
        if fold(spelling) == fold(name):
            return spelling, column
    raise FilterError(f"there is no column {name!r}. The columns are {', '.join(columns)}.{suggestion(name, columns)}")


class Selector:
    """Reads a column once, as the keys that have each value, and keeps that until the next write."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._sequence = -1
        self._columns: dict[str, dict[Value, array[int]]] = {}

    def keeps(self, keys: NDArray[np.int64], where: Filter) -> NDArray[np.bool_]:
        """For each key, whether its item passes. Call it within a transaction."""
        if (sequence := self._db.one("SELECT sequence FROM state")) != self._sequence:
            self._sequence, self._columns = sequence, {}
        sources = read_sources(self._db)
        kept = np.ones(len(keys), bool)
        for condition in where:
            kept &= self._holds(keys, condition, sources)
        return kept

    def _holds(self, keys: NDArray[np.int64], condition: Condition, sources: list[Source]) -> NDArray[np.bool_]:
        name, column = find_column(sources, condition.column)
        if name == "folder" and condition.operator == "under" and os.path.isabs(condition.operands[0]):
            name = "path"
        if name not in self._columns:
            self._columns[name] = defaultdict(lambda: array("q"))
            for key, value in self._values(name, sources):
                self._columns[name][value].append(key)
        having = self._columns[name]

        def among(values: Iterable[Value]) -> NDArray[np.bool_]:
            return np.isin(keys, np.frombuffer(b"".join(having[value] for value in values), np.int64))

        if name == "path":
            matching = _matching_paths(condition, having)
        else:
            matching = list(filter(predicate(condition, column), having))
        if not matching and any(condition.operands):
            _explain_nothing(name, condition, having)
        holds = among(matching)
        if "" in condition.operands:
            holds |= ~among(having)
        return ~holds if condition.operator == "!=" else holds

    def _values(self, name: str, sources: list[Source]) -> Iterator[tuple[int, Value]]:
        spellings = [own for source in sources for own in source.columns if fold(own) == fold(name)]
        if not spellings:
            for key, blob in self._db.execute(_BUILT_IN[name]):
                yield key, path_of(self._db, to_text(blob)) if name == "path" else to_text(blob)
            return
        rows = self._db.execute(
            """SELECT catalogue.key, cell.type, cell.value FROM catalogue, json_each(metadata) AS cell
            WHERE cell.key IN (SELECT value FROM json_each(?))""",
            (to_json(spellings),),
        )
        for key, kind, value in rows:
            if kind == "array":
                yield from ((key, str(one) if isinstance(one, bool) else one) for one in json.loads(value))
            else:
                yield key, kind if kind in ("true", "false") else value


def _matching_paths(condition: Condition, paths: Iterable[Value]) -> list[Value]:
    """Paths are compared exactly, and may be given from the current folder or through a link."""
    if condition.operator not in ("=", "!=", "under"):
        raise FilterError(f"cannot filter by {condition}: paths take =, != and under")
    spellings = {
        spelt
        for path in filter(None, condition.operands)
        for local in [os.path.expanduser(path)]
        for spelt in ([path] if is_url(path) else [os.path.abspath(local), os.path.realpath(local)])
    }
    if condition.operator != "under":
        return [path for path in paths if path in spellings]
    folders = tuple(one.rstrip("/") + "/" if is_url(one) else os.path.join(one, "") for one in spellings)
    return [path for path in paths if str(path).startswith(folders)]


def _explain_nothing(name: str, condition: Condition, having: dict[Value, "array[int]"]) -> None:
    wanted = condition.operands[0]
    if not having:
        log.warning("No item has a value for %s", name)
    elif condition.operator in ("=", "!=", "under"):
        hint = suggestion(wanted, map(str, having)) if len(having) < 10_000 else ""
        if len(condition.operands) == 1 and ("," in wanted or "|" in wanted):
            hint = f" For one of several, write '{name} in {wanted.replace('|', ',')}'."
        log.warning("No item has %s %s.%s", name, " or ".join(map(repr, condition.operands[:5])), hint)
