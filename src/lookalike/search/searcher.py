"""Answering queries: the indexes of the active space, and the lock that threads share them under."""

import functools
import math
import numbers
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from lookalike.embedding.active_model import Models
from lookalike.errors import CollectionError, ModelError, UsageError
from lookalike.filtering.conditions import Filter, Where, parse_filter
from lookalike.indexes import build
from lookalike.indexes.kinds import IndexChoice
from lookalike.indexes.local.index import LocalIndex, View
from lookalike.indexes.remote.connection import DatabaseError, Link, UnreachableError, link_to
from lookalike.indexes.remote.index import RemoteIndex
from lookalike.models.encoder import Vectors
from lookalike.models.heads import Heads
from lookalike.progress import log
from lookalike.results import Facet, Match
from lookalike.search.facets import facet
from lookalike.search.grouping import Ranking
from lookalike.search.probe_texts import probe_vectors
from lookalike.search.queries import Embedder, Query, is_by_text
from lookalike.store import spaces
from lookalike.store.database import Database
from lookalike.store.filters import filterable_columns, find_column
from lookalike.store.items import digests_of, read_items
from lookalike.store.sources import Source, merged_columns, read_sources

Result = TypeVar("Result")
_Answers = tuple[list[list[Match]], list[Vectors]]  # each query's matches, and its own vector


@dataclass(frozen=True)
class Options:
    k: int
    where: Where | None = None
    group_by: str | None = None
    min_score: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.k, numbers.Integral) or self.k < 1:
            raise UsageError(f"k is a whole number from 1 up, not {self.k!r}")
        if self.min_score is not None and math.isnan(self.min_score):
            raise UsageError("the lowest score is a number from -1 to 1")


class _State(NamedTuple):
    write: int
    space: spaces.Space
    heads: Heads
    sources: list[Source]
    choice: IndexChoice


