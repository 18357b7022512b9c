"""What is known about pairs: verdicts on pictures by their content, and users' marks on items by their keys."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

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


def read_signatures(db: Database, version: int) -> dict[bytes, tuple[bytes, bool]]:
    """For each picture that has been looked at: its signature, and whether its candidates have been compared."""
    rows = db.execute("SELECT digest, signature, is_checked FROM signatures WHERE version = ?", (version,))
    return {digest: (signature, bool(is_checked)) for digest, signature, is_checked in rows}


def save_signatures(db: Database, version: int, signatures: Iterable[tuple[bytes, NDArray[Any]]]) -> None:
    rows = ((digest, version, signature.astype("<f2").tobytes()) for digest, signature in signatures)
    db.connection.executemany("INSERT OR REPLACE INTO signatures VALUES (?, ?, ?, 0)", rows)


def as_signatures(blobs: Iterable[bytes], width: int) -> NDArray[np.float32]:
    return np.frombuffer(b"".join(blobs), "<f2").reshape(-1, width).astype(np.float32)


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
