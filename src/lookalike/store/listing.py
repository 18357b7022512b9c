"""The entries that sources list today, kept in temporary tables so that memory stays flat."""

import itertools
import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from lookalike.errors import LookalikeError
from lookalike.parallel import batched
from lookalike.sources.entries import Entry
from lookalike.store.encoding import to_blob, to_json, to_text

_ROWS_PER_TRANSACTION = 200

_DROP_TABLES = """
DROP TABLE IF EXISTS temp.listed;
DROP TABLE IF EXISTS temp.repeats;
"""
_CREATE_TABLES = """
CREATE TEMP TABLE listed (
    number INTEGER PRIMARY KEY,     -- from 1, in the order of listing
    source INTEGER, id BLOB, location BLOB, box TEXT, stamp TEXT, metadata TEXT, captions TEXT, row INTEGER,
    UNIQUE (id, source, location, box)
);
-- Rows that repeat a listed one wait here, since pooling them one by one would take quadratic time.
CREATE TEMP TABLE repeats (number INTEGER, metadata TEXT, captions TEXT);
CREATE TEMP TRIGGER repeated BEFORE UPDATE OF row ON listed BEGIN
    INSERT INTO repeats VALUES (old.number, new.metadata, new.captions);
    SELECT RAISE(IGNORE);
END;
"""
_INSERT = """
INSERT INTO listed VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (id, source, location, box) DO UPDATE
SET row = excluded.row, metadata = excluded.metadata, captions = excluded.captions
"""


class ListedEntries:
    """The table `listed`: one row for each picture of each id, numbered in the order of listing."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.executescript(_DROP_TABLES + _CREATE_TABLES)

    def close(self) -> None:
        """Drop the tables."""
        self._connection.executescript(_DROP_TABLES)

    def __len__(self) -> int:
        return int(self._connection.execute("SELECT coalesce(max(number), 0) FROM listed").fetchone()[0])

    def add(self, source: int, entries: Iterable[tuple[Entry, str | None]]) -> None:
        """Add a source's entries with their files' stamps. Rows that repeat a picture of one id pool their values.

        Entries are drawn between transactions, so a generator may use the connection to read the collection.
        """
        rows = (
            (
                source,
                to_blob(entry.id),
                to_blob(entry.location),
                entry.box,
                stamp,
                to_json(entry.metadata),
                to_json(entry.captions) if entry.captions else "[]",
                entry.row,
            )
            for entry, stamp in entries
        )
        for batch in batched(rows, _ROWS_PER_TRANSACTION):
            with self._transaction():
                self._connection.executemany(_INSERT, batch)
        with self._transaction():
            self._pool_repeats()

    def truncate(self, size: int) -> None:
        """Forget all but the first `size` entries, as after a source that failed midway."""
        with self._transaction():
            self._connection.execute("DELETE FROM listed WHERE number > ?", (size,))
            self._connection.execute("DELETE FROM repeats")

    def read(self) -> Iterator[tuple[int, Entry, str | None]]:
        """Yield each entry in order, with its source's id before it and its stamp after it."""
        rows = self._connection.execute(
            "SELECT source, id, location, metadata, box, captions, row, stamp FROM listed ORDER BY number"
        )
        for source, name, location, metadata, box, captions, row, stamp in rows:
            entry = Entry(to_text(name), to_text(location), json.loads(metadata), box, tuple(json.loads(captions)), row)
            yield source, entry, stamp

    def first_repeated_row(self, source: int, row_count: int) -> int | None:
        """Return the first of a source's rows, counted from 1, that was pooled with an earlier one."""
        (listed_count,) = self._connection.execute("SELECT count(*) FROM listed WHERE source = ?", (source,)).fetchone()
        if listed_count == row_count:
            return None
        statement = "SELECT row FROM listed WHERE source = ? ORDER BY number"
        with closing(self._connection.execute(statement, (source,))) as rows:
            for expected, (row,) in enumerate(rows, 1):
                if row != expected:
                    return expected
        return int(listed_count) + 1

    def _pool_repeats(self) -> None:
        execute = self._connection.execute
        repeats = execute("SELECT number, metadata, captions FROM repeats ORDER BY number, rowid")
        for number, later in itertools.groupby(repeats, lambda row: row[0]):
            first = execute("SELECT number, metadata, captions FROM listed WHERE number = ?", (number,)).fetchall()
            metadata, captions = _pool(itertools.chain(first, later))
            execute("UPDATE listed SET metadata = ?, captions = ? WHERE number = ?", (metadata, captions, number))
        execute("DELETE FROM repeats")

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._connection:
            self._connection.execute("BEGIN")
            yield


@contextmanager
def standalone_entries() -> Iterator[ListedEntries]:
    """Yield an empty `ListedEntries` that belongs to no collection."""
    with closing(sqlite3.connect("", isolation_level=None, check_same_thread=False)) as connection:
        connection.text_factory = to_text
        try:
            yield ListedEntries(connection)
        except sqlite3.OperationalError as error:
            raise LookalikeError(f"{error}. The disk for temporary files may be full") from None


def _pool(rows: Iterable[tuple[int, str, str]]) -> tuple[str, str]:
    """Return the rows' metadata, with a list wherever they differ, and all their captions, both as JSON."""
    values: dict[str, dict[Any, None]] = {}  # the inner dicts are ordered sets
    list_columns: set[str] = set()
    captions: dict[str, None] = {}
    for _, row_metadata, row_captions in rows:
        captions |= dict.fromkeys(json.loads(row_captions))
        for name, value in json.loads(row_metadata).items():
            distinct = values.setdefault(name, {})
            if isinstance(value, list):
                list_columns.add(name)
                distinct.update(dict.fromkeys(value))
            else:
                distinct[value] = None
    metadata = {}
    for name, distinct in values.items():
        is_list = name in list_columns or len(distinct) > 1
        metadata[name] = list(distinct) if is_list else next(iter(distinct))
    return to_json(metadata), to_json(list(captions))
