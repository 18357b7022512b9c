"""Items by their pictures' content, and the signatures and verdicts that finding duplicates keeps."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from lookalike.store.database import Database
from lookalike.store.encoding import to_text

_VERDICT = "kind, cropped, covered, greyed, changes, derived, evidence"
_IS_READY_VECTOR = "source IN (SELECT id FROM sources WHERE kind = 'vectors')"


class ItemFile(NamedTuple):
    """Where an item's picture was read from."""

    key: int
    source: int
    location: str
    stamp: str


def one_item_per_digest(db: Database) -> list[tuple[bytes, int, str]]:
    """Return each digest with an item's key and location. An item with no box is preferred."""
    rows = db.execute(
        f"""SELECT digest, key, location, min(length(box)) FROM items
        WHERE NOT {_IS_READY_VECTOR} GROUP BY digest ORDER BY key"""
    )
    return [(digest, key, to_text(location)) for digest, key, location, _ in rows]


def items_with_digest(db: Database, digest: bytes) -> list[ItemFile]:
    """Return the items whose files had these bytes, by key."""
    rows = db.execute("SELECT key, source, location, stamp FROM items WHERE digest = ? ORDER BY key", (digest,))
    return [ItemFile(key, source, to_text(location), stamp) for key, source, location, stamp in rows]


def repeated_digests(db: Database) -> list[bytes]:
    """Return the digests that items have at more than one location."""
    rows = db.execute("SELECT digest FROM items GROUP BY digest HAVING count(DISTINCT location) > 1")
    return [digest for (digest,) in rows]


def count_ready_vectors(db: Database) -> int:
    """Count the items whose pictures were never read."""
    return int(db.one(f"SELECT count(*) FROM items WHERE {_IS_READY_VECTOR}"))


def find_verdict(db: Database, first: bytes, second: bytes, version: int) -> tuple[int, ...] | None:
    """Return the numbers of a pair's verdict, if it is stored. `first` is the lesser name."""
    statement = f"SELECT {_VERDICT} FROM verdicts WHERE (first, second, version) = (?, ?, ?)"
    return db.execute(statement, (first, second, version)).fetchone()  # type: ignore[no-any-return]


def save_verdicts(db: Database, version: int, verdicts: Iterable[tuple[Any, ...]]) -> None:
    """Store rows of two names and the numbers of their verdict."""
    statement = f"INSERT OR REPLACE INTO verdicts (version, first, second, {_VERDICT}) VALUES ({version}{', ?' * 9})"
    db.connection.executemany(statement, verdicts)


def matching_pairs(db: Database, version: int, min_kind: int) -> list[tuple[bytes, bytes]]:
    """Return the pairs whose verdict is at least of that kind."""
    # `kind > 0` lets SQLite use the partial index.
    statement = "SELECT first, second FROM verdicts WHERE kind > 0 AND kind >= ? AND version = ?"
    return db.execute(statement, (min_kind, version)).fetchall()


def read_signatures(db: Database, version: int) -> dict[bytes, bytes]:
    """Return the stored signatures by their pictures' names."""
    return dict(db.execute("SELECT digest, signature FROM signatures WHERE version = ?", (version,)))


def save_signatures(db: Database, version: int, signatures: Mapping[bytes, bytes]) -> None:
    """Store signatures, and note their pictures as unchecked."""
    db.connection.executemany(f"INSERT OR REPLACE INTO signatures VALUES (?, {version}, ?, 0)", signatures.items())


def unchecked_digests(db: Database) -> set[bytes]:
    """Return the pictures whose candidates have not all been compared."""
    return {digest for (digest,) in db.execute("SELECT digest FROM signatures WHERE NOT is_checked")}


def mark_checked(db: Database, digests: Iterable[bytes]) -> None:
    """Note that all candidates of these pictures have been compared."""
    rows = ((digest,) for digest in digests)
    db.connection.executemany("UPDATE signatures SET is_checked = 1 WHERE digest = ?", rows)
