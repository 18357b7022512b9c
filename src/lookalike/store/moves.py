"""The journal of files that were moved aside. It is written before each step, so that a killed run can be resumed.

A row is a file's target and its origin. If the two are equal, the file is back and may not be indexed yet.
The row with no target holds the move that is under way.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from lookalike.store import feedback, items
from lookalike.store.database import Database
from lookalike.store.encoding import to_blob, to_json, to_text

_UNDER_WAY = ""  # the target of the row that holds a Move


class Move(NamedTuple):
    """The move of one picture with its sidecars. It is stored as a JSON list, in this order."""

    pairs: list[tuple[str, str]]  # origins and targets: the picture, then its sidecars
    digest: str
    kept: int | None  # the key of the item that stays
    is_identical: bool

    @property
    def picture_origin(self) -> str:
        """Where the picture was."""
        origin, _ = self.pairs[0]
        return origin


def begin(db: Database, move: Move) -> None:
    """Record a move before any of its files is touched, in a transaction of its own."""
    with db.writing():
        db.execute("DELETE FROM moves WHERE target = ?1 AND origin = ?1", (to_blob(move.picture_origin),))
        for origin, target in move.pairs:
            _save(db, target, origin)
        _save(db, _UNDER_WAY, to_json(move))


def under_way(db: Database) -> Move | None:
    """Return the move that has begun and not ended."""
    stored = db.one("SELECT origin FROM moves WHERE target = ?", (to_blob(_UNDER_WAY),))
    if not stored:
        return None
    pairs, digest, kept, is_identical = json.loads(stored)
    return Move([(origin, target) for origin, target in pairs], digest, kept, is_identical)


def end(db: Database, move: Move, unmoved: Sequence[tuple[str, str]]) -> None:
    """Record that a move is over, in a transaction of its own. `unmoved` are its pairs whose files stayed.

    If the picture has moved, its items go, and their marks pass to the one that stays.
    """
    with db.writing():
        _delete(db, [_UNDER_WAY, *(target for _, target in unmoved)])
        if move.pairs[0] in unmoved:
            return
        keys = items.keys_of_file(db, move.picture_origin, bytes.fromhex(move.digest))
        if move.kept:
            for key in keys:
                feedback.transfer_marks(db, key, move.kept, move.is_identical)
        items.remove_items(db, keys)


def latest_first(db: Database) -> list[tuple[str, str]]:
    """Return the target and the origin of each moved file, the latest first."""
    rows = db.execute("SELECT target, origin FROM moves WHERE target != ? ORDER BY rowid DESC", (to_blob(_UNDER_WAY),))
    return [(to_text(target), to_text(origin)) for target, origin in rows]


def record_restored(db: Database, target: str, origin: str, needs_indexing: bool) -> None:
    """Record that a file is back at its origin, in a transaction of its own."""
    with db.writing():
        _delete(db, [_UNDER_WAY, target])
        if needs_indexing:
            _save(db, origin, origin)


def rewrite_paths(db: Database, rewrite: Callable[[str], str]) -> int:
    """Rewrite every target and origin, and return how many files' rows have changed."""
    changed = [
        (to_blob(rewrite(target)), to_blob(rewrite(origin)), to_blob(target))
        for target, origin in latest_first(db)
        if rewrite(target) != target or rewrite(origin) != origin
    ]
    db.connection.executemany("UPDATE OR REPLACE moves SET target = ?, origin = ? WHERE target = ?", changed)
    if move := under_way(db):
        pairs = [(rewrite(origin), rewrite(target)) for origin, target in move.pairs]
        _save(db, _UNDER_WAY, to_json(move._replace(pairs=pairs)))
    return len(changed)


def _save(db: Database, target: str, origin: str) -> None:
    db.execute("INSERT OR REPLACE INTO moves VALUES (?, ?)", (to_blob(target), to_blob(origin)))


def _delete(db: Database, targets: Iterable[str]) -> None:
    db.connection.executemany("DELETE FROM moves WHERE target = ?", [(to_blob(target),) for target in targets])