class Searcher:
    def __init__(self, db: Database, models: Models) -> None:
        self._db, self._models = db, models
        self._indexes: dict[str, LocalIndex | RemoteIndex] = {}
        self._choice: IndexChoice | None = None  # that they were opened for
        self._checked: IndexChoice | None = None  # a database that has been compared with the store
        self._link: Link | None = None  # held, so that it stays open
        self._state: _State | None = None
        self._lock = threading.Lock()

    def view(self, by_text: bool = False) -> View:
        state = self._current()
        return View(state.space, state.heads.for_gallery(by_text))

    def views(self) -> list[View]:
        """The pictures' first. A model tuned on labels has another for texts."""
        views = [self.view(by_text) for by_text in (False, True)]
        return views if self._current().heads.are_split and self._is_searched_by_text(views[1]) else views[:1]

    def refresh(self, wait: bool = True) -> None:
        self._hold(self._current().choice)
        build.refresh(self._db, self._views_with_texts(), wait)

    def reach(self, choice: IndexChoice) -> None:
        """Raises if it names a database that is down."""
        if link := self._hold(choice):
            link.ask(lambda server: server.ping())

    def switch(self, choice: IndexChoice) -> None:
        build.switch(self._db, self._views_with_texts(), choice)

    def keep_up(self, wait: bool = True) -> None:
        """After a write, which stands even if the index cannot follow."""
        try:
            self.refresh(wait)
        except DatabaseError as error:
            self._checked = None
            log.warning("The changes are stored, and the next command sends them to the database. %s", error)
        except CollectionError as error:
            log.warning("The changes are stored, but searches are slower until the index can be written: %s", error)

    def tell_database(self) -> None:
        """After a short write. A local index waits until more have gathered."""
        if self._current().choice.url:
            self.keep_up(wait=False)

    def search(self, queries: Sequence[list[Query]], options: Options) -> list[list[Match]]:
        """Each query is a list of parts."""
        return self.search_with_vectors(queries, options)[0]

    def search_with_vectors(self, queries: Sequence[list[Query]], options: Options) -> _Answers:
        return self._mending(lambda: self._search(queries, options))

    def _search(self, queries: Sequence[list[Query]], options: Options) -> _Answers:
        db, kinds = self._db, list(map(is_by_text, queries))
        while True:
            state = self._current()
            where = self.filter(options.where)
            group_by = find_column(state.sources, options.group_by)[0] if options.group_by else "id"
            views = {by_text: View(state.space, state.heads.for_gallery(by_text)) for by_text in set(kinds)}
            with self._opening([view for view in views.values() if view.name not in self._indexes]):
                vectors = Embedder(db, state.space, state.heads, self._models)(queries)
            found: dict[int, list[Match]] = {}
            # The lock comes first, so that no thread's view is older than the index that they share.
            with self._lock, db.reading():
                if self._current().space != state.space:
                    continue  # a reindex ended meanwhile
                for by_text, view in views.items():
                    places = [place for place, kind in enumerate(kinds) if kind == by_text]
                    ranking = Ranking(
                        db, self._index(view), int(options.k), where, group_by, options.min_score, by_text
                    )
                    found |= zip(places, ranking(np.array([vectors[place] for place in places])), strict=True)
            return [found[place] for place in range(len(queries))], vectors

    def browse(self, k: int, offset: int, where: Where | None) -> tuple[list[Match], int]:
        with self._reading() as index:
            keys = index.listing().keys(self.filter(where))
            chosen = keys[offset : offset + k].tolist()
            found = read_items(self._db, chosen)
            return [found[key].as_match(0) for key in chosen], len(keys)

    def facets(self) -> list[Facet]:
        found = []
        for name in merged_columns(self._current().sources):
            with self._reading() as index:  # searches go on between columns
                if column := merged_columns(self._current().sources).get(name):
                    found.append(facet(self._db, index.listing(), name, column))
        return found

    def filter(self, where: Where | None) -> Filter:
        return parse_filter(where, filterable_columns(self._current().sources)) if where is not None else ()

    def nearest_pictures(self, vectors: Vectors, k: int) -> list[list[bytes]]:
        """For each of the backbone's vectors, the digests of its k nearest distinct pictures, or of fewer."""
        return self._mending(lambda: self._nearest_pictures(vectors, k))

    def _nearest_pictures(self, vectors: Vectors, k: int) -> list[list[bytes]]:
        with self._reading() as index:
            queries = self.view().head(vectors)
            found: list[list[bytes]] = [[] for _ in queries]
            short = list(range(len(queries)))
            for wanted in (k, 10 * k, 200 * k):  # files with the same bytes take several places
                neighbours = (
                    [own.keys.tolist() for own in index.search(queries[short], wanted, (), False)] if short else []
                )
                for place, keys in zip(short, neighbours, strict=True):
                    found[place] = list(dict.fromkeys(map(digests_of(self._db, keys).__getitem__, keys)))[:k]
                short = [
                    n
                    for n, keys in zip(short, neighbours, strict=True)
                    if len(keys) == wanted and len(found[n]) <= k // 2
                ]
            return found

    def _mending(self, search: Callable[[], Result]) -> Result:
        """A database is brought in step before the first search, and again if it turns out to have been changed."""
        if not (choice := self._current().choice).url:
            return search()
        if self._checked == choice:
            try:
                return search()
            except UnreachableError:
                self._checked = None
                raise
            except DatabaseError:
                with self._lock:
                    self._checked, self._indexes = None, {}
        try:
            self.refresh(wait=False)
        except DatabaseError:
            raise
        except CollectionError:  # the folder cannot be written, and what the database lacks is searched exactly
            pass
        self._checked = choice
        return search()

    def _hold(self, choice: IndexChoice) -> Link | None:
        self._link = link_to(choice.kind, choice.url) if choice.url else None
        return self._link

    def _views_with_texts(self) -> dict[View, build.Texts]:
        return {view: functools.partial(self._probes, view) for view in self.views()}

    @contextmanager
    def _opening(self, views: list[View]) -> Iterator[None]:
        """A new process opens the index while it loads the model. If that fails, the search meets the same fault."""

        def open_all() -> None:
            with self._lock, self._db.reading():
                for view in views:
                    if view.name in (self.view(by_text).name for by_text in (False, True)):
                        self._index(view)

        if not views:
            yield
            return
        self._repair(views)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(open_all)
            yield

    @contextmanager
    def _reading(self) -> Iterator[LocalIndex | RemoteIndex]:
        """The pictures' index, within a transaction."""
        self._repair([view for view in [self.view()] if view.name not in self._indexes])
        with self._lock, self._db.reading():
            yield self._index(self.view())

    def _current(self) -> _State:
        db, state = self._db, self._state
        write = db.one("SELECT sequence FROM state")
        if state is None or state.write != write:
            space = spaces.required_space(db)
            state = self._state = _State(
                write, space, self._models.heads(space), read_sources(db), build.read_choice(db)
            )
        return state

    def _index(self, view: View) -> LocalIndex | RemoteIndex:
        if (choice := self._current().choice) != self._choice:
            self._indexes, self._choice = {}, choice
        if view.name not in self._indexes:
            names = [self.view(by_text).name for by_text in (False, True)]
            self._indexes = {name: index for name, index in self._indexes.items() if name in names}
            self._indexes[view.name] = RemoteIndex(self._db, view, choice) if choice.url else LocalIndex(self._db, view)
        index = self._indexes[view.name]
        index.catch_up()
        return index

    def _repair(self, views: list[View]) -> None:
        """If another process is at it, or the folder cannot be written, this one searches exactly."""
        if views and not self._current().choice.url and any(build.is_wanting(self._db, view) for view in views):
            log.warning("The index is missing, stale or damaged, and is being built from the stored vectors")
            with suppress(CollectionError):
                self.refresh(wait=False)

    def _is_searched_by_text(self, view: View) -> bool:
        with suppress(ModelError, CollectionError):  # the index serves vectors even so
            return bool(view.space.model.name) and self._models.of(view.space).takes_text
        return False

    def _probes(self, view: View) -> Vectors | None:
        if view.name != self.view(by_text=True).name or not self._is_searched_by_text(view):
            return None
        return probe_vectors(self._db, self._models.of(view.space))
