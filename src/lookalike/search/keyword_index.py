"""The keyword index as one search may see it: some of the fields, of the items that pass a filter."""

import threading
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from lookalike.filtering.text import fold
from lookalike.filtering.tree import NO_FILTER, Filter
from lookalike.indexes.protocol import Keys, Mask
from lookalike.search.keyword_hits import TermHit
from lookalike.search.snapshot import Snapshot
from lookalike.sources.tables.roles import find_roles
from lookalike.store import keywords
from lookalike.store.items import keys_with_id
from lookalike.store.keyword_terms import ID, KeywordField, term
from lookalike.store.keyword_updates import read_fields
from lookalike.store.words import has_digit

Rows: TypeAlias = NDArray[np.int64]  # sorted places among all items' keys

_MIN_CACHED_ROWS = 1000  # fewer are quickly read again
_CACHED_ROWS = 8_000_000  # 64 MB


class PostingsCache:
    """What has been read of one version of the keyword index. Threads share it."""

    def __init__(self, version: int, fields: dict[int, KeywordField]) -> None:
        self.version = version
        self.fields = fields
        self._keys: Keys | None = None
        self._rows: dict[tuple[str, bool], Rows] = {}  # the most recently used last
        self._lock = threading.Lock()

    @classmethod
    def current(cls, snapshot: Snapshot, earlier: "PostingsCache | None") -> "PostingsCache":
        """Return the cache for what the transaction sees, which is the earlier one unless words have changed."""
        version = keywords.keyword_version(snapshot.db)
        if earlier and earlier.version == version:
            return earlier
        return cls(version, read_fields(snapshot.db.connection))

    def keys(self, snapshot: Snapshot) -> Keys:
        """Return the sorted keys of all items."""
        if self._keys is None:
            self._keys = snapshot.index.keys(NO_FILTER)
        return self._keys

    def rows(self, snapshot: Snapshot, term: str, is_prefix: bool) -> Rows:
        """Return the rows of the items that have a term."""
        with self._lock:
            rows = self._rows.pop((term, is_prefix), None)
        if rows is None:
            keys = keywords.keys_with_term(snapshot.db, term, is_prefix=is_prefix)
            rows = self.keys(snapshot).searchsorted(keys) if len(keys) else keys
        if len(rows) >= _MIN_CACHED_ROWS:
            with self._lock:
                self._rows[term, is_prefix] = rows
                while sum(map(len, self._rows.values())) > _CACHED_ROWS:
                    del self._rows[next(iter(self._rows))]
        return rows


class VisibleIndex:
    """Looks words up. Nothing that it returns depends on a field or an item that is left out."""

    def __init__(self, snapshot: Snapshot, cache: PostingsCache, where: Filter, columns: Sequence[str] | None) -> None:
        self._snapshot = snapshot
        self._cache = cache
        self._where = where
        self._fields = _visible_fields(cache.fields, columns)
        self.roles = find_roles(sorted({field.name for field in self._fields.values()}))  # such as the title's column
        self._passing: Keys | None = None
        self._allowed: Mask | None = None

    @property
    def keys(self) -> Keys:
        """The sorted keys of all items, which the rows of hits refer to."""
        return self._cache.keys(self._snapshot)

    @property
    def passing(self) -> Keys:
        """The sorted keys of the items that pass the filter."""
        if self._passing is None:
            self._passing = self._snapshot.index.keys(self._where) if self._where else self.keys
        return self._passing

    def find_words(self, words: Iterable[str]) -> list[TermHit]:
        """Return the hits of words, in each field that has them."""
        words = set(words)
        places = keywords.fields_with_words(self._snapshot.db, words)
        places += [(word, number) for word in words if has_digit(word) for number in self._fields]
        return self._find(sorted(places))

    def find_prefix(self, prefix: str) -> list[TermHit]:
        """Return the hits of the words that start with a prefix."""
        numbers = self._fields if has_digit(prefix) else keywords.fields_with_prefix(self._snapshot.db, prefix)
        return self._find([(prefix, number) for number in numbers], is_prefix=True)

    def find_whole(self, joined: str, *, is_prefix: bool = False) -> list[TermHit]:
        """Return the hits of the values whose words, when joined, are this text or start with it."""
        return self._find([(joined, number) for number in self._fields], is_prefix=is_prefix, is_whole=True)

    def find_number_id(self, number: str) -> list[TermHit]:
        """Return the hit of the product whose id is a number, if there is one."""
        keys = np.array(sorted(keys_with_id(self._snapshot.db, number)), np.int64)
        rows = self._pass(self.keys.searchsorted(keys)) if len(keys) else keys
        return [TermHit(ID, number, is_prefix=False, is_whole=True, rows=rows)] if len(rows) else []

    def _find(self, places: list[tuple[str, int]], *, is_prefix: bool = False, is_whole: bool = False) -> list[TermHit]:
        hits = []
        for word, number in places:
            if field := self._fields.get(number):
                rows = self._cache.rows(self._snapshot, term(number, word, is_whole=is_whole), is_prefix)
                hits.append(TermHit(field, word, is_prefix, is_whole, self._pass(rows)))
        return [hit for hit in hits if len(hit.rows)]

    def _pass(self, rows: Rows) -> Rows:
        if not self._where or not len(rows):
            return rows
        if self._allowed is None:
            self._allowed = np.isin(self.keys, self.passing, assume_unique=True)
        return rows[self._allowed[rows]]


def _visible_fields(fields: dict[int, KeywordField], columns: Sequence[str] | None) -> dict[int, KeywordField]:
    """With a list of columns, those and the ids are searched, and no path or caption, whatever a column is called."""
    if columns is None:
        return fields
    names = set(map(fold, columns))
    return {
        number: field
        for number, field in fields.items()
        if field == ID or (field.kind not in ("path", "captions") and fold(field.name) in names)
    }
