"""Reading and removing items, and the pictures and thumbnails that the collection keeps for them."""

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lookalike.errors import MissingItemError
from lookalike.files import clear_remains, write_whole
from lookalike.images.boxes import Box
from lookalike.results import Match
from lookalike.store.database import Database, to_blob, to_json, to_text
from lookalike.store.schema import KEPT_PICTURES


class Item(NamedTuple):
    key: int
    id: str
    path: str
    box: Box | None
    source: int
    metadata: dict[str, Any]
    captions: list[str]
    location: str  # as it is stored

    def as_match(self, score: float) -> Match:
        return Match(self.id, self.path, score, self.metadata, self.captions, self.box, self.key)


def read_items(db: Database, keys: Sequence[int]) -> dict[int, Item]:
    rows = db.execute(
        """SELECT key, id, location, box, source, metadata, captions FROM catalogue
        WHERE key IN (SELECT value FROM json_each(?))""",
        (to_json(keys),),
    )
    return {
        key: Item(
            key,
            to_text(name),
            path_of(db, to_text(location)),
            Box.of(box) if box else None,
            source,
            json.loads(metadata),
            [] if captions == "[]" else json.loads(captions),
            to_text(location),
        )
        for key, name, location, box, source, metadata, captions in rows
    }


def required_item(db: Database, key: int) -> Item:
    if found := read_items(db, [key]):
        return found[key]
    raise MissingItemError(f"no item has the key {key}")


def all_keys(db: Database) -> NDArray[np.int64]:
    return np.fromiter((key for (key,) in db.execute("SELECT key FROM items ORDER BY key")), np.int64)


def spread_keys(db: Database, how_many: int) -> list[int]:
    """Up to so many, from all over the collection, without reading the rest."""
    steps = np.linspace(db.one("SELECT min(key) FROM items") or 0, db.one("SELECT max(key) FROM items") or 0, how_many)
    found = (db.one("SELECT min(key) FROM items WHERE key >= ?", (step,)) for step in set(steps.astype(int).tolist()))
    return sorted(set(filter(None, found)))


def keys_of(db: Database, name: str) -> list[int]:
    return [key for (key,) in db.execute("SELECT key FROM items WHERE id = ?", (to_blob(name),))]


def count_items(db: Database) -> int:
    return int(db.one("SELECT count(*) FROM items"))


def count_ids(db: Database) -> int:
    return int(db.one("SELECT count(DISTINCT id) FROM items"))


def count_by_source(db: Database) -> dict[int, int]:
    return dict(db.execute("SELECT source, count(*) FROM items GROUP BY source"))


def reserve_keys(db: Database, how_many: int) -> int:
    """The first of that many keys that no item ever had."""
    first = int(db.one("SELECT next_key FROM state"))
    db.execute("UPDATE state SET next_key = next_key + ?", (how_many,))
    return first


def remove_items(db: Database, condition: str, values: Sequence[Any] = ()) -> int:
    """Remove the items for which the SQL condition holds."""
    digests = [digest for (digest,) in db.execute(f"DELETE FROM items WHERE {condition} RETURNING digest", values)]
    forget_pictures(db, digests)
    return len(digests)


def forget_pictures(db: Database, digests: Iterable[bytes]) -> None:
    """Drop the thumbnails, facts and signatures of those pictures that no item shows any longer."""
    rows = [(digest,) for digest in digests]
    for table in ("pictures", "signatures"):
        db.connection.executemany(
            f"DELETE FROM {table} WHERE digest = ?1 AND NOT EXISTS (SELECT 1 FROM items WHERE digest = ?1)", rows
        )


def save_picture(db: Database, digest: bytes, box: str, facts: dict[str, Any], thumbnail: bytes | None) -> None:
    db.execute(
        """INSERT INTO pictures VALUES (?, ?, ?, ?)
        ON CONFLICT (digest, box) DO UPDATE SET thumbnail = coalesce(excluded.thumbnail, thumbnail)""",
        (digest, box, to_json(facts), thumbnail),
    )


def knows_picture(db: Database, digest: bytes, box: str, with_thumbnail: bool) -> bool:
    statement = "SELECT length(thumbnail) > 0 OR NOT ? FROM pictures WHERE (digest, box) = (?, ?)"
    return bool(db.one(statement, (with_thumbnail, digest, box)))


def stored_thumbnail(db: Database, digest: bytes, box: str) -> bytes | None:
    statement = "SELECT thumbnail FROM pictures WHERE (digest, box) = (?, ?)"
    return db.one(statement, (digest, box))  # type: ignore[no-any-return]


def any_thumbnail(db: Database, digest: bytes) -> bytes | None:
    """Of the whole picture, else of a box in it."""
    statement = "SELECT thumbnail FROM pictures WHERE digest = ? ORDER BY box"
    return db.one(statement, (digest,))  # type: ignore[no-any-return]


def picture_facts(db: Database, digest: bytes) -> dict[str, Any]:
    return dict(json.loads(db.one("SELECT facts FROM pictures WHERE digest = ?", (digest,)) or "{}"))


def digests_of(db: Database, keys: Sequence[int]) -> dict[int, bytes]:
    return dict(
        db.execute("SELECT key, digest FROM items WHERE key IN (SELECT value FROM json_each(?))", (to_json(keys),))
    )


def item_thumbnail(db: Database, key: int) -> bytes | None:
    statement = "SELECT thumbnail FROM items JOIN pictures USING (digest, box) WHERE key = ?"
    return db.one(statement, (key,))  # type: ignore[no-any-return]


def path_of(db: Database, location: str) -> str:
    """Where to read an item's picture. A ready vector may have none."""
    return os.path.join(db.folder, location) if location.startswith(KEPT_PICTURES) else location


def keep_picture(folder: str, data: bytes, extension: str, inner: str = KEPT_PICTURES) -> str:
    """Write a picture that has no file into a collection's folder, and give its path."""
    path = Path(folder, inner, hashlib.sha256(data).hexdigest() + extension)
    if path.exists() and path.read_bytes() == data:
        clear_remains(path)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, data)
    return str(path)


def prune_kept_pictures(db: Database) -> None:
    """Delete our own copies of pictures whose items are gone. Only under the lock for bulk jobs."""
    for path in Path(db.folder, KEPT_PICTURES).glob("?" * 64 + "*"):
        with suppress(ValueError):  # not named by a hash, so not ours
            if not db.one("SELECT 1 FROM items WHERE digest = ?", (bytes.fromhex(path.stem),)):
                path.unlink()


def share(db: Database, column: str, source: int, others: Sequence[int]) -> bool:
    """Whether a source has an `id` or a `digest` that one of the others has too."""
    statement = f"""SELECT 1 FROM items WHERE source = ? AND {column} IN
        (SELECT {column} FROM items WHERE source IN (SELECT value FROM json_each(?)))"""
    return bool(db.one(statement, (source, to_json(others))))
