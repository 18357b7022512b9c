"""What the store remembers of each item's file, which identifies its vector when the file cannot be read."""

from typing import NamedTuple

from lookalike.store.database import Database
from lookalike.store.encoding import to_text
from lookalike.store.pictures import path_of


class IndexedFile(NamedTuple):
    """A file as it was when it was indexed."""

    digest: bytes
    stamp: str


def read_indexed_files(db: Database) -> dict[tuple[str, str], IndexedFile]:
    """Return every item's file, by its path and box."""
    rows = db.execute("SELECT location, box, digest, stamp FROM items")
    return {(path_of(db, to_text(location)), box): IndexedFile(digest, stamp) for location, box, digest, stamp in rows}
