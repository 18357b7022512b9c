"""Run queries against a collection's indexes, from any number of threads, and keep those indexes up to date."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from lookalike.embedding.active_model import ModelLoader
from lookalike.errors import CollectionError, ModelError
from lookalike.filtering.columns import Schema
from lookalike.filtering.tree import NO_FILTER
from lookalike.indexes import build
from lookalike.indexes.backend import Backend
from lookalike.indexes.gallery import Gallery
from lookalike.indexes.kinds import IndexChoice
from lookalike.indexes.protocol import Index
from lookalike.models.arrays import Vectors
from lookalike.models.heads import Heads
from lookalike.progress import log
from lookalike.search.keywords import KeywordMatcher
from lookalike.search.probe_texts import embed_probe_texts
from lookalike.search.snapshot import Snapshot
from lookalike.store import spaces
from lookalike.store.changes import last_write
from lookalike.store.database import Database
from lookalike.store.filters import read_schema
from lookalike.store.items import digests_of
from lookalike.store.sources import read_sources

Prepared = TypeVar("Prepared")
Result = TypeVar("Result")

_OVERSAMPLING = (1, 10, 200)  # times k neighbours are tried in turn, since identical files each take a place


@dataclass(frozen=True)
class _State:
    """The collection's settings as of one write."""

    write: int
    space: spaces.Space
    heads: Heads
    schema: Schema
    backend: Backend

    def gallery(self, by_text: bool) -> Gallery:
        return Gallery(self.space, self.heads.for_gallery(by_text))

    def has_same_indexes(self, other: "_State") -> bool:
        return self is other or (self.space, self.backend.choice) == (other.space, other.backend.choice)


