"""Translating a filter into a mask over items. Users' text is compared in Python, and never becomes SQL."""

import hashlib
import json
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lookalike.filtering.binding import bind_filter
from lookalike.filtering.columns import ID, PATH, SOURCE, Field, Schema, Value
from lookalike.filtering.parsing import Where
from lookalike.filtering.text import fold, group_key, normalise_date
from lookalike.filtering.tree import And, Expression, Filter, GroupIn, Not, Or
from lookalike.store.changes import last_sequence
from lookalike.store.database import Database
from lookalike.store.encoding import to_json, to_text
from lookalike.store.postings import ColumnPart, Postings
from lookalike.store.schema import KEPT_PICTURES
from lookalike.store.sources import Source, merged_columns, read_sources

_SQL_COLUMNS = {ID: "id", PATH: "location", SOURCE: "source"}
# What stands for each normal form in the name of a column's file.
_NORMAL_FORMS: dict[Callable[[str], str], bool | str] = {fold: False, str: True, normalise_date: "dates"}
_MAX_LOOKUPS = 50_000  # up to so many keys are looked up one by one. For more, the table is scanned


def read_schema(db: Database, sources: list[Source]) -> Schema:
    """Return the schema of a collection that has these sources."""
    return Schema(
        columns=merged_columns(sources),
        spellings=[name for source in sources for name in source.columns],
        source_names={source.id: source.name for source in sources},
        folder=db.folder,
        pictures_folder=KEPT_PICTURES,
    )


def filter_keys(db: Database, keys: NDArray[np.int64], where: Where | None) -> NDArray[np.int64]:
    """Return those of the sorted keys whose items pass a user's filter, with no index. Call it in a transaction."""
    if where is None:
        return keys
    selector = Selector(db, keys)
    schema = read_schema(db, read_sources(db))
    bound = bind_filter(where, schema, lambda field: [selector.column(field)])
    return keys[selector.mask(bound)]


class _ColumnName(NamedTuple):
    """All that a column's postings depend on."""

    name: str
    spellings: tuple[str, ...]
    normalise: Callable[[str], str]
    as_groups: bool


class _Snapshot(NamedTuple):
    postings: Postings
    sequence: int  # of the last change that its reader saw


class Selector:
    """Filters a fixed set of items. It reads a column when that is first needed, and keeps it, in `folder` too.

    So what it says of an item that has changed since it was made means nothing. Call it within a transaction,
    from any thread.
    """

    def __init__(self, db: Database, keys: NDArray[np.int64], folder: Path | None = None) -> None:
        self._db = db
        self._keys = keys
        self._folder = folder
        self._columns: dict[_ColumnName, _Snapshot] = {}
        self._reading = threading.Lock()  # so that threads which need the same column read it once

    def mask(self, where: Filter) -> NDArray[np.bool_]:
        """Return for each of the sorted keys whether its item passes."""
        return self._evaluate(where.root)

    def column(self, field: Field, alive: NDArray[np.bool_] | None = None) -> ColumnPart:
        """Return the items' values in one column. `alive` masks out the items that have changed since."""
        return ColumnPart(self._postings(field, as_groups=False), self._keys, alive)

    def _evaluate(self, expression: Expression) -> NDArray[np.bool_]:
        match expression:
            case And(children):
                return self._combine(children, np.logical_and)
            case Or(children):
                return self._combine(children, np.logical_or)
            case Not(child):
                return ~self._evaluate(child)
            case _:
                postings = self._postings(expression.field, as_groups=isinstance(expression, GroupIn))
                return postings.mask(postings.spans(expression), len(self._keys))

    def _combine(self, children: Sequence[Expression], operation: np.ufunc) -> NDArray[np.bool_]:
        if not children:
            return np.full(len(self._keys), operation.identity, bool)
        mask = self._evaluate(children[0])
        for child in children[1:]:
            operation(mask, self._evaluate(child), out=mask)
        return mask

    def _postings(self, field: Field, as_groups: bool) -> Postings:
        name = _ColumnName(field.name, field.spellings, field.normalise, as_groups)
        sequence = last_sequence(self._db)
        if postings := self._cached(name, sequence):
            return postings
        with self._reading:
            if postings := self._cached(name, sequence):  # another thread has just read it
                return postings
            postings = self._load(field, as_groups, sequence)
            self._columns[name] = _Snapshot(postings, sequence)
            return postings

    def _cached(self, name: _ColumnName, sequence: int) -> Postings | None:
        """A column that was read after the caller's transaction began may have values that it must not see."""
        snapshot = self._columns.get(name)
        return snapshot.postings if snapshot and snapshot.sequence <= sequence else None

    def _load(self, field: Field, as_groups: bool, sequence: int) -> Postings:
        """Read a column from its file, or else from the store."""
        normalise = str if as_groups else field.normalise
        file = self._file([field.name, *field.spellings, as_groups, _NORMAL_FORMS[normalise]])
        if file and (saved := Postings.load(file, sequence)):
            return saved
        cells = self._read_built_in(field) if field.is_built_in else self._read_metadata(field, as_groups)
        postings = Postings.build(self._keys, cells, normalise)
        if file:
            postings.save(file, sequence)
        return postings

    def _file(self, identity: list[str | bool]) -> Path | None:
        if self._folder is None:
            return None
        digest = hashlib.sha256(to_json(identity).encode()).hexdigest()
        return self._folder / f"column-{digest[:16]}.npz"

    def _read_built_in(self, field: Field) -> Iterator[tuple[int, Value]]:
        among, keys = self._among_keys()
        for key, value in self._db.execute(f"SELECT key, {_SQL_COLUMNS[field]} FROM catalogue WHERE {among}", (keys,)):
            if not isinstance(value, bytes):
                yield key, value
            elif value:  # a ready vector may have no path
                yield key, to_text(value)

    def _read_metadata(self, field: Field, as_groups: bool) -> Iterator[tuple[int, Value]]:
        """Yield a key with each of its item's values, or once with its group."""
        among, keys = self._among_keys()
        rows = self._db.execute(
            f"""SELECT catalogue.key, cell.type, cell.value FROM catalogue CROSS JOIN json_each(metadata) AS cell
            WHERE {among} AND cell.key IN (SELECT value FROM json_each(?2))""",
            (keys, to_json(field.spellings)),
        )
        for key, json_type, cell in rows:
            if json_type == "array":
                cell = json.loads(cell)
            elif json_type in ("true", "false"):  # which SQLite gives as 1 and 0
                cell = json_type
            if as_groups:
                yield key, group_key(cell)
            elif json_type == "array":
                for value in cell:
                    yield key, str(value) if isinstance(value, bool) else value
            else:
                yield key, cell

    def _among_keys(self) -> tuple[str, str | None]:
        """Return an SQL condition that at least these items meet, and the value of its parameter."""
        if len(self._keys) > _MAX_LOOKUPS:
            return "?1 IS NULL", None
        return "catalogue.key IN (SELECT value FROM json_each(?1))", to_json(self._keys.tolist())
