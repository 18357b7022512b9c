"""The keyword index as one search may see it: some of the fields, of the items that pass a filter."""

import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lookalike.filtering.text import fold
from lookalike.filtering.tree import NO_FILTER, Filter
from lookalike.indexes.protocol import Keys, Mask
from lookalike.search.keyword_hits import TermHit
from lookalike.search.snapshot import Snapshot
from lookalike.sources.tables.roles import find_roles
from lookalike.store import keywords
from lookalike.store.changes import last_sequence
from lookalike.store.items import keys_with_id
from lookalike.store.keyword_terms import ID, KeywordField, term
from lookalike.store.keyword_updates import read_fields
from lookalike.store.words import has_digit

Rows: TypeAlias = NDArray[np.int64]  # sorted places among all items' keys

_MIN_ATTRIBUTE = 3  # items
_MIN_CACHED_ROWS = 1000  # fewer are quickly read again
_CACHED_ARRAYS = 1000
_CACHED_BYTES = 128 * 1024**2


class PostingsCache:
    """What has been read of one version of the keyword index, and of recent filters. Threads share it."""

    def __init__(self, version: int, fields: dict[int, KeywordField]) -> None:
        self.version = version
        self.fields = fields
        self._keys: Keys | None = None
        self._arrays: dict[Hashable, NDArray[Any]] = {}  # the most recently used last
        self._bytes = 0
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

        def read() -> Rows:
            keys = keywords.keys_with_term(snapshot.db, term, is_prefix=is_prefix)
            return self.keys(snapshot).searchsorted(keys) if len(keys) else keys

        return self._remembered((term, is_prefix), read)

    def mask(self, snapshot: Snapshot, where: Filter) -> Mask:
        """Return for each item whether it passes a filter."""
        return self._remembered(
            (where.root, last_sequence(snapshot.db)),
            lambda: np.isin(self.keys(snapshot), snapshot.index.keys(where), assume_unique=True),
        )

    def _remembered(self, name: Hashable, read: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        with self._lock:
            if name in self._arrays:
                self._arrays[name] = self._arrays.pop(name)
                return self._arrays[name]
        array = read()
        with self._lock:
            if len(array) >= _MIN_CACHED_ROWS and name not in self._arrays:
                self._arrays[name] = array
                self._bytes += array.nbytes
            while self._bytes > _CACHED_BYTES or len(self._arrays) > _CACHED_ARRAYS:
                self._bytes -= self._arrays.pop(next(iter(self._arrays))).nbytes
        return array


class Passing:
    """The items, and the variants, that pass one filter."""

    def __init__(self, snapshot: Snapshot, cache: PostingsCache, where: Filter) -> None:
        self._snapshot = snapshot
        self._cache = cache
        self._where = where
        self._mask: Mask | None = None

    @property
    def mask(self) -> Mask | None:
        """Whether each item passes, or None if there is no filter."""
        if self._where and self._mask is None:
            self._mask = self._cache.mask(self._snapshot, self._where)
        return self._mask

    def count(self) -> int:
        """Count the items."""
        return len(self._cache.keys(self._snapshot)) if self.mask is None else int(np.count_nonzero(self.mask))

    def sample(self, size: int) -> Keys:
        """Return the keys of at most so many of the items, evenly spaced."""
        keys = self._cache.keys(self._snapshot)
        step = self.count() // size + 1
        return keys[::step] if self.mask is None else keys[np.flatnonzero(self.mask)[::step]]

    def narrow(self, hit: TermHit) -> TermHit:
        """Return a hit with only the items that pass, and that have the word themselves or in a variant that does."""
        if not len(hit.rows) or self.mask is None:
            return hit
        all_keys = self._cache.keys(self._snapshot)
        rows = hit.rows.compress(self.mask[hit.rows])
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
        roles = find_roles(sorted({field.name for field in self._fields.values()}))
        self.title = roles.get("title", "text")  # the names of these columns
        self.description = roles.get("description")
        # If not, an item with none of a query's words may be a photo from a folder, of which no column speaks.
        self.is_one_catalogue = columns is not None or len(snapshot.schema.source_names) == 1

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

    def is_attribute(self, hit: TermHit) -> bool:
        """Return whether a word is all of its column's value for several items, as a colour or a category is."""
        if hit.is_prefix or hit.field.kind != "text" or hit.field.name == self.title:
            return False
        [number] = (number for number, field in self._fields.items() if field == hit.field)
        if self._visible.mask is None:
            whole = term(number, hit.word, is_whole=True)
            return keywords.count_with_term(self._snapshot.db, whole, _MIN_ATTRIBUTE) == _MIN_ATTRIBUTE
        return any(len(whole.rows) >= _MIN_ATTRIBUTE for whole in self._find([(hit.word, number)], is_whole=True))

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
