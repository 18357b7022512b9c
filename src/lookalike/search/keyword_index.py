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


class Passing:
    """The items, and the variants, that pass one filter."""

    def __init__(self, snapshot: Snapshot, cache: PostingsCache, where: Filter) -> None:
        self._snapshot = snapshot
        self._cache = cache
        self._where = where
        self._keys: Keys | None = None
        self._mask: Mask | None = None

    @property
    def keys(self) -> Keys:
        """The items' sorted keys."""
        if self._keys is None:
            self._keys = self._snapshot.index.keys(self._where) if self._where else self._cache.keys(self._snapshot)
        return self._keys

    def narrow(self, hit: TermHit) -> TermHit:
        """Return a hit with only the items that pass, and that have the word themselves or in a variant that does."""
        if not self._where or not len(hit.rows):
            return hit
        all_keys = self._cache.keys(self._snapshot)
        if self._mask is None:
            self._mask = np.isin(all_keys, self.keys, assume_unique=True)
        rows = hit.rows[self._mask[hit.rows]]
        if hit.field.of_variants and len(rows):
            rows = all_keys.searchsorted(self._with_passing_variant(hit, all_keys[rows]))
        return hit._replace(rows=rows)

    def _with_passing_variant(self, hit: TermHit, keys: Keys) -> Keys:
        schema = self._snapshot.schema
        found = [keys[:0]]
        if hit.field.name in schema.spellings:  # a held product may have a column that its table has lost
            for whole_part in self._snapshot.index.columns(schema.field(hit.field.name)):
                part = whole_part.among(keys, self._where)
                rows = part.postings.rows
                places = np.repeat(np.arange(len(part.values)), np.diff(part.postings.starts))  # of each row's value
                is_alive = np.ones(len(rows), bool) if part.alive is None else part.alive[rows]
                with_word = [place for place in np.unique(places[is_alive]) if hit.is_in(part.values[place])]
                found.append(part.keys[rows[is_alive & np.isin(places, with_word)]])
        return np.unique(np.concatenate(found))


class VisibleIndex:
    """Looks words up. Nothing that it returns depends on a field, an item or a variant that is left out."""

    def __init__(
        self, snapshot: Snapshot, cache: PostingsCache, visible: Filter, columns: Sequence[str] | None
    ) -> None:
        self._snapshot = snapshot
        self._cache = cache
        self._visible = Passing(snapshot, cache, visible)
        self._fields = _visible_fields(cache.fields, columns)
        self.roles = find_roles(sorted({field.name for field in self._fields.values()}))  # such as the title's column

    @property
    def keys(self) -> Keys:
        """The sorted keys of all items, which the rows of hits refer to."""
        return self._cache.keys(self._snapshot)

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
        if not len(keys):
            return []
        return self._narrow([TermHit(ID, number, is_prefix=False, is_whole=True, rows=self.keys.searchsorted(keys))])

    def _find(self, places: list[tuple[str, int]], *, is_prefix: bool = False, is_whole: bool = False) -> list[TermHit]:
        hits = []
        for word, number in places:
            if field := self._fields.get(number):
                rows = self._cache.rows(self._snapshot, term(number, word, is_whole=is_whole), is_prefix)
                hits.append(TermHit(field, word, is_prefix, is_whole, rows))
        return self._narrow(hits)

    def _narrow(self, hits: list[TermHit]) -> list[TermHit]:
        return [hit for hit in map(self._visible.narrow, hits) if len(hit.rows)]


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
