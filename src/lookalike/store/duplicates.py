"""What is known about pairs: verdicts on pictures by their content, and users' marks on items by their keys."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from lookalike.store.database import Database

NOT_DUPLICATES = "not duplicates"


def find_verdict(db: Database, first: bytes, second: bytes, version: int) -> tuple[int, ...] | None:
    """`first` is the lesser."""
    statement = "SELECT kind, cropped, covered, greyed FROM verdicts WHERE (first, second, version) = (?, ?, ?)"
    return db.execute(statement, (first, second, version)).fetchone()  # type: ignore[no-any-return]


def save_verdicts(db: Database, version: int, verdicts: Iterable[tuple[Any, ...]]) -> None:
    db.connection.executemany(f"INSERT OR REPLACE INTO verdicts VALUES (?, ?, {version}, ?, ?, ?, ?)", verdicts)


def matching_pairs(db: Database, version: int, least: int) -> Iterator[tuple[bytes, bytes]]:
    return db.execute(
        "SELECT first, second FROM verdicts WHERE kind > 0 AND kind >= ? AND version = ?", (least, version)
    )


def read_signatures(db: Database, version: int) -> dict[bytes, bytes]:
    return dict(db.execute("SELECT digest, signature FROM signatures WHERE version = ?", (version,)))


def save_signatures(db: Database, version: int, signatures: Mapping[bytes, bytes]) -> None:
    db.connection.executemany(f"INSERT OR REPLACE INTO signatures VALUES (?, {version}, ?, 0)", signatures.items())


def unchecked(db: Database) -> set[bytes]:
    """The pictures whose candidates have not all been compared."""
    return {digest for (digest,) in db.execute("SELECT digest FROM signatures WHERE NOT is_checked")}


def mark_checked(db: Database, digests: Iterable[bytes]) -> None:
    db.connection.executemany("UPDATE signatures SET is_checked = 1 WHERE digest = ?", ((one,) for one in digests))


def save_marks(db: Database, kind: str, pairs: Iterable[tuple[int, int]]) -> None:
    db.connection.executemany("INSERT OR IGNORE INTO marks VALUES (?, ?, ?)", ((kind, *sorted(pair)) for pair in pairs))


def drop_marks(db: Database, kind: str, pairs: Iterable[tuple[int, int]]) -> None:
    rows = ((kind, *sorted(pair)) for pair in pairs)
    db.connection.executemany("DELETE FROM marks WHERE (kind, first, second) = (?, ?, ?)", rows)


def read_marks(db: Database, kind: str) -> set[tuple[int, int]]:
    """Pairs of keys, the lesser first."""
    return set(db.execute("SELECT first, second FROM marks WHERE kind = ?", (kind,)))


def hand_on_marks(db: Database, leaving: int, heir: int, is_identical: bool) -> None:
    """What was said of a file holds for the one that is kept in its place. A lesson of the heir's own stands."""
    for query, item, same in db.execute("SELECT * FROM lessons WHERE ?1 IN (query, item)", (leaving,)).fetchall():
        pair = [heir if one == leaving else one for one in (query, item)]
        if pair[0] != pair[1]:
            ordered = sorted(pair) if isinstance(query, int) else pair
            db.execute("INSERT OR IGNORE INTO lessons VALUES (?, ?, ?)", (*ordered, same))
    if is_identical:
        rows = db.execute("SELECT kind, first + second - ?1 FROM marks WHERE ?1 IN (first, second)", (leaving,))
        for kind, other in rows.fetchall():
            save_marks(db, kind, [(heir, other)] * (other != heir))


def count_lessons(db: Database) -> dict[str, int]:
    counts = dict(db.execute("SELECT same, count(*) FROM lessons WHERE item IN (SELECT key FROM items) GROUP BY same"))
    return {"same": counts.get(1, 0), "different": counts.get(0, 0)}
