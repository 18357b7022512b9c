"""Remember which pictures have been public, so that "more like" a sold-out product works and a draft stays unknown."""

import hashlib
import threading
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from lookalike.errors import CollectionError, FilterError
from lookalike.store import changes, items
from lookalike.store.database import Database
from lookalike.store.encoding import to_blob, to_json
from lookalike.store.filters import filter_keys


class PublicItems:
    """The items that pass a public filter, or did at some time while they had the picture that they have now.

    Each filter has a record of its own, so two shop fronts on one collection learn nothing of each other's products.
    """

    def __init__(self, db: Database, where: Sequence[str]) -> None:
        self._db = db
        self._where = list(where)
        self._filter = hashlib.sha256(to_blob(to_json(sorted(where)))).digest()[:16]
        self._sequence: int | None = None  # of the last change that has been looked at
        self._lock = threading.Lock()

    def record(self) -> None:
        """Note the items that pass now. It reads only what has changed since the last call.

        While the filter is refused or the collection cannot be written, it notes nothing.
        """
        if not self._where:
            return
        with self._lock, suppress(FilterError, CollectionError):
            with self._db.reading():
                sequence = changes.last_sequence(self._db)
                if sequence == self._sequence:
                    return
                new = self._newly_public()
            if new:
                with self._db.writing():
                    self._db.connection.executemany("INSERT OR REPLACE INTO published VALUES (?, ?, ?)", new)
            self._sequence = sequence

    def keys(self, keys: Sequence[int]) -> list[int]:
        """Return those of the keys whose items are public or once were, in order."""
        with self._db.reading():
            existing = np.array(sorted(items.digests_of(self._db, keys)), np.int64)
            public_now = filter_keys(self._db, existing, self._where or None).tolist()
            return sorted(self._recorded(keys).union(public_now))

    def _newly_public(self) -> list[tuple[bytes, int, bytes]]:
        db = self._db
        written = items.all_keys(db) if self._sequence is None else changes.written_keys(db, self._sequence)
        unrecorded = written[~np.isin(written, list(self._recorded(written.tolist())))]
        passing = filter_keys(db, unrecorded, self._where).tolist()
        return [(self._filter, key, digest) for key, digest in items.digests_of(db, passing).items()]

    def _recorded(self, keys: Sequence[int]) -> set[int]:
        rows = self._db.execute(
            """SELECT key FROM published CROSS JOIN items USING (key, digest)
            WHERE filter = ? AND key IN (SELECT value FROM json_each(?))""",
            (self._filter, to_json(keys)),
        )
        return {key for (key,) in rows}
