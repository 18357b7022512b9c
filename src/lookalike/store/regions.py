"""The vectors of parts of pictures. They are stored like those of whole pictures, but quantised."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lookalike.images.boxes import Box
from lookalike.models.arrays import Vectors
from lookalike.store.changes import select_written
from lookalike.store.database import Database
from lookalike.store.encoding import to_json
from lookalike.store.indexes import delete_region_indexes
from lookalike.store.quantised import Quantised, quantise, quantised_type
from lookalike.store.spaces import Space

REGIONS_PER_PICTURE = 4  # quantised, they take as much room as the whole picture's vector
_READ_BATCH = 1024

_OF_ITEMS = "FROM items CROSS JOIN regions USING (digest, box) WHERE space = ?"


class Regions(NamedTuple):
    """The parts of one picture that have vectors of their own."""

    boxes: list[Box]  # in the pixels of the upright picture
    vectors: Vectors  # (regions, dimensions)


class ItemRegions(NamedTuple):
    """The regions of some items."""

    keys: list[int]
    boxes: list[list[Box]]
    vectors: Quantised  # (items, regions)


def switch_regions(db: Database, space: Space, on: bool) -> Space:
    """Have the active space's pictures matched by their regions, or delete those. Return the space as it then is."""
    if on != space.has_regions:
        db.execute("UPDATE spaces SET has_regions = ? WHERE id = ?", (on, space.id))
        delete_region_indexes(db)
    if not on:
        db.execute("DELETE FROM regions WHERE space = ?", (space.id,))
    return replace(space, has_regions=on)


def save_regions(db: Database, space: Space, digest: bytes, box: str, regions: Regions) -> bool:
    """Store a picture's regions unless it has some. Return whether they are new."""
    values = (space.id, digest, box, to_json(regions.boxes), quantise(regions.vectors).tobytes())
    if not db.execute("INSERT OR IGNORE INTO regions VALUES (?, ?, ?, ?, ?)", values).rowcount:
        return False
    # An item whose picture could not be read when regions were turned on gets them late. Indexes must learn of that.
    db.execute(
        """INSERT OR REPLACE INTO changes SELECT key, sequence FROM state
        CROSS JOIN spaces ON spaces.id = state.space CROSS JOIN items
        WHERE spaces.id = ? AND has_regions AND (digest, box) = (?, ?)""",
        (space.id, digest, box),
    )
    return True


def has_regions(db: Database, space: Space, digest: bytes, box: str) -> bool:
    """Return whether a picture's regions are stored."""
    return bool(db.one("SELECT 1 FROM regions WHERE (space, digest, box) = (?, ?, ?)", (space.id, digest, box)))


def item_regions(db: Database, space: Space, keys: Sequence[int]) -> ItemRegions:
    """Return the regions of those of the items that have any."""
    statement = f"SELECT key, boxes, vectors {_OF_ITEMS} AND key IN (SELECT value FROM json_each(?))"
    rows = db.execute(statement, (space.id, to_json(keys))).fetchall()
    return ItemRegions(
        keys=[key for key, _, _ in rows],
        boxes=[[Box(*corners) for corners in json.loads(boxes)] for _, boxes, _ in rows],
        vectors=_unpack(db, space, [blob for _, _, blob in rows]),
    )


def read_regions(db: Database, space: Space, since: int = 0) -> Iterator[tuple[list[int], Quantised]]:
    """Yield the keys and region vectors of the items written after the sequence number `since`, in batches, by key."""
    statement = f"SELECT key, vectors {_OF_ITEMS}"
    cursor = select_written(db, statement, (space.id,), since)
    while rows := cursor.fetchmany(_READ_BATCH):
        yield [key for key, _ in rows], _unpack(db, space, [blob for _, blob in rows])


def _unpack(db: Database, space: Space, blobs: Sequence[bytes]) -> Quantised:
    """Return (pictures, regions). A vector that has lost its unit length shows that the store is damaged."""
    vector_type = quantised_type(space.dimensions)
    if any(len(blob) != REGIONS_PER_PICTURE * vector_type.itemsize for blob in blobs):
        raise db.damaged("a region's vector has changed")
    vectors = np.frombuffer(b"".join(blobs), vector_type).reshape(len(blobs), REGIONS_PER_PICTURE)
    squared_codes = np.einsum("...i,...i", vectors["codes"], vectors["codes"], dtype=np.float32)
    if not np.allclose(np.sqrt(squared_codes) * vectors["scale"], 1, atol=0.01):
        raise db.damaged("a region's vector has changed")
    return vectors