class Searcher:
    """Answers each search from one transaction of the store. Searches in several threads run side by side."""

    def __init__(self, db: Database, models: ModelLoader) -> None:
        self._db = db
        self._models = models
        self.keywords = KeywordMatcher(models)
        self._latest: _State | None = None
        self._state_lock = threading.Lock()  # so that threads end up with one back end, and share its indexes
        self._next_backend: Backend | None = None  # held, so that what it has opened stays open for the next

    def read(
        self,
        by_text: bool,
        prepare: Callable[[spaces.Space, Heads, Schema], Prepared],
        work: Callable[[Snapshot, Prepared], Result],
    ) -> Result:
        """Return what `work` gives within one transaction. Both functions may be called more than once.

        `prepare` runs before the transaction, while the index is loading, so it is the place to embed queries.
        """
        return self._state().backend.run_search(partial(self._read, by_text, prepare, work), self._repair)

    def read_listing(
        self,
        prepare: Callable[[spaces.Space, Heads, Schema], Prepared],
        work: Callable[[Snapshot, Prepared], Result],
    ) -> Result:
        """As `read`, for work that searches no vectors. It succeeds while a vector database is down."""
        return self._read(False, prepare, work)

    def nearest_pictures(self, vectors: Vectors, k: int) -> list[list[bytes]]:
        """Return for each of the backbone's vectors the digests of its k nearest distinct pictures, or of fewer."""
        return self._state().backend.run_search(partial(self._nearest_pictures, vectors, k), self._repair)

    def gallery(self, by_text: bool = False) -> Gallery:
        """Return the gallery that pictures search, or the one that texts do."""
        return self._state().gallery(by_text)

    def update_indexes(self, wait: bool = True) -> None:
        """Update the indexes after a write. If they cannot follow, the write stands and the user is warned."""
        backend = self._state().backend
        try:
            build.update(self._db, backend, self._indexed_galleries(), self._probe_texts, wait)
        except CollectionError as error:
            log.warning("%s %s", backend.stale_notice, error)

    def update_after_short_write(self) -> None:
        """Update the indexes after a short write, if they are of a kind that follows those."""
        if self._state().backend.follows_short_writes:
            self.update_indexes(wait=False)

    def ping(self, choice: IndexChoice) -> None:
        """Raise if the indexes of this choice cannot be reached."""
        self._next_backend = build.make_backend(self._db, choice)
        self._next_backend.ping()

    def switch_index(self, choice: IndexChoice) -> None:
        """Build or check the indexes of this choice, and use them from then on."""
        self._next_backend = build.make_backend(self._db, choice)
        build.switch(self._db, self._next_backend, self._indexed_galleries(), self._probe_texts)
        self._state()  # lets go of the back end that was left

    def _read(
        self,
        by_text: bool,
        prepare: Callable[[spaces.Space, Heads, Schema], Prepared],
        work: Callable[[Snapshot, Prepared], Result],
    ) -> Result:
        while True:
            before = self._state()
            gallery = before.gallery(by_text)
            with before.backend.preloading([gallery], self._repair):
                prepared = prepare(before.space, before.heads, before.schema)
            index = before.backend.open(gallery)
            with self._db.reading():
                state = self._state()
                if state.has_same_indexes(before):  # else a reindex has ended meanwhile
                    return work(Snapshot(self._db, state.schema, gallery, index, by_text), prepared)

    def _nearest_pictures(self, vectors: Vectors, k: int) -> list[list[bytes]]:
        with self._reading_pictures() as (state, index):
            queries = state.gallery(by_text=False).head(vectors)
            found: list[list[bytes]] = [[] for _ in queries]
            pending = list(range(len(queries)))
            for factor in _OVERSAMPLING:
                if not pending:
                    break
                nearest = index.search(queries[pending], factor * k, NO_FILTER, by_text=False)
                crowded_out = []
                for number, neighbours in zip(pending, nearest, strict=True):
                    keys = neighbours.keys.tolist()
                    digests = digests_of(self._db, keys)
                    distinct = list(dict.fromkeys(digests[key] for key in keys))
                    found[number] = distinct[:k]
                    if len(keys) == factor * k and len(distinct) <= k // 2:
                        crowded_out.append(number)
                pending = crowded_out
            return found

    @contextmanager
    def _reading_pictures(self) -> Iterator[tuple[_State, Index]]:
        """Begin a transaction, and yield its state and the index of whole pictures."""
        while True:
            before = self._state()
            gallery = before.gallery(by_text=False).whole()
            with before.backend.preloading([gallery], self._repair):
                index = before.backend.open(gallery)
            with self._db.reading():
                state = self._state()
                if state.has_same_indexes(before):
                    yield state, index
                    return

    def _state(self) -> _State:
        """Return the state that the thread's transaction sees, or outside one the latest."""
        while True:
            write = last_write(self._db)
            latest = self._latest
            if latest and latest.write == write:
                return latest
            space = spaces.required_space(self._db)
            heads = self._models.heads(space)
            schema = read_schema(self._db, read_sources(self._db))
            choice = build.read_choice(self._db)
            if last_write(self._db) == write:  # outside a transaction, another write may have come between
                break
        with self._state_lock:
            latest = self._latest
            if latest and (latest.space, latest.backend.choice) == (space, choice):
                backend = latest.backend
            else:
                backend = build.make_backend(self._db, choice)
            state = _State(write, space, heads, schema, backend)
            self._latest = state
        return state

    def _repair(self) -> None:
        build.update(self._db, self._state().backend, self._indexed_galleries(), self._probe_texts, wait=False)

    def _indexed_galleries(self) -> list[Gallery]:
        """Return the galleries that need an index: the pictures', and with a model tuned on labels the texts'."""
        state = self._state()
        galleries = [state.gallery(by_text=False)]
        if state.heads.are_split and self._takes_text(state.space):
            galleries.append(state.gallery(by_text=True))
        return galleries

    def _takes_text(self, space: spaces.Space) -> bool:
        with suppress(ModelError, CollectionError):  # without its model, an index still serves vectors
            return bool(space.model.name) and self._models.for_space(space).takes_text
        return False

    def _probe_texts(self, gallery: Gallery) -> Vectors | None:
        if gallery.name != self.gallery(by_text=True).name or not self._takes_text(gallery.space):
            return None
        return embed_probe_texts(self._db, self._models.for_space(gallery.space))
