"""Vectors, by space and by the content that they were made from."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lookalike.models.choices import ModelChoice
from lookalike.models.encoder import Vectors
from lookalike.store.database import Database, to_json

_BATCH = 4096


@dataclass(frozen=True)
class Space:
    id: int
    fingerprint: str
    model: ModelChoice
    dimensions: int


def _space(row: tuple[Any, ...]) -> Space:
    return Space(row[0], row[1], ModelChoice.from_json(json.loads(row[2])), row[3])


def active_space(db: Database) -> Space | None:
    row = db.execute("SELECT spaces.* FROM spaces JOIN state ON state.space = spaces.id").fetchone()
    return _space(row) if row else None


def required_space(db: Database) -> Space:
    if space := active_space(db):
        return space
    raise db.missing()


def previous_model(db: Database) -> ModelChoice | None:
    stored = db.one("SELECT previous_model FROM state")
    return ModelChoice.from_json(json.loads(stored)) if stored else None


def save_previous_model(db: Database, model: ModelChoice) -> None:
    db.execute("UPDATE state SET previous_model = ?", (to_json(asdict(model)),))


def filling_space(db: Database) -> Space | None:
    row = db.execute("SELECT * FROM spaces WHERE id IS NOT (SELECT space FROM state) ORDER BY -id").fetchone()
    return _space(row) if row else None


def save_space(db: Database, fingerprint: str, model: ModelChoice, dimensions: int) -> Space:
    rows = db.execute(
        """INSERT INTO spaces (fingerprint, model, dimensions) VALUES (?, ?, ?)
        ON CONFLICT (fingerprint) DO UPDATE SET model = excluded.model RETURNING *""",
        (fingerprint, to_json(asdict(model)), dimensions),
    ).fetchall()
    return _space(rows[0])


def activate(db: Database, space: Space) -> None:
    """Make it the space that is searched, and drop all others."""
    db.execute("UPDATE state SET space = ?", (space.id,))
    db.execute("DELETE FROM vectors WHERE space != ?", (space.id,))
    db.execute("DELETE FROM spaces WHERE id != ?", (space.id,))


def save_vector(db: Database, space: Space, digest: bytes, box: str, vector: Vectors) -> bool:
    """Whether it is new."""
    blob = vector.astype("<f4").tobytes()
    return db.execute("INSERT OR IGNORE INTO vectors VALUES (?, ?, ?, ?)", (space.id, digest, box, blob)).rowcount > 0


def save_vectors(db: Database, space: Space, vectors: Iterable[tuple[bytes, str, bytes]]) -> None:
    """Digests, boxes and the bytes of little-endian float32."""
    db.connection.executemany(f"INSERT OR REPLACE INTO vectors VALUES ({space.id}, ?, ?, ?)", vectors)


def ready_digest(key: int, stamp: str) -> bytes:
    """For a vector that came without its picture. A rising number leads, so that a bulk import only appends."""
    return key.to_bytes(8) + bytes.fromhex(stamp)


def find_vector(db: Database, space: Space, digest: bytes, box: str) -> Vectors | None:
    blob = db.one("SELECT vector FROM vectors WHERE (space, digest, box) = (?, ?, ?)", (space.id, digest, box))
    return np.frombuffer(blob, "<f4") if blob else None


def item_vectors(db: Database, space: Space, keys: Iterable[int]) -> Vectors:
    statement = "SELECT vector FROM items CROSS JOIN vectors USING (digest, box) WHERE key = ? AND space = ?"
    missing = bytes(4 * space.dimensions)  # for an item that has just been removed
    blobs = b"".join(db.one(statement, (key, space.id)) or missing for key in keys)
    return np.frombuffer(blobs, "<f4").reshape(-1, space.dimensions)


def last_sequence(db: Database) -> int:
    return int(db.one("SELECT coalesce(max(sequence), 0) FROM changes"))


def changed_keys(db: Database, since: int) -> NDArray[np.int64]:
    return np.fromiter((key for (key,) in db.execute("SELECT key FROM changes WHERE sequence > ?", (since,))), np.int64)


def written_keys(db: Database, since: int) -> NDArray[np.int64]:
    """Those changed keys that still have an item, in order."""
    rows = db.execute("SELECT key FROM changes CROSS JOIN items USING (key) WHERE sequence > ?", (since,))
    return np.sort(np.fromiter((key for (key,) in rows), np.int64))


def count_changes(db: Database, since: int, at_most: int = -1) -> int:
    return int(db.one("SELECT count(*) FROM (SELECT 1 FROM changes WHERE sequence > ? LIMIT ?)", (since, at_most)))


def read_vectors(db: Database, space: Space, since: int = 0) -> Iterator[tuple[list[int], Vectors]]:
    """Keys and vectors of the items written after the sequence number `since`, in batches, by key."""
    recent = "AND key IN (SELECT key FROM changes WHERE sequence > ?2)" if since else "AND ?2 = 0"
    cursor = db.execute(
        f"""SELECT key, vector FROM items CROSS JOIN vectors USING (digest, box)
        WHERE space = ?1 {recent} ORDER BY key""",
        (space.id, since),
    )
    while rows := cursor.fetchmany(_BATCH):
        vectors = np.frombuffer(b"".join(row[1] for row in rows), "<f4").reshape(len(rows), -1)
        if not np.allclose(np.einsum("ij,ij->i", vectors, vectors), 1, atol=0.01):
            raise db.damaged("a vector has changed")
        yield [row[0] for row in rows], vectors


def prune_vectors(db: Database, only_if_many: bool) -> None:
    """Vectors outlive their items, so that a picture that comes back is not embedded again."""
    if only_if_many and db.one("SELECT count(*) FROM vectors") <= 2 * db.one("SELECT count(*) FROM items") + 1000:
        return
    db.execute(
        """DELETE FROM vectors WHERE NOT EXISTS
        (SELECT 1 FROM items WHERE (items.digest, items.box) = (vectors.digest, vectors.box))"""
    )
