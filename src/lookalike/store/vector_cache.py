"""The SQL of vector caches, which are stores with vectors and thumbnails but no items."""

import zlib
from collections.abc import Iterator
from contextlib import closing

from lookalike.models.arrays import Vectors
from lookalike.store.database import Database
from lookalike.store.spaces import Space


def vector_keys(db: Database, space: Space) -> Iterator[tuple[bytes, str]]:
    """Yield the digest and box of each picture that needs no more embedding in a space."""
    table = "regions" if space.has_regions else "vectors"
    with closing(db.execute(f"SELECT digest, box FROM {table} WHERE space = ?", (space.id,))) as rows:
        yield from rows


def has_vectors(db: Database) -> bool:
    """Return whether any vector is stored."""
    return bool(db.one("SELECT 1 FROM vectors"))


def create_checksums(db: Database) -> None:
    """Add a table for the vectors' checksums, since SQLite keeps none."""
    db.execute("CREATE TABLE IF NOT EXISTS checksums (digest, box, checksum, PRIMARY KEY (digest, box))")


def save_checksum(db: Database, digest: bytes, box: str, vector: Vectors) -> None:
    """Record the checksum of a vector that has just been stored."""
    db.execute("INSERT OR REPLACE INTO checksums VALUES (?, ?, ?)", (digest, box, _checksum(vector)))


def verify_checksum(db: Database, digest: bytes, box: str, vector: Vectors) -> None:
    """Raise CollectionError if a vector that was read is not the one that was stored."""
    stored = db.one("SELECT checksum FROM checksums WHERE (digest, box) = (?, ?)", (digest, box))
    if stored is not None and stored != _checksum(vector):
        raise db.damaged("a vector has changed")


def _checksum(vector: Vectors) -> int:
    return zlib.crc32(vector.astype("<f4").tobytes())
