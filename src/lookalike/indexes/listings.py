"""Which items pass a filter and which values a column has, over parts that are each read from the store once."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lookalike.filtering.conditions import Condition, Filter
from lookalike.indexes.protocol import Mask, Neighbours, Rows
from lookalike.store import changes, items
from lookalike.store.database import Database
from lookalike.store.filters import Selector, explain_nothing
from lookalike.store.postings import Postings, rows_of
from lookalike.store.sources import Source, read_sources


@dataclass
class Part:
    keys: Rows
    selector: Selector
    sequence: int  # changes up to this one have been applied
    alive: Mask | None = None  # None while all its items are as it has them

    def mask_changes(self, db: Database, sequence: int) -> None:
        if self.sequence != sequence and len(stale := rows_of(self.keys, changes.changed_keys(db, self.sequence))[0]):
            self.alive = np.ones(len(self.keys), bool) if self.alive is None else self.alive
            self.alive[stale] = False
        self.sequence = sequence


class Listing:
    def __init__(self) -> None:
        self.parts: list[Part] = []
        self.sources: list[Source] = []

    def keys(self, where: Filter) -> Rows:
        """Of all the items that pass, in order."""
        own = [part.keys[slice(None) if (mask := self.allowed(part, where)) is None else mask] for part in self.parts]
        return own[0] if len(own) == 1 else np.sort(np.concatenate([np.zeros(0, np.int64), *own]), kind="stable")

    def columns(self, name: str) -> Iterator[tuple[Postings, Rows, Mask | None]]:
        """For each part: its values in a column, the keys of its rows, and which of those still hold."""
        for part in self.parts:
            yield part.selector.matching(Condition(name, "=", ()), self.sources)[0], part.keys, part.alive

    def allowed(self, part: Part, where: Filter) -> Mask | None:
        if not where:
            return part.alive
        allowed = part.selector.keeps(where, self.sources)
        return allowed if part.alive is None else allowed & part.alive

    @staticmethod
    def needs_explaining(where: Filter, found: Neighbours) -> bool:
        return bool(where) and (not len(found.keys) or any(one.operator == "!=" for one in where))

    def explain(self, where: Filter) -> None:
        explain_nothing(where, self.sources, [part.selector for part in self.parts])


class StoreListing(Listing):
    """With no index to follow: the items that there were when it was first used, and those written since."""

    def __init__(self, db: Database) -> None:
        super().__init__()
        self._db, self._write, self._start = db, -1, 0
        self._base: Part | None = None

    def catch_up(self) -> None:
        db = self._db
        if (write := db.one("SELECT sequence FROM state")) == self._write:
            return
        self._write, sequence = -1, changes.last_sequence(db)
        if self._base is None or changes.count_changes(db, self._start) > len(self._base.keys) / 4:
            keys = items.all_keys(db)
            self._base, self._start = Part(keys, Selector(db, keys), sequence), sequence
        self._base.mask_changes(db, sequence)
        recent = changes.written_keys(db, self._start)
        self.parts = [part for part in (self._base, Part(recent, Selector(db, recent), sequence)) if len(part.keys)]
        self.sources, self._write = read_sources(db), write
