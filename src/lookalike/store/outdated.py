"""The pictures whose facts and colours an earlier release read, and which `index` has yet to read again."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from lookalike.store.database import Database
from lookalike.store.encoding import to_json, to_text

_OF_SOURCES = """FROM items WHERE key > ?1 AND digest IN outdated AND source IN (SELECT value FROM json_each(?2))"""


class OutdatedItem(NamedTuple):
    """An item that shows such a picture."""

    location: str
    box: str
    digest: bytes
    stamp: str
    source: int


def count_outdated(db: Database, sources: Sequence[int]) -> int:
    """Count what `outdated_items` yields. It costs nothing once all pictures have been read."""
    if not db.one("SELECT 1 FROM outdated"):
        return 0
    return int(db.one(f"SELECT count(*) {_OF_SOURCES}", (0, to_json(sources))))


def outdated_items(db: Database, sources: Sequence[int]) -> Iterator[OutdatedItem]:
    """Yield these sources' items whose pictures are outdated. The caller may commit between them."""
    statement = f"SELECT key, location, box, digest, stamp, source {_OF_SOURCES} ORDER BY key"
    for _, location, *rest in db.paginate(statement, to_json(sources)):
        yield OutdatedItem(to_text(location), *rest)


def add_facts(db: Database, digest: bytes, facts: dict[str, Any]) -> None:
    """Give a stored picture these facts. If any is new, indexes learn that its items have changed."""
    statement = "UPDATE pictures SET facts = json_patch(facts, ?2) WHERE digest = ?1 AND json_patch(facts, ?2) != facts"
    if db.execute(statement, (digest, to_json(facts))).rowcount:
        _log_change(db, digest)


def drop_vectors(db: Database, digest: bytes, box: str) -> None:
    """Delete a picture's vectors in every space. The caller stores the active space's new ones before it commits."""
    for table in ("vectors", "regions"):
        statement = f"DELETE FROM {table} WHERE space IN (SELECT id FROM spaces) AND (digest, box) = (?, ?)"
        db.execute(statement, (digest, box))
    _log_change(db, digest)


def mark_current(db: Database, digest: bytes) -> None:
    """Record that a picture needs no more reading."""
    db.execute("DELETE FROM outdated WHERE digest = ?", (digest,))


def _log_change(db: Database, digest: bytes) -> None:
    statement = "INSERT OR REPLACE INTO changes SELECT key, sequence FROM state CROSS JOIN items WHERE digest = ?"
    db.execute(statement, (digest,))
