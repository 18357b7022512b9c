"""Keeping a remote collection in step with the store. Whenever this is stopped, the next call goes on."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from lookalike.errors import CollectionError
from lookalike.indexes.kinds import IndexChoice
from lookalike.indexes.local.index import View
from lookalike.indexes.remote import filters, records
from lookalike.indexes.remote.client import SEQUENCE, Range, Row, Server
from lookalike.indexes.remote.connection import DatabaseError, Link, link_to
from lookalike.indexes.remote.recall import measure
from lookalike.indexes.remote.records import Home, Record
from lookalike.models.encoder import Vectors
from lookalike.progress import count, log, progress
from lookalike.store import changes, items, spaces
from lookalike.store.database import Database, to_text

BATCH = 2000  # changes
SAVE_EVERY = 5.0  # seconds
SECOND_LOOK = 1.0  # seconds later, since a replica may lag
_WORTH_MEASURING = 1000  # items, of a collection that has also doubled

_CHANGES = """
    WITH next AS (
        SELECT * FROM (SELECT * FROM changes WHERE sequence = ?1 AND key > ?2 ORDER BY key LIMIT ?3)
        UNION ALL SELECT * FROM (SELECT * FROM changes WHERE sequence > ?1 ORDER BY sequence, key LIMIT ?3)
        ORDER BY sequence, key LIMIT ?3
    ) SELECT key, sequence FROM next"""
_ITEMS = """
    SELECT key, source, id, location, metadata, captions, vector FROM catalogue CROSS JOIN vectors USING (digest, box)
    WHERE key IN (SELECT value FROM json_each(?)) AND space = ?"""
_REST = "SELECT count(*) FROM changes WHERE sequence = ? AND key > ?"
_RECENT_ITEMS = "SELECT count(*) FROM changes CROSS JOIN items USING (key) WHERE sequence > ?"


@dataclass(frozen=True)
class _Batch:
    keys: list[int]  # of all its changes
    rows: list[Row]
    vectors: Vectors
    removed: list[int]
    cursor: list[int]


class _OvertakenError(Exception):
    """A reindex has switched to another space."""


class Mirror:
    """Under the builders' lock."""

    def __init__(self, db: Database, link: Link, choice: IndexChoice, view: View) -> None:
        self._db, self._link, self._choice, self._view = db, link, choice, view
        self._record = self._own_record()

    def run(self, texts: Callable[[], Vectors | None], thoroughly: bool, is_hurried: bool) -> None:
        try:
            if not self._bring_in_step():
                log.warning("%s differs from the store, and is being filled again", self._title)
                self._record = self._record.emptied()
                if not self._bring_in_step():
                    raise DatabaseError(f"{self._title} does not keep what is written to it. Is another program at it?")
        except _OvertakenError:
            return
        record = self._record
        if thoroughly or (not is_hurried and record.size > max(_WORTH_MEASURING, 2 * record.measured_size)):
            measure(self._db, self._link, record, self._view, texts, self._choice.recall)
            records.save(self._db, record)

    @property
    def _title(self) -> str:
        return f"{self._record.name} in {self._link.title}"

    def _own_record(self) -> Record:
        """Of a collection that is ours, or that does not exist."""
        db, link, here = self._db, self._link, Home.of(self._db)
        if record := records.find(db, self._choice, self._view):
            name, mark = record.name, link.ask(lambda server: server.mark(record.name))
            if not record.home.is_now(here):
                log.warning("This is a copy of %s, which keeps %s. It gets its own", record.home.folder, name)
            elif mark not in (None, record.mark):
                log.warning("%s in %s is now another program's, and is left alone", name, link.title)
            else:
                record.home = here
                if mark is None and record.born is not None:
                    log.warning("%s has gone from %s, and is being made again", name, link.title)
                return record if mark else record.emptied()
            records.forget(db, record)
        link.ask(lambda server: None)  # a wrong address leaves no record
        return Record(self._choice.kind, self._choice.url or "", self._view.name, here)

    def _bring_in_step(self) -> bool:
        """Whether the two then agree."""
        db, record, name = self._db, self._record, self._record.name
        if record.born is None:
            records.save(db, record)
            self._link.write(self._create)
            record.born = changes.last_sequence(db)
        while True:
            with db.reading():
                if is_done := not db.one(_CHANGES, (*record.cursor, 1)):
                    size = items.count_items(db)
                    recent = db.one(_RECENT_ITEMS, (record.sequence,)) if record.sequence else size
            if is_done:
                break
            self._send_changes()
        self._link.write(lambda server: server.load(name))
        if not self._holds(size, recent):
            time.sleep(SECOND_LOOK)
            if not self._holds(size, recent):
                return False
        record.sequence = record.cursor[0]
        record.size = size
        records.save(db, record)
        return self._bring_in_step() if db.one(_CHANGES, (*record.cursor, 1)) else True  # a write found the lock held

    def _holds(self, size: int, recent: int) -> bool:
        """After a backup is restored, the database lacks rows, or has some from a future that is no more."""
        name, later = self._record.name, [[Range(SEQUENCE, {">": self._record.sequence})]]
        return self._link.ask(
            lambda server: (
                server.count(name, []) == size and (not self._record.sequence or server.count(name, later) == recent)
            )
        )

    def _create(self, server: Server) -> None:
        _drop(server, self._record)  # it may be half made
        server.create(self._record.name, self._record.mark, self._view.dimensions)
        if server.mark(self._record.name) == "":
            server.drop(self._record.name)
            raise RuntimeError("it is too old to keep the mark by which Lookalike knows its own collections")

    def _send_changes(self) -> None:
        """The next batch is read while the database takes one."""
        db, record, saved = self._db, self._record, time.monotonic()
        outsized, sending = len(record.outsized), None
        total = changes.count_changes(db, record.cursor[0]) + db.one(_REST, record.cursor)
        with progress(f"Writing to {self._link.title}", total, "changes") as advance, ThreadPoolExecutor(1) as pool:
            for batch in self._batches():
                if sending:
                    advance(self._note(sending))
                if time.monotonic() - saved > SAVE_EVERY:
                    records.save(db, record)
                    saved = time.monotonic()
                sending = pool.submit(self._send, batch)
            if sending:
                advance(self._note(sending))
        if len(record.outsized) > outsized:
            log.warning(
                "%s had too much metadata for the database, and went without it. Lookalike's own searches still use it",
                count(len(record.outsized) - outsized, "item"),
            )

    def _note(self, sending: Future[_Batch]) -> int:
        batch, record = sending.result(), self._record
        record.cursor = batch.cursor
        record.fields = sorted({*record.fields, *(field for row in batch.rows for field in row.numbers)})
        outsized = {row.key for row in batch.rows if row.terms[0] == filters.OUTSIZED}
        record.outsized = sorted(set(record.outsized).difference(batch.keys) | outsized)
        return len(batch.keys)

    def _batches(self) -> Iterator[_Batch]:
        db, view, cursor = self._db, self._view, self._record.cursor
        while True:
            with db.reading():
                if spaces.required_space(db).id != view.space.id:
                    raise _OvertakenError
                sequences = dict(db.execute(_CHANGES, (*cursor, BATCH)))
                keys = list(sequences)
                found = db.execute(_ITEMS, (str(keys), view.space.id)).fetchall()
            if not keys:
                return
            rows = [
                filters.as_row(key, sequences[key], source, to_text(name), to_text(location), metadata, captions)
                for key, source, name, location, metadata, captions, _ in found
            ]
            vectors = np.frombuffer(b"".join(one[-1] for one in found), "<f4").reshape(-1, view.space.dimensions)
            gone = sequences.keys() - {row.key for row in rows}
            removed = sorted(key for key in gone if sequences[key] > (self._record.born or 0))
            cursor = [sequences[keys[-1]], keys[-1]]
            yield _Batch(keys, rows, view.head(vectors) if rows else vectors, removed, cursor)

    def _send(self, batch: _Batch) -> _Batch:
        name, write = self._record.name, self._link.write
        if fields := sorted({field for row in batch.rows for field in row.numbers}.difference(self._record.fields)):
            write(lambda server: server.declare(name, fields))
        if batch.removed:
            write(lambda server: server.delete(name, batch.removed))
        for part in _parts(batch.rows, 4 * self._view.dimensions, self._link.limits.max_request):
            write(lambda server: server.upsert(name, batch.rows[part], batch.vectors[part]))  # noqa: B023
        return batch


def _parts(rows: list[Row], vector_bytes: int, limit: int) -> Iterator[slice]:
    start = filled = 0
    for end, row in enumerate(rows):
        texts = 4 * (len(row.item_id) + len(row.path)) + len(row.metadata) + len(row.captions)
        size = 200 + vector_bytes + texts + len("1234".join(row.terms)) + 80 * len(row.numbers)
        if filled and filled + size > limit:
            yield slice(start, end)
            start, filled = end, 0
        filled += size
    if filled:
        yield slice(start, None)


def _drop(server: Server, record: Record) -> None:
    if server.mark(record.name) == record.mark:
        server.drop(record.name)


def sweep(db: Database, choice: IndexChoice, views: list[View]) -> None:
    """Drop the remote collections that this store made and no longer uses."""
    for record in records.read_all(db):
        if (record.kind, record.url) != (choice.kind, choice.url) or record.view not in [view.name for view in views]:
            try:
                if records.is_own(db, record):
                    link_to(record.kind, record.url).ask(lambda server: _drop(server, record))  # noqa: B023
            except CollectionError as error:
                reason = str(error).partition(". ")[0]
                log.warning("%s is no longer used, and is yours to drop, since %s", record.name, reason)
            records.forget(db, record)
