"""What is stored of pictures, by their digests: facts, thumbnails, and copies of those that have no file."""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lookalike.files import remove_leftovers, write_atomic
from lookalike.store.database import Database
from lookalike.store.encoding import to_json
from lookalike.store.schema import KEPT_PICTURES, UPLOADS_SOURCE

_NAMED_BY_DIGEST = "[0-9a-f]" * 64 + "*"


def save_picture(db: Database, digest: bytes, box: str, facts: dict[str, Any], thumbnail: bytes | None) -> None:
    """Store a picture's size and EXIF, and its thumbnail. A stored thumbnail stays if none is given."""
    db.execute(
        """INSERT INTO pictures VALUES (?, ?, ?, ?)
        ON CONFLICT (digest, box) DO UPDATE SET thumbnail = coalesce(excluded.thumbnail, thumbnail)""",
        (digest, box, to_json(facts), thumbnail),
    )


def has_picture(db: Database, digest: bytes, box: str, with_thumbnail: bool) -> bool:
    """Return whether a picture's facts are stored, and its thumbnail if that is asked for."""
    statement = "SELECT length(thumbnail) > 0 OR NOT ? FROM pictures WHERE (digest, box) = (?, ?)"
    return bool(db.one(statement, (with_thumbnail, digest, box)))


def picture_facts(db: Database, digest: bytes) -> dict[str, Any]:
    """Return a picture's size and EXIF, or nothing if it is not stored."""
    stored = db.one("SELECT facts FROM pictures WHERE digest = ?", (digest,))
    return json.loads(stored) if stored else {}


def stored_thumbnail(db: Database, digest: bytes, box: str) -> bytes | None:
    """Return the JPEG of a picture, or of one box in it."""
    thumbnail: bytes | None = db.one("SELECT thumbnail FROM pictures WHERE (digest, box) = (?, ?)", (digest, box))
    return thumbnail


def any_thumbnail(db: Database, digest: bytes) -> bytes | None:
    """Return the JPEG of the whole picture, else of a box in it."""
    thumbnail: bytes | None = db.one("SELECT thumbnail FROM pictures WHERE digest = ? ORDER BY box", (digest,))
    return thumbnail


def item_thumbnail(db: Database, key: int) -> bytes | None:
    """Return the JPEG of an item."""
    statement = "SELECT thumbnail FROM items JOIN pictures USING (digest, box) WHERE key = ?"
    thumbnail: bytes | None = db.one(statement, (key,))
    return thumbnail


def prune_pictures(db: Database, digests: Iterable[bytes]) -> None:
    """Delete the thumbnails, facts and signatures of those of these pictures that no item shows."""
    rows = [(digest,) for digest in digests]
    for table in ("pictures", "signatures", "outdated"):
        db.connection.executemany(
            f"DELETE FROM {table} WHERE digest = ?1 AND NOT EXISTS (SELECT 1 FROM items WHERE digest = ?1)", rows
        )


def path_of(db: Database, location: str) -> str:
    """Return where to read the picture at a stored location. A ready vector's is empty."""
    return os.path.join(db.folder, location) if location.startswith(KEPT_PICTURES) else location


def keep_picture(folder: str, data: bytes, extension: str, subfolder: str = KEPT_PICTURES) -> str:
    """Write a picture that has no file into a collection's folder, named by its digest, and return its path."""
    path = Path(folder, subfolder, hashlib.sha256(data).hexdigest() + extension)
    if path.exists() and path.read_bytes() == data:
        remove_leftovers(path)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(path, data)
    return str(path)


def has_kept_pictures(db: Database) -> bool:
    """Return whether the collection's folder holds any picture that `index` was given in memory."""
    return any(Path(db.folder, KEPT_PICTURES).glob(_NAMED_BY_DIGEST))


def prune_kept_pictures(db: Database) -> None:
    """Delete the kept pictures that no item shows. It needs the lock for bulk jobs, and no transaction."""
    for path in Path(db.folder, KEPT_PICTURES).glob(_NAMED_BY_DIGEST):
        try:
            digest = bytes.fromhex(path.stem)
        except ValueError:
            continue  # not one of ours
        if not db.one("SELECT 1 FROM items WHERE digest = ?", (digest,)):
            path.unlink()


def prune_uploads(db: Database, locations: Iterable[str]) -> None:
    """Delete the files of these uploads, unless another upload shows the same picture.

    The write transaction that it needs keeps out an upload of the same picture meanwhile.
    """
    for location in locations:
        digest = bytes.fromhex(Path(location).stem)
        if not db.one("SELECT 1 FROM items WHERE digest = ? AND +source = ?", (digest, UPLOADS_SOURCE)):
            Path(db.folder, location).unlink(missing_ok=True)
