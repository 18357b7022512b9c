"""The record of files that were moved aside. It is written before each step, so that a killed run can be resumed.

A row is a file's place aside and its origin. If the two are equal, the file is back and may not be indexed yet.
The row with no target holds the move that is under way.
"""

import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

from lookalike.store import duplicates, items
from lookalike.store.database import Database, to_blob, to_json, to_text

_UNDER_WAY = b""
_SAVE, _DROP = "INSERT OR REPLACE INTO moves VALUES (?, ?)", "DELETE FROM moves WHERE target = ?"


class Move(NamedTuple):
    pairs: list[tuple[str, str]]  # origins and targets: the picture, then its sidecars
    digest: str
    kept: int | None  # the key of the item that stays
    is_identical: bool


def begin(db: Database, move: Move) -> None:
    rows = [(to_blob(target), to_blob(origin)) for origin, target in move.pairs]
    with db.writing():
        db.execute("DELETE FROM moves WHERE target = ?1 AND origin = ?1", (rows[0][1],))
        db.connection.executemany(_SAVE, [*rows, (_UNDER_WAY, to_json(move).encode())])


def under_way(db: Database) -> Move | None:
    if stored := db.one("SELECT origin FROM moves WHERE target = ?", (_UNDER_WAY,)):
        pairs, *rest = json.loads(stored)
        return Move([(origin, target) for origin, target in pairs], *rest)
    return None


def end(db: Database, move: Move, unmoved: Sequence[tuple[str, str]]) -> None:
    """If the picture has moved, its items go, and their marks pass to the one that stays."""
    with db.writing():
        db.connection.executemany(_DROP, [(_UNDER_WAY,), *((to_blob(target),) for _, target in unmoved)])
        if move.pairs[0] not in unmoved:
            condition, values = "digest = ? AND location = ?", (bytes.fromhex(move.digest), to_blob(move.pairs[0][0]))
            for (key,) in db.execute(f"SELECT key FROM items WHERE {condition}", values).fetchall():
                if move.kept:
                    duplicates.hand_on_marks(db, key, move.kept, move.is_identical)
            items.remove_items(db, condition, values)


def latest_first(db: Database) -> list[tuple[str, str]]:
    """Targets and origins."""
    rows = db.execute("SELECT * FROM moves WHERE target != ? ORDER BY rowid DESC", (_UNDER_WAY,))
    return [(to_text(target), to_text(origin)) for target, origin in rows]


def restored(db: Database, target: str, origin: str, needs_indexing: bool) -> None:
    with db.writing():
        db.connection.executemany(_DROP, [(_UNDER_WAY,), (to_blob(target),)])
        if needs_indexing:
            db.execute(_SAVE, (to_blob(origin), to_blob(origin)))


def relocate(db: Database, moved: Callable[[str], str]) -> int:
    """Within a transaction. Returns how many files' records have changed."""
    changed = [
        (to_blob(moved(target)), to_blob(moved(origin)), to_blob(target))
        for target, origin in latest_first(db)
        if (moved(target), moved(origin)) != (target, origin)
    ]
    db.connection.executemany("UPDATE OR REPLACE moves SET target = ?, origin = ? WHERE target = ?", changed)
    if move := under_way(db):
        pairs = [(moved(origin), moved(target)) for origin, target in move.pairs]
        db.execute(_SAVE, (_UNDER_WAY, to_json(move._replace(pairs=pairs)).encode()))
    return len(changed)
