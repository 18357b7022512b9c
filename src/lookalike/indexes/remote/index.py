"""An index in a database. What the database has not yet been told is searched here, exactly, so no result is stale."""

import numpy as np

from lookalike.filtering.conditions import Filter
from lookalike.indexes.kinds import IndexChoice
from lookalike.indexes.listings import Listing, StoreListing
from lookalike.indexes.local.index import Tail, View
from lookalike.indexes.protocol import Neighbours
from lookalike.indexes.remote import recall, records
from lookalike.indexes.remote.client import Clauses
from lookalike.indexes.remote.connection import DatabaseError, link_to
from lookalike.indexes.remote.filters import as_clauses
from lookalike.models.encoder import Vectors
from lookalike.store import changes, spaces
from lookalike.store.database import Database
from lookalike.store.filters import Selector, resolve
from lookalike.store.sources import Source, read_sources

_WIDER = 4  # times the effort, for a filter or many results
_EXPLAINED_KEYS = 200_000  # with more, reading a column to explain a slip would take longer than the search
_LIVING = "SELECT key FROM items WHERE key IN (SELECT value FROM json_each(?))"


class RemoteIndex:
    def __init__(self, db: Database, view: View, choice: IndexChoice) -> None:
        self._db, self._view, self._choice = db, view, choice
        self._listing = StoreListing(db)
        self._record: records.Record | None = None
        self._tail = Tail(view.dimensions)
        self._selector = Selector(db, self._tail.keys)
        self._stale: set[int] = set()  # keys of which the database's rows do not count
        self._sources: list[Source] = []
        self._write = self._tail_end = -1
        self._tail_start: object = None
        self._has_searched = False

    def catch_up(self) -> None:
        """Searches do it, so that browsing reads no vector."""

    def listing(self) -> Listing:
        self._listing.catch_up()
        return self._listing

    def search(self, queries: Vectors, k: int, where: Filter, by_text: bool) -> list[Neighbours]:
        self._read_changes()
        clauses = self._clauses(where)
        allowed = self._selector.keeps(where, self._sources) if where and len(self._tail.keys) else None
        found = self._tail.search(queries, k, allowed, by_text) if len(self._tail.keys) else None
        if self._record and clauses is not None:
            theirs, short = self._ask(self._record, queries, k, clauses, by_text)
            found = [Neighbours.merge(pair, k) for pair in zip(found, theirs, strict=True)] if found else theirs
            if short:
                among = self.listing().keys(where) if where else None
                for place, exact in zip(
                    short, recall.scan(self._db, self._view, queries[short], k, among), strict=True
                ):
                    found[place] = exact
        found = found or [Neighbours.none()] * len(queries)
        if Listing.needs_explaining(where, found[0]) and self._db.one(
            "SELECT max(key) <= ? FROM items", (_EXPLAINED_KEYS,)
        ):
            self.listing().explain(where)
        return found

    def _read_changes(self) -> None:
        db, view = self._db, self._view
        if (write := db.one("SELECT sequence FROM state")) == self._write:
            return
        self._write, record = -1, records.find(db, self._choice, view)
        record = record if record and record.sequence > 0 and records.is_own(db, record) else None
        start, outsized = (record.sequence, record.outsized) if record else (0, [])
        if (start, outsized) != self._tail_start:
            self._tail_start, self._tail, self._tail_end = None, Tail(view.dimensions), start
            if keys := sorted(self._living(outsized)):
                vectors = view.head(spaces.item_vectors(db, view.space, keys))
                self._tail.replace(np.array(keys), np.array(keys), vectors)
            self._tail_start, self._stale = (start, outsized), set(outsized)
        changed = changes.changed_keys(db, self._tail_end)
        self._tail.read(db, view, self._tail_end, changed)
        self._stale.update(changed.tolist() if record else ())
        self._tail_end, self._selector = changes.last_sequence(db), Selector(db, self._tail.keys)
        self._record, self._sources, self._write = record, read_sources(db), write

    def _clauses(self, where: Filter) -> Clauses | None:
        for condition in where:
            if condition.operator[0] in "<>" and resolve(condition, self._sources)[1].type not in ("number", "date"):
                self.listing().keys((condition,))  # refuses, unless all the column's values are numbers
        return as_clauses(where, self._sources, self._db.folder, self._record.fields if self._record else ())

    def _ask(
        self, record: records.Record, queries: Vectors, k: int, clauses: Clauses, by_text: bool
    ) -> tuple[list[Neighbours], list[int]]:
        """Also the places of the queries for which the database cannot give k, though it may have them."""
        link = link_to(record.kind, record.url)
        effort = record.efforts.get("texts" if by_text else "pictures", recall.UNMEASURED_EFFORT)
        effort = min(max(effort * (_WIDER if clauses else 1), _WIDER * k), link.limits.max_results)
        found, places, short = [Neighbours.none()] * len(queries), list(range(len(queries))), []
        wanted, passing = k + min(k, len(self._stale)), None
        while places and wanted <= link.limits.max_results:
            answers = recall.ask(link, record.name, queries[places], wanted, clauses, effort)
            # A writer may have told the database of items that this transaction does not see.
            usable = self._living([key for keys, _ in answers for key in keys]) - self._stale
            again = []
            for place, (keys, scores) in zip(places, answers, strict=True):
                kept = np.array([key in usable for key in keys], bool)
                found[place] = Neighbours.best(np.array(keys, np.int64)[kept], np.array(scores, np.float32)[kept], k)
                if len(found[place].keys) < k and len(keys) == wanted:
                    again.append(place)
                elif len(found[place].keys) < k:
                    passing = self._count(record, clauses) if passing is None else passing
                    short += [place] * (len(keys) < passing)  # a walk through a graph can end early
            places, wanted = again, wanted * _WIDER
        self._has_searched = True
        return found, short + places

    def _count(self, record: records.Record, clauses: Clauses) -> int:
        """Few results may also mean that somebody has emptied it since it was opened."""
        link = link_to(record.kind, record.url)
        is_doubted = self._has_searched and record.sequence == self._tail_end
        size = link.ask(lambda server: server.count(record.name, [])) if is_doubted or not clauses else 0
        if is_doubted and size != record.size:
            raise DatabaseError(f"{record.name} in {link.title} differs from the store. Run `lookalike reindex`")
        return link.ask(lambda server: server.count(record.name, clauses)) if clauses else size

    def _living(self, keys: list[int]) -> set[int]:
        return {key for (key,) in self._db.execute(_LIVING, (str(keys),))}
