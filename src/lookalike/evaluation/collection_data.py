"""What evaluation reads of a collection's store: its marks, and enough of its files to do without them."""

import os
from contextlib import closing
from dataclasses import dataclass

from lookalike.collection import Collection
from lookalike.datasets.pairs import Comparison
from lookalike.sources.entries import Entry
from lookalike.store import feedback, items, spaces
from lookalike.store.database import Database
from lookalike.store.indexed_files import IndexedFile, read_indexed_files
from lookalike.store.schema import MARKED_PICTURES


@dataclass(frozen=True)
class CollectionData:
    """One consistent reading of a collection."""

    marks: list[Comparison]
    files: dict[tuple[str, str], IndexedFile]  # by path and box
    speed: str  # of its model


def read_collection(collection: Collection) -> CollectionData:
    """Read the collection's store, and none of its pictures."""
    with closing(Database(str(collection.folder))) as db, db.reading():
        return CollectionData(_read_marks(db), read_indexed_files(db), spaces.required_space(db).model.speed)


def _read_marks(db: Database) -> list[Comparison]:
    marks = feedback.read_relevance(db)
    found = items.read_items(db, [key for mark in marks for key in (mark.query, mark.item) if isinstance(key, int)])
    comparisons = []
    for row, mark in enumerate(marks, 1):
        query = (
            found[mark.query] if isinstance(mark.query, int) else os.path.join(db.folder, MARKED_PICTURES, mark.query)
        )
        comparisons.append(Comparison(_as_entry(query, row), _as_entry(found[mark.item], row), mark.is_same))
    return comparisons


def _as_entry(picture: items.Item | str, row: int) -> Entry:
    """Return one side of a mark. An item keeps its path and box, by which its stored vector is found."""
    if isinstance(picture, str):
        return Entry(id=picture, location=picture, metadata={}, row=row)
    return Entry(id=picture.path, location=picture.path, metadata={}, box=str(picture.box or ""), row=row)
