"""An index in the collection's folder: a base segment, one of recent changes, and a tail that is held in memory."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lookalike.filtering.conditions import Filter
from lookalike.indexes.listings import Listing, Part
from lookalike.indexes.local import files
from lookalike.indexes.local.segments import Record, Segment
from lookalike.indexes.local.vector_file import exact_search
from lookalike.indexes.protocol import Mask, Neighbours, Rows
from lookalike.models.encoder import Vectors
from lookalike.models.heads import Head
from lookalike.store import changes, spaces
from lookalike.store.database import Database
from lookalike.store.filters import Selector
from lookalike.store.schema import INDEX_FOLDER
from lookalike.store.sources import read_sources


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


class Tail:
    """Vectors in memory, which are searched exactly."""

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

    def read(self, db: Database, view: View, since: int, changed: Rows) -> None:
        """Take in the writes after `since`, which were to the keys `changed`."""
        filled = 0
        keys, vectors = np.empty(len(changed), np.int64), np.empty((len(changed), view.dimensions), np.float32)
        for batch, stored in spaces.read_vectors(db, view.space, since):
            rows = slice(filled, filled := filled + len(batch))
            keys[rows], vectors[rows] = batch, view.head(stored)
        self.replace(changed, keys[:filled], vectors[:filled])

    def search(self, queries: Vectors, k: int, allowed: Mask | None, by_text: bool) -> list[Neighbours]:
        return [
            Neighbours(self.keys[rows], scores) for rows, scores in exact_search(self._vectors, queries, k, allowed)
        ]


class LocalIndex:
    def __init__(self, db: Database, view: View) -> None:
        self._db, self._view = db, view
        self._segments: dict[str, tuple[Segment, Part]] = {}
        self._tail = Tail(view.dimensions)
        self._listing = Listing()
        self._contents: list[tuple[Segment | Tail, Part]] = []
        self._write = self._tail_start = self._tail_end = -1

    def catch_up(self) -> None:
        db = self._db
        if (write := db.one("SELECT sequence FROM state")) == self._write:
            return
        self._write, sequence = -1, changes.last_sequence(db)  # an interrupted call leaves its work to the next
        start = self._open_segments()
        for _, part in self._segments.values():
            part.mask_changes(db, sequence)
        if start != self._tail_start:
            self._tail, self._tail_start, self._tail_end = Tail(self._view.dimensions), start, start
        if self._tail_end != sequence:
            self._tail.read(db, self._view, self._tail_end, changes.changed_keys(db, self._tail_end))
            self._tail_end = sequence
        self._contents = list(self._segments.values())
        if len(keys := self._tail.keys):
            self._contents.append((self._tail, Part(keys, Selector(db, keys), sequence)))
        self._listing.parts = [part for _, part in self._contents]
        self._listing.sources, self._write = read_sources(db), write

    def listing(self) -> Listing:
        return self._listing

    def search(self, queries: Vectors, k: int, where: Filter, by_text: bool) -> list[Neighbours]:
        listing = self._listing
        found = [content.search(queries, k, listing.allowed(part, where), by_text) for content, part in self._contents]
        if len(found) != 1:
            found = [[Neighbours.merge([own[place] for own in found], k) for place in range(len(queries))]]
        if listing.needs_explaining(where, found[0][0]):
            listing.explain(where)
        return found[0]

    def _open_segments(self) -> int:
        """Returns the sequence that they reach. What a missing or damaged one held falls to the tail."""
        segments: dict[str, tuple[Segment, Part]] = {}
        reached = 0
        for record in read_records(self._db, self._view):
            folder, opened = folder_of(self._db, record), self._segments.get(record.name)
            if opened is None and record.size:
                try:
                    if not files.is_intact(folder, record.seals):
                        break
                    segment = Segment(folder, record)
                except (OSError, RuntimeError):  # a newer index has just replaced it
                    break
                opened = segment, Part(segment.keys, Selector(self._db, segment.keys, folder), record.sequence)
            segments |= {record.name: opened} if opened else {}
            reached = record.sequence
        self._segments = segments
        return reached
