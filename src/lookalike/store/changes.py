"""Read the change log, which holds for each key the sequence number of the last write to it, removals included."""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lookalike.store.database import Database
from lookalike.store.encoding import to_json


class Change(NamedTuple):
    """An entry of the log, and so a position in it. Entries are ordered by sequence number, then by key."""

    sequence: int
    key: int


def last_write(db: Database) -> int:
    """Return the sequence number of the last write of any kind, even one that changed no item."""
    return int(db.one("SELECT sequence FROM state"))


def last_sequence(db: Database) -> int:
    """Return the sequence number of the last write that added, changed or removed an item."""
    return int(db.one("SELECT coalesce(max(sequence), 0) FROM changes"))


def changed_keys(db: Database, since: int) -> NDArray[np.int64]:
    """Return the keys that were added, changed or removed after the sequence number `since`, in any order."""
    return _as_keys(db.execute("SELECT key FROM changes WHERE sequence > ?", (since,)))


def written_keys(db: Database, since: int) -> NDArray[np.int64]:
    """Return the sorted keys of the items that were added or changed after `since`, and still exist."""
    rows = db.execute("SELECT key FROM changes CROSS JOIN items USING (key) WHERE sequence > ?", (since,))
    return np.sort(_as_keys(rows))


def select_written(db: Database, statement: str, values: Sequence[Any], since: int) -> sqlite3.Cursor:
    """Run a SELECT that ends in its WHERE clause on the items written after `since`, by key. With 0, on all items."""
    if since:
        is_recent = "key IN (SELECT key FROM changes WHERE sequence > ?)"
        return db.execute(f"{statement} AND {is_recent} ORDER BY key", (*values, since))
    return db.execute(f"{statement} ORDER BY key", values)


def unchanged_keys(db: Database, keys: Sequence[int], since: int) -> set[int]:
    """Return those of the keys whose items exist and have not been written after `since`."""
    rows = db.execute(
        """SELECT key FROM items CROSS JOIN changes USING (key)
        WHERE items.key IN (SELECT value FROM json_each(?)) AND sequence <= ?""",
        (to_json(keys), since),
    )
    return {key for (key,) in rows}


def count_changes(db: Database, since: int, at_most: int = -1) -> int:
    """Count the keys that were added, changed or removed after `since`. Counting stops at `at_most`."""
    return int(db.one("SELECT count(*) FROM (SELECT 1 FROM changes WHERE sequence > ? LIMIT ?)", (since, at_most)))


def count_written(db: Database, since: int) -> int:
    """Count the items that were added or changed after `since`, and still exist."""
    return int(db.one("SELECT count(*) FROM changes CROSS JOIN items USING (key) WHERE sequence > ?", (since,)))


def changes_after(db: Database, position: Change, limit: int) -> list[Change]:
    """Return the next entries of the log. One write may have millions, so a position can lie within a write."""
    rows = db.execute(
        """WITH next AS (
            SELECT * FROM (SELECT * FROM changes WHERE sequence = ?1 AND key > ?2 ORDER BY key LIMIT ?3)
            UNION ALL SELECT * FROM (SELECT * FROM changes WHERE sequence > ?1 ORDER BY sequence, key LIMIT ?3)
            ORDER BY sequence, key LIMIT ?3
        ) SELECT sequence, key FROM next""",
        (position.sequence, position.key, limit),
    )
    return [Change(sequence, key) for sequence, key in rows]


def count_changes_after(db: Database, position: Change) -> int:
    """Count the entries of the log that follow a position."""
    rest_of_write = db.one("SELECT count(*) FROM changes WHERE sequence = ? AND key > ?", position)
    return int(rest_of_write) + count_changes(db, position.sequence)


def _as_keys(rows: Iterable[tuple[int]]) -> NDArray[np.int64]:
    return np.fromiter((key for (key,) in rows), np.int64)
