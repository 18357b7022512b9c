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
        self._tried: int | None = None  # the sequence number of the last change when `record` last looked
        self._recorded_to: int | None = None  # the same, when the filter was not refused
        self._unsaved: dict[int, bytes] = {}  # digests by key, while the collection cannot be written
        self._lock = threading.Lock()

    def record(self) -> None:
        """Note the items that pass now. It reads only what has changed since the last call.

        A filter that is refused has none. What cannot be written is kept in memory, and tried again later.
        """
        if not self._where:
            return
        with self._lock, suppress(FilterError, CollectionError):
            with self._db.reading():
                sequence = changes.last_sequence(self._db)
                if sequence == self._tried:
                    return
                self._tried = sequence
                self._unsaved |= self._newly_public()
                self._recorded_to = sequence
            if self._unsaved:
                self._save()

    def keys(self, keys: Sequence[int]) -> list[int]:
        """Return those of the keys whose items are public or once were, in order."""
        unsaved = self._unsaved  # taken first, since what leaves it has been written by then
        with self._db.reading():
            digests = items.digests_of(self._db, keys)
            public = self._saved(keys).union(key for key, digest in digests.items() if unsaved.get(key) == digest)
            others = np.array(sorted(digests.keys() - public), np.int64)
            if len(others):
                public.update(filter_keys(self._db, others, self._where or None).tolist())
        return sorted(public)

    def _newly_public(self) -> dict[int, bytes]:
        db = self._db
        written = items.all_keys(db) if self._recorded_to is None else changes.written_keys(db, self._recorded_to)
        unknown = written[~np.isin(written, list(self._saved(written.tolist())))]
        return items.digests_of(db, filter_keys(db, unknown, self._where).tolist())

    def _save(self) -> None:
        rows = ((self._filter, key, digest) for key, digest in self._unsaved.items())
        with self._db.writing():
            self._db.connection.executemany("INSERT OR REPLACE INTO published VALUES (?, ?, ?)", rows)
        self._unsaved = {}

    def _saved(self, keys: Sequence[int]) -> set[int]:
        rows = self._db.execute(
            """SELECT key FROM published CROSS JOIN items USING (key, digest)
            WHERE filter = ? AND key IN (SELECT value FROM json_each(?))""",
            (self._filter, to_json(keys)),
        )
        return {key for (key,) in rows}
