"""Comparing what sources list today with what is stored, in temporary tables, so that memory stays flat."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from lookalike.sources.tars import MEMBER_MARK
from lookalike.store import items
from lookalike.store.database import Database, to_blob, to_json, to_text
from lookalike.store.listing import ListedEntries
from lookalike.store.sources import drop_source
from lookalike.store.spaces import ready_digest

_TABLES = """
DROP TABLE IF EXISTS temp.missing;
-- Stored items that their source no longer lists. `held` says why one stays.
CREATE TEMP TABLE missing (
    key INTEGER PRIMARY KEY, source INTEGER, id BLOB, location BLOB, box TEXT, digest BLOB,
    held TEXT, may_move INTEGER DEFAULT 1
);
CREATE INDEX temp.missing_by_digest ON missing (digest, id);
DROP TABLE IF EXISTS temp.outcomes;
CREATE TEMP TABLE outcomes (number INTEGER PRIMARY KEY, outcome TEXT);  -- none for the unchanged
"""
_SAME = """(items.id, items.source, items.location, items.box)
    = (listed.id, listed.source, listed.location, listed.box)"""
_PAGE = 1000
URL_STAMP = "url"  # only a request tells whether the picture at a URL, or an unlisted object, changed


class Task(NamedTuple):
    """A picture to read. The key, digest and stamp are its item's, if it has one.

    A shard's member has the stamp of today's listing instead, which says where it lies.
    """

    number: int
    location: str
    box: str
    key: int | None
    digest: bytes | None
    stamp: str | None
    source: int
    row: int | None = None


class Staging:
    def __init__(self, db: Database) -> None:
        self._db, self._misses_any = db, False
        self.listed = ListedEntries(db.connection)
        db.connection.executescript(_TABLES)

    def close(self) -> None:
        self.listed.close()
        self._db.connection.executescript(_TABLES)

    def claim(self, source: int, other: int, all_of_it: bool) -> None:
        """Take over another source's items: all of them, or those that `source` lists too."""
        listed = "(id, ?1, location, box) IN (SELECT id, source, location, box FROM listed)"
        self._db.execute(
            f"UPDATE OR IGNORE items SET source = ?1 WHERE source = ?2 AND (?3 OR {listed})", (source, other, all_of_it)
        )
        if all_of_it:
            drop_source(self._db, other)

    def update_metadata(self, source: int, only_columns: Iterable[str] | None) -> None:
        """Give stored items their rows' values. A delta changes only the columns that it has."""
        metadata, captions, blank = "listed.metadata", "listed.captions", None
        if only_columns is not None:
            blank = to_json(dict.fromkeys(only_columns))
            metadata = "json_patch(items.metadata, patched(?2, listed.metadata))"
            captions = "iif(listed.captions = '[]', items.captions, listed.captions)"
            self._db.connection.create_function("patched", 2, _patched, deterministic=True)
        self._db.execute(
            f"""INSERT OR REPLACE INTO outcomes SELECT number, 'updated'
            FROM listed CROSS JOIN items ON {_SAME} WHERE listed.source = ?1 AND ?2 IS ?2
            AND (items.metadata != {metadata} OR items.captions != {captions})""",
            (source, blank),
        )
        self._db.execute(
            f"""UPDATE items SET (metadata, captions) = (SELECT {metadata}, {captions} FROM listed WHERE {_SAME})
            WHERE ?2 IS ?2 AND key IN (
                SELECT key FROM outcomes CROSS JOIN listed USING (number) CROSS JOIN items ON {_SAME}
                WHERE +listed.source = ?1
            )""",
            (source, blank),
        )

    def find_missing(self, source: int, was_scanned: Callable[[str], bool]) -> None:
        self._db.connection.create_function("was_scanned", 1, lambda location: was_scanned(to_text(location)))
        self._db.execute(
            f"""INSERT OR IGNORE INTO missing (key, source, id, location, box, digest)
            SELECT key, source, id, location, box, digest FROM items
            WHERE source = ? AND iif(EXISTS (SELECT 1 FROM listed WHERE {_SAME}), false, was_scanned(location))""",
            (source,),
        )
        self._misses_any = bool(self._db.one("SELECT 1 FROM missing"))

    def missing_locations(self, source: int) -> Iterator[tuple[int, str]]:
        rows = pages(self._db, "SELECT key, location FROM missing WHERE key > ? AND source = ? ORDER BY key", source)
        return ((key, to_text(location)) for key, location in rows)

    def hold(self, key: int, reason: str, may_move: bool) -> None:
        self._db.execute("UPDATE missing SET held = ?, may_move = ? WHERE key = ?", (to_blob(reason), may_move, key))

    def count_tasks(self, recheck_urls: bool) -> int:
        return int(self._db.one(f"SELECT count(*) FROM ({_TASKS})", (0, recheck_urls)))

    def tasks(self, recheck_urls: bool) -> Iterator[Task]:
        """The listed pictures that are new, or may have changed."""
        return (Task(number, to_text(place), *rest) for number, place, *rest in pages(self._db, _TASKS, recheck_urls))

    def changed_rows(self, source: int) -> Iterator[tuple[int, int, str, str]]:
        """Of ready vectors, those that are new or differ: the number, row, box and stamp of each."""
        return pages(self._db, f"SELECT number, row, listed.box, listed.stamp {_CHANGED_ROWS} ORDER BY number", source)

    def record_rows(self, source: int, first_key: int) -> None:
        """Write the items of `changed_rows`, whose vectors are stored."""
        db, digest = self._db, "ready_digest(?3 + number - 1, listed.stamp)"
        db.connection.create_function("ready_digest", 2, ready_digest, deterministic=True)
        db.execute(
            f"INSERT OR REPLACE INTO outcomes SELECT number, iif(key, 'updated', 'added') {_CHANGED_ROWS}", (0, source)
        )
        db.execute(
            f"""INSERT INTO items SELECT coalesce(key, ?3 + number - 1), listed.source, listed.id, listed.location,
                listed.box, {digest}, listed.stamp, listed.metadata, listed.captions {_CHANGED_ROWS} ORDER BY number
            ON CONFLICT (key) DO UPDATE SET digest = excluded.digest, stamp = excluded.stamp""",
            (0, source, first_key),
        )

    def record(self, task: Task, digest: bytes, stamp: str, new_key: int) -> None:
        """Write the item whose picture was read. A missing item with the same picture has moved here."""
        db = self._db
        if task.key is not None:
            db.execute("UPDATE items SET digest = ?, stamp = ? WHERE key = ?", (digest, stamp, task.key))
            if task.digest and digest != task.digest:
                self.mark(task, "updated")
            return
        if moved := self._moved_item(task, digest) if self._misses_any else None:
            db.execute("DELETE FROM missing WHERE key = ?", (moved,))
            db.execute("DELETE FROM items WHERE key = ?", (moved,))
        db.execute(
            """INSERT INTO items SELECT ?, source, id, location, box, ?, ?, metadata, captions
            FROM listed WHERE number = ?""",
            (moved or new_key, digest, stamp, task.number),
        )
        self.mark(task, "updated" if moved else "added")

    def _moved_item(self, task: Task, digest: bytes) -> int | None:
        """One with the same id; or, where ids are paths, any."""
        name, location = self._db.execute("SELECT id, location FROM listed WHERE number = ?", (task.number,)).fetchone()
        same_id = "id = location AND ?3 IS ?3" if name == location else "id = ?3"
        statement = f"SELECT key FROM missing WHERE digest = ?1 AND box = ?2 AND may_move AND {same_id} LIMIT 1"
        return self._db.one(statement, (digest, task.box, name))  # type: ignore[no-any-return]

    def mark(self, task: Task, outcome: str) -> None:
        self._db.execute("INSERT OR REPLACE INTO outcomes VALUES (?, ?)", (task.number, outcome))

    def keep_unreplaced(self, source: int, skipped_ids: Iterable[str]) -> None:
        """A product whose new picture could not be read keeps its old one, with today's values."""
        failed = """FROM listed CROSS JOIN outcomes USING (number)
            WHERE (listed.id, listed.source, outcome) = (own.id, own.source, 'skipped')"""
        kept = f"SELECT key FROM missing AS own WHERE source = ? AND EXISTS (SELECT 1 {failed})"
        self._db.execute(
            f"""UPDATE items AS own SET (metadata, captions) = (SELECT metadata, captions {failed})
            WHERE key IN ({kept})""",
            (source,),
        )
        self._db.execute(f"DELETE FROM missing WHERE key IN ({kept})", (source,))
        self._db.connection.executemany(
            "DELETE FROM missing WHERE key IN (SELECT key FROM items WHERE id = ? AND source = ?)",
            ((to_blob(name), source) for name in skipped_ids),
        )

    def count_missing(self, source: int) -> dict[str | None, int]:
        """By the reason for holding them; None for those that may go."""
        rows = self._db.execute("SELECT held, count(*) FROM missing WHERE source = ? GROUP BY held", (source,))
        return {reason and to_text(reason): number for reason, number in rows}

    def remove_missing(self, source: int) -> int:
        condition = "key IN (SELECT key FROM missing WHERE source = ? AND held IS NULL)"
        return items.remove_items(self._db, condition, (source,))

    def count_outcomes(self) -> dict[str, int]:
        counts = dict(self._db.execute("SELECT outcome, count(*) FROM outcomes GROUP BY outcome"))
        return counts | {"unchanged": self._db.one("SELECT count(*) FROM listed") - sum(counts.values())}


def pages(db: Database, statement: str, value: Any) -> Iterator[Any]:
    """The rows of a statement that is ordered by its first column, and takes that column's last value and
    `value`. No cursor stays open, so the caller may commit between rows."""
    last = 0
    while rows := db.execute(f"{statement} LIMIT {_PAGE}", (last, value)).fetchall():
        yield from rows
        last = rows[-1][0]


_TASKS = f"""
SELECT number, listed.location, listed.box, key, digest,
    iif(listed.stamp GLOB '{MEMBER_MARK}*', listed.stamp, items.stamp), listed.source, row
FROM listed LEFT JOIN items ON {_SAME}
WHERE number > ?1 AND listed.source NOT IN (SELECT id FROM sources WHERE kind = 'vectors')
AND (key IS NULL OR iif(listed.stamp = '{URL_STAMP}', ?2, listed.stamp IS NOT items.stamp))
ORDER BY number
"""
_CHANGED_ROWS = f"""FROM listed LEFT JOIN items ON {_SAME}
WHERE number > ?1 AND +listed.source = ?2 AND listed.stamp IS NOT items.stamp"""


def _patched(blank: str, metadata: str) -> str:
    return to_json(json.loads(blank) | json.loads(metadata))
