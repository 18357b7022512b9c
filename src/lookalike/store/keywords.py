"""Read the keyword index: which fields have a word, and which items have a term.

The vocabulary holds each word without digits that a field has ever had. Only FTS5 says whether an item has it now.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from lookalike.store.database import Database
from lookalike.store.encoding import to_json

_LAST_CHARACTER = "\U0010ffff"


def keyword_version(db: Database) -> int:
    """Return a number that changes when an item is added or removed, or its words change."""
    return int(db.one("SELECT version FROM keyword_state"))


def fields_with_words(db: Database, words: Iterable[str]) -> list[tuple[str, int]]:
    """Return each of the words with the number of each field that may have it."""
    statement = "SELECT word, field FROM keyword_vocabulary WHERE word IN (SELECT value FROM json_each(?))"
    return db.execute(statement, (to_json(list(words)),)).fetchall()


def fields_with_prefix(db: Database, prefix: str) -> list[int]:
    """Return the numbers of the fields that may have a word with a prefix."""
    statement = "SELECT DISTINCT field FROM keyword_vocabulary WHERE word BETWEEN ? AND ?"
    return [field for (field,) in db.execute(statement, (prefix, prefix + _LAST_CHARACTER))]


def count_with_term(db: Database, term: str, at_most: int) -> int:
    """Count the items that have a term. Counting stops at `at_most`."""
    statement = "SELECT count(*) FROM (SELECT 1 FROM keywords WHERE keywords MATCH ? LIMIT ?)"
    return int(db.one(statement, (f'"{term}"', at_most)))


def keys_with_term(db: Database, term: str, *, is_prefix: bool = False) -> NDArray[np.int64]:
    """Return the sorted keys of the items that have a term. It holds only letters and digits, so needs no escaping."""
    query = f'"{term}"*' if is_prefix else f'"{term}"'
    # One text for all the keys is much quicker to fetch than a row for each.
    keys = db.one("SELECT group_concat(rowid, ' ') FROM keywords WHERE keywords MATCH ?", (query,))
    return np.sort(np.fromstring(keys or "", np.int64, sep=" "), kind="stable")
