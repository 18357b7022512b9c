"""An index in the collection's folder: a base segment, one of recent changes, and a tail that is held in memory."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lookalike.encoders.heads import Head
from lookalike.encoders.protocol import Vectors
from lookalike.filters import Condition, Filter
from lookalike.indexes import files
from lookalike.indexes.protocol import Mask, Neighbours, Rows
from lookalike.indexes.segments import Record, Segment
from lookalike.indexes.vectors import exact_search
from lookalike.store import spaces
from lookalike.store.columns import Postings, rows_of
from lookalike.store.database import Database
from lookalike.store.schema import INDEX_FOLDER
from lookalike.store.selections import Selector, explain_nothing
from lookalike.store.sources import Source, read_sources


@dataclass(frozen=True)
class View:
    """A space's vectors as one head gives them."""

    space: spaces.Space
    head: Head

    @property
    def name(self) -> str:
        return f"{self.space.id} {self.head.digest}"

    @property
    def dimensions(self) -> int:
        return self.head.width(self.space.dimensions)


def read_records(db: Database, view: View) -> list[Record]:
    """The base segment first."""
    stored = db.one("SELECT segments FROM indexes WHERE name = ?", (view.name,))
    return [Record(**record) for record in json.loads(stored or "[]")]


def folder_of(db: Database, record: Record) -> Path:
    return Path(db.folder, INDEX_FOLDER, record.name)


class _Tail:
    def __init__(self, dimensions: int) -> None:
        self.keys: Rows = np.zeros(0, np.int64)
        self._vectors: Vectors = np.zeros((0, dimensions), np.float32)

    def replace(self, changed: Rows, keys: Rows, vectors: Vectors) -> None:
        stays = ~np.isin(self.keys, changed)
        if stays.any():
            keys = np.concatenate([self.keys[stays], keys])
            order = np.argsort(keys)
            keys, vectors = keys[order], np.concatenate([self._vectors[stays], vectors])[order]
        self.keys, self._vectors = keys, vectors

    def search(self, queries: Vectors, k: int, allowed: Mask | None, by_text: bool) -> list[Neighbours]:
        return [
            Neighbours(self.keys[rows], scores) for rows, scores in exact_search(self._vectors, queries, k, allowed)
        ]


@dataclass
class _Part:
    content: Segment | _Tail
    selector: Selector
    sequence: int  # changes up to this one have been applied
    alive: Mask | None = None  # None while all its items are as it has them


class LocalIndex:
    def __init__(self, db: Database, view: View) -> None:
        self._db, self._view = db, view
        self._segments: dict[str, _Part] = {}
        self._tail = _Tail(view.dimensions)
        self._parts: list[_Part] = []
        self._sources: list[Source] = []
        self._write = self._tail_start = self._tail_end = -1

    def catch_up(self) -> None:
        db = self._db
        if (write := db.one("SELECT sequence FROM state")) == self._write:
            return
        self._write, sequence = -1, spaces.last_sequence(db)  # an interrupted call leaves its work to the next
        start = self._open_segments()
        for part in (part for part in self._segments.values() if part.sequence != sequence):
            if len(stale := rows_of(part.content.keys, spaces.changed_keys(db, part.sequence))[0]):
                part.alive = np.ones(len(part.content.keys), bool) if part.alive is None else part.alive
                part.alive[stale] = False
            part.sequence = sequence
        if start != self._tail_start:
            self._tail, self._tail_start, self._tail_end = _Tail(self._view.dimensions), start, start
        if self._tail_end != sequence:
            self._read_tail(spaces.changed_keys(db, self._tail_end))
            self._tail_end = sequence
        tail = _Part(self._tail, Selector(db, self._tail.keys), sequence)
        self._parts = [part for part in (*self._segments.values(), tail) if len(part.content.keys)]
        self._sources, self._write = read_sources(db), write

    def search(self, queries: Vectors, k: int, where: Filter, by_text: bool) -> list[Neighbours]:
        found = [part.content.search(queries, k, self._allowed(part, where), by_text) for part in self._parts]
        if len(found) != 1:
            nothing = [Neighbours(np.zeros(0, np.int64), np.zeros(0, np.float32))] * len(queries)
            pooled = (map(np.concatenate, zip(*each, strict=True)) for each in zip(nothing, *found, strict=True))
            found = [[Neighbours.best(keys, scores, k) for keys, scores in pooled]]
        if where and (not len(found[0][0].keys) or any(one.operator == "!=" for one in where)):
            explain_nothing(where, self._sources, [part.selector for part in self._parts])
        return found[0]

    def keys(self, where: Filter) -> Rows:
        """Of all the items that pass, in order."""
        own = [
            part.content.keys[slice(None) if (mask := self._allowed(part, where)) is None else mask]
            for part in self._parts
        ]
        return own[0] if len(own) == 1 else np.sort(np.concatenate([np.zeros(0, np.int64), *own]), kind="stable")

    def columns(self, name: str) -> Iterator[tuple[Postings, Rows, Mask | None]]:
        """For each part: its values in a column, the keys of its rows, and which of those still hold."""
        for part in self._parts:
            yield part.selector.matching(Condition(name, "=", ()), self._sources)[0], part.content.keys, part.alive

    def _allowed(self, part: _Part, where: Filter) -> Mask | None:
        if not where:
            return part.alive
        allowed = part.selector.keeps(where, self._sources)
        return allowed if part.alive is None else allowed & part.alive

    def _open_segments(self) -> int:
        """Returns the sequence that they reach. What a missing or damaged one held falls to the tail."""
        segments: dict[str, _Part] = {}
        reached = 0
        for record in read_records(self._db, self._view):
            folder, part = folder_of(self._db, record), self._segments.get(record.name)
            if part is None and record.size:
                try:
                    if not files.is_intact(folder, record.seals):
                        break
                    segment = Segment(folder, record)
                except (OSError, RuntimeError):  # a newer index has just replaced it
                    break
                part = _Part(segment, Selector(self._db, segment.keys, folder), record.sequence)
            segments |= {record.name: part} if part else {}
            reached = record.sequence
        self._segments = segments
        return reached

    def _read_tail(self, changed: Rows) -> None:
        view, filled = self._view, 0
        keys, vectors = np.empty(len(changed), np.int64), np.empty((len(changed), view.dimensions), np.float32)
        for batch, stored in spaces.read_vectors(self._db, view.space, self._tail_end):
            rows = slice(filled, filled := filled + len(batch))
            keys[rows], vectors[rows] = batch, view.head(stored)
        self._tail.replace(changed, keys[:filled], vectors[:filled])
