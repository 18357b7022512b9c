"""Store the choice of index and the records of the indexes, and read what indexes are built from.

The table `indexes` has a row for each local index, with a list of its segments, and one for each remote collection.
"""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lookalike.models.arrays import Vectors
from lookalike.store.database import Database
from lookalike.store.encoding import to_json, to_text
from lookalike.store.spaces import Space

Json: TypeAlias = dict[str, Any]

REGIONS_SUFFIX = " regions"  # of the names of the indexes of regions
_REMOTE_PREFIX = "remote "  # of the names of remote collections' rows
_IS_REMOTE = f"name GLOB '{_REMOTE_PREFIX}*'"


class ItemToSend(NamedTuple):
    """An item as a vector database is sent it."""

    key: int
    source: int
    id: str
    location: str
    metadata: str  # JSON
    captions: str  # JSON


def read_choice(db: Database) -> Json:
    """Return the settings of the index that was asked for. Those never given are absent."""
    return dict(json.loads(db.one("SELECT index_choice FROM state")))


def save_choice(db: Database, choice: Json) -> None:
    """Store the settings of the index that was asked for."""
    db.execute("UPDATE state SET index_choice = ?", (to_json(choice),))


def local_index_names(db: Database) -> list[str]:
    """Return the names of all local indexes."""
    return [name for (name,) in db.execute(f"SELECT name FROM indexes WHERE NOT {_IS_REMOTE}")]


def read_segments(db: Database, name: str) -> list[Json]:
    """Return the records of a local index's segments, or none if there is no such index."""
    stored = db.one("SELECT segments FROM indexes WHERE name = ?", (name,))
    return list(json.loads(stored or "[]"))


def save_segments(db: Database, name: str, segments: list[Json]) -> None:
    """Replace the records of a local index's segments."""
    db.execute("INSERT OR REPLACE INTO indexes VALUES (?, ?)", (name, to_json(segments)))


def delete_local_index(db: Database, name: str) -> None:
    """Delete the records of a local index's segments. Their folders stay."""
    db.execute("DELETE FROM indexes WHERE name = ?", (name,))


def delete_region_indexes(db: Database) -> None:
    """Delete the records of all indexes of regions. Their folders stay."""
    db.execute("DELETE FROM indexes WHERE name GLOB ?", (f"*{REGIONS_SUFFIX}",))


def read_remote_records(db: Database) -> list[Json]:
    """Return the records of all remote collections."""
    return [json.loads(stored) for (stored,) in db.execute(f"SELECT segments FROM indexes WHERE {_IS_REMOTE}")]


def has_remote_record(db: Database, name: str, record: Json) -> bool:
    """Return whether a remote collection's record is stored exactly so."""
    statement = "SELECT 1 FROM indexes WHERE (name, segments) = (?, ?)"
    return bool(db.one(statement, (_REMOTE_PREFIX + name, to_json(record))))


def save_remote_record(db: Database, name: str, record: Json) -> None:
    """Add or replace a remote collection's record."""
    db.execute("INSERT OR REPLACE INTO indexes VALUES (?, ?)", (_REMOTE_PREFIX + name, to_json(record)))


def delete_remote_record(db: Database, name: str) -> None:
    """Delete a remote collection's record. The collection stays."""
    db.execute("DELETE FROM indexes WHERE name = ?", (_REMOTE_PREFIX + name,))


def invalidate_calibrations(db: Database) -> None:
    """Have every index calibrated again by its next update, as when vectors get a model that takes texts.

    A local index is built anew. A remote collection keeps its record, without which nothing would ever drop it.
    """
    db.execute(f"DELETE FROM indexes WHERE NOT {_IS_REMOTE}")
    db.execute("UPDATE indexes SET segments = json_set(segments, '$.measured_size', 0)")


def read_items_with_vectors(db: Database, space: Space, keys: Sequence[int]) -> tuple[list[ItemToSend], Vectors]:
    """Return the items that exist among the keys, and their vectors in the same order."""
    rows = db.execute(
        """SELECT key, source, id, location, metadata, captions, vector
        FROM catalogue CROSS JOIN vectors USING (digest, box)
        WHERE key IN (SELECT value FROM json_each(?)) AND space = ?""",
        (to_json(keys), space.id),
    )
    items = []
    blobs = []
    for key, source, item_id, location, metadata, captions, vector in rows:
        items.append(ItemToSend(key, source, to_text(item_id), to_text(location), metadata, captions))
        blobs.append(vector)
    return items, np.frombuffer(b"".join(blobs), "<f4").reshape(-1, space.dimensions)


def sample_captions(db: Database, limit: int) -> list[str]:
    """Return the first captions of some items. They are picked by their pictures' hashes, so always alike."""
    rows = db.execute("SELECT captions FROM items WHERE captions != '[]' ORDER BY substr(digest, -8) LIMIT ?", (limit,))
    return [json.loads(captions)[0] for (captions,) in rows]


def largest_key(db: Database) -> int:
    """Return the largest key, which bounds the number of items and is found at once. It is 0 if there are none."""
    return int(db.one("SELECT coalesce(max(key), 0) FROM items"))
