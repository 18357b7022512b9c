"""Vectors, stored by space, picture digest and box, apart from items. So a moved or copied file keeps its vector."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lookalike.models.arrays import Vectors
from lookalike.store.changes import select_written
from lookalike.store.database import Database
from lookalike.store.encoding import to_text

if TYPE_CHECKING:
    from lookalike.store.spaces import Space

_FLOAT32 = "<f4"
_READ_BATCH = 4096
_SPARE_VECTORS = 1000  # that never count as many, however few the items are

_LACKS_ROW = "NOT EXISTS (SELECT 1 FROM {0} WHERE (space, {0}.digest, {0}.box) = (?2, items.digest, items.box))"
_IS_PICTURE = "source NOT IN (SELECT id FROM sources WHERE kind = 'vectors')"


class UnembeddedItem(NamedTuple):
    """An item that has no vector in some space, or lacks the regions that the space has."""

    key: int
    location: str
    box: str
    digest: bytes
    stamp: str
    source: int


def save_vector(db: Database, space: "Space", digest: bytes, box: str, vector: Vectors) -> bool:
    """Store a vector unless there is one already. Return whether it is new."""
    values = (space.id, digest, box, vector.astype(_FLOAT32).tobytes())
    return db.execute("INSERT OR IGNORE INTO vectors VALUES (?, ?, ?, ?)", values).rowcount > 0


def save_vectors(db: Database, space: "Space", vectors: Iterable[tuple[bytes, str, bytes]]) -> None:
    """Store many vectors, each given as a digest, a box and the bytes of little-endian float32."""
    db.connection.executemany(f"INSERT OR REPLACE INTO vectors VALUES ({space.id}, ?, ?, ?)", vectors)


def ready_digest(key: int, stamp: str) -> bytes:
    """Return the digest of a vector that came without its picture. The key leads, so that an import only appends."""
    return key.to_bytes(8) + bytes.fromhex(stamp)


def find_vector(db: Database, space: "Space", digest: bytes, box: str) -> Vectors | None:
    """Return the vector of a picture, or of one box in it, if it is stored."""
    blob = db.one("SELECT vector FROM vectors WHERE (space, digest, box) = (?, ?, ?)", (space.id, digest, box))
    return np.frombuffer(blob, _FLOAT32) if blob else None


def item_vectors(db: Database, space: "Space", keys: Iterable[int]) -> Vectors:
    """Return items' vectors: (keys, dimensions). That of an item that has just been removed is zero."""
    statement = "SELECT vector FROM items CROSS JOIN vectors USING (digest, box) WHERE key = ? AND space = ?"
    zero = bytes(4 * space.dimensions)
    blobs = b"".join(db.one(statement, (key, space.id)) or zero for key in keys)
    return np.frombuffer(blobs, _FLOAT32).reshape(-1, space.dimensions)


def read_vectors(db: Database, space: "Space", since: int = 0) -> Iterator[tuple[list[int], Vectors]]:
    """Yield the keys and vectors of the items written after the sequence number `since`, in batches, by key."""
    statement = "SELECT key, vector FROM items CROSS JOIN vectors USING (digest, box) WHERE space = ?"
    cursor = select_written(db, statement, (space.id,), since)
    while rows := cursor.fetchmany(_READ_BATCH):
        yield [key for key, _ in rows], unpack_checked(db, [blob for _, blob in rows])


def unpack_checked(db: Database, blobs: Sequence[bytes]) -> Vectors:
    """Return stored vectors as one array. One that has lost its unit length shows that the store is damaged."""
    vectors = np.frombuffer(b"".join(blobs), _FLOAT32).reshape(len(blobs), -1)
    squared_norms = np.einsum("ij,ij->i", vectors, vectors)
    if not np.allclose(squared_norms, 1, atol=0.01):
        raise db.damaged("a vector has changed")
    return vectors


def unembedded_items(db: Database, space: "Space") -> Iterator[UnembeddedItem]:
    """Yield the items that are still to be embedded in a space, by key. The caller may commit between them."""
    statement = f"SELECT key, location, box, digest, stamp, source {_unembedded(space)} ORDER BY key"
    for key, location, box, digest, stamp, source in db.paginate(statement, space.id):
        yield UnembeddedItem(key, to_text(location), box, digest, stamp, source)


def count_unembedded(db: Database, space: "Space") -> int:
    """Count the items that are still to be embedded in a space."""
    return int(db.one(f"SELECT count(*) {_unembedded(space)}", (0, space.id)))


def has_many_unused(db: Database) -> bool:
    """Return whether the vectors that no item uses outnumber the rest."""
    vector_count = db.one("SELECT count(*) FROM vectors")
    item_count = db.one("SELECT count(*) FROM items")
    return bool(vector_count > 2 * item_count + _SPARE_VECTORS)


def prune_vectors(db: Database) -> None:
    """Delete the vectors that no item uses. Until then, a picture that comes back is not embedded again."""
    for table in ("vectors", "regions"):
        db.execute(
            f"""DELETE FROM {table} WHERE NOT EXISTS
            (SELECT 1 FROM items WHERE (items.digest, items.box) = ({table}.digest, {table}.box))"""
        )


def _unembedded(space: "Space") -> str:
    """Return the clauses that pick such items after the key ?1, in the space ?2. A ready vector needs no regions."""
    condition = _LACKS_ROW.format("vectors")
    if space.has_regions:
        condition += f" OR ({_LACKS_ROW.format('regions')} AND {_IS_PICTURE})"
    return f"FROM items WHERE key > ?1 AND ({condition})"
