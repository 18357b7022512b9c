"""Keeping an index in step with the store, at a cost in proportion to what has changed."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from uuid import uuid4

from lookalike.indexes.kinds import IndexChoice
from lookalike.indexes.local import files, segments
from lookalike.indexes.local.index import View, folder_of, read_records
from lookalike.indexes.local.segments import Record
from lookalike.indexes.remote import records as remote_records
from lookalike.indexes.remote import sync
from lookalike.indexes.remote.connection import link_to
from lookalike.models.encoder import Vectors
from lookalike.progress import progress
from lookalike.results import IndexInfo
from lookalike.store import changes, items, spaces
from lookalike.store.database import Database, to_json
from lookalike.store.schema import INDEX_FOLDER

MAX_TAIL = 1000  # changes that a new process reads from the store, at first
_LONGEST_TAIL = 10_000  # and once the recent segment has grown costly to write
_SHORT_WAIT = 2  # seconds, for another process that is only checking the database
OUTGROWN = 0.25  # of the base segment: with more changes than that, it is trained anew

Texts = Callable[[], Vectors | None]


def read_choice(db: Database) -> IndexChoice:
    return IndexChoice(**json.loads(db.one("SELECT index_choice FROM state")))


def save_choice(db: Database, choice: IndexChoice) -> None:
    db.execute("UPDATE state SET index_choice = ?", (to_json(asdict(choice)),))


def is_wanting(db: Database, view: View) -> bool:
    """Whether a search would have to read much from the store, for lack of a sound index."""
    records = read_records(db, view)
    if records:
        is_stale = changes.count_changes(db, records[-1].sequence, 2 * _LONGEST_TAIL) == 2 * _LONGEST_TAIL
        return is_stale or not all(files.is_intact(folder_of(db, record), record.seals) for record in records)
    return changes.count_changes(db, 0, MAX_TAIL + 1) > MAX_TAIL and items.count_items(db) > MAX_TAIL


def refresh(db: Database, views: Mapping[View, Texts], wait: bool = True) -> None:
    """Write the segments that are due and delete all others, or write to the database. Others go on meanwhile."""
    with db.errors(), _builders_lock(db, -1 if wait else _SHORT_WAIT if read_choice(db).url else 0) as is_held:
        if is_held:
            _refresh_all(db, read_choice(db), views, is_hurried=not wait)


def switch(db: Database, views: Mapping[View, Texts], choice: IndexChoice) -> None:
    """Check or build all, and drop what is no longer used. A database is chosen only once it is complete."""
    with db.errors(), _builders_lock(db, -1):
        if choice.url:
            _refresh_all(db, choice, views, thoroughly=True)
        with db.writing():
            save_choice(db, choice)
        if choice.url:
            _sweep(db, list(views))
        else:
            _refresh_all(db, choice, views, thoroughly=True)
        sync.sweep(db, choice, list(views))


def _refresh_all(
    db: Database, choice: IndexChoice, views: Mapping[View, Texts], thoroughly: bool = False, is_hurried: bool = False
) -> None:
    if choice.url:
        link = link_to(choice.kind, choice.url)
        for view, texts in views.items():
            sync.Mirror(db, link, choice, view).run(texts, thoroughly, is_hurried)
        return
    try:
        for view, texts in views.items():
            _refresh(db, view, texts, thoroughly)
    finally:
        _sweep(db, list(views))


def describe(db: Database, views: list[View]) -> IndexInfo:
    choice, views = read_choice(db), list({one.name: one for one in views}.values())
    if choice.url:
        return _describe_remote(db, choice, views)
    records = [read_records(db, view) for view in views]
    every = [record for own in records for record in own]
    tail = changes.count_changes(db, records[0][-1].sequence) if records[0] else items.count_items(db)
    recall: dict[str, float] = {}
    for own in reversed(records):  # where texts search a view of their own, the first view's pictures count
        recall |= own[0].calibration["recall"] if own and own[0].calibration else {}
    return IndexInfo(
        kind=records[0][0].kind if records[0] else "flat",
        asked_kind=choice.kind,
        target_recall=choice.recall,
        recall=recall or {"pictures": 1.0},
        memory_bytes=sum(record.memory_bytes for record in every) + 4 * views[0].dimensions * tail,
        disk_bytes=sum(record.disk_bytes for record in every),
    )


def _describe_remote(db: Database, choice: IndexChoice, views: list[View]) -> IndexInfo:
    """From the store alone, so that it can be had while the database is down."""
    found = (remote_records.find(db, choice, view) for view in views)
    own = [record for record in found if record and remote_records.is_own(db, record)]
    return IndexInfo(
        kind=choice.kind,
        asked_kind=choice.kind,
        target_recall=choice.recall,
        recall={kind: share for record in reversed(own) for kind, share in record.recall.items()},
        memory_bytes=0,
        disk_bytes=0,
        url=choice.url,
        collections=[record.name for record in own],
        unsent=changes.count_changes(db, min(record.sequence for record in own)) if own else items.count_items(db),
    )


@contextmanager
def _builders_lock(db: Database, seconds: float) -> Iterator[bool]:
    from filelock import FileLock, Timeout

    lock = FileLock(Path(db.folder, "index.lock"), timeout=seconds)
    with suppress(Timeout):
        lock.acquire()
    try:
        yield lock.is_locked
    finally:
        lock.release()


def _refresh(db: Database, view: View, texts: Texts, thoroughly: bool) -> None:
    folder = Path(db.folder, INDEX_FOLDER, uuid4().hex[:16])
    with db.reading():
        if spaces.required_space(db).id != view.space.id:
            return
        choice, records, sequence = read_choice(db), read_records(db, view), changes.last_sequence(db)
        sound = [files.is_intact(folder_of(db, record), record.seals, thoroughly) for record in records]
        base = records[0] if records and sound[0] else None
        changed = changes.count_changes(db, base.sequence) if base else 0
        is_as_chosen = base and (base.kind, base.target) == (choice.kind_for(base.size, view.dimensions), choice.recall)
        if base and is_as_chosen and changed <= max(MAX_TAIL, OUTGROWN * base.size) and not (thoroughly and changed):
            pending = changes.count_changes(db, records[-1].sequence)
            if all(sound) and pending <= max(MAX_TAIL, min(changed / 20, _LONGEST_TAIL)):
                return
            choice, texts = replace(choice, kind="flat" if choice.kind == "flat" else "auto"), _reused(db, base, texts)
        else:
            base, changed = None, items.count_items(db)
        is_needed = base or changed > MAX_TAIL or choice.kind_for(changed, view.dimensions) != "flat"
        size = _copy(db, view, folder, base.sequence if base else 0, changed) if is_needed else 0
    new = [segments.finish(folder, sequence, size, view.dimensions, choice, texts)] if is_needed else []
    if new or records:
        with db.writing():
            stored = to_json([asdict(record) for record in ([base, *new] if base else new)])
            db.execute("INSERT OR REPLACE INTO indexes VALUES (?, ?)", (view.name, stored))


def _reused(db: Database, base: Record, texts: Texts) -> Texts:
    return (lambda: segments.stored_texts(folder_of(db, base))) if base.calibration else texts


def _copy(db: Database, view: View, folder: Path, since: int, expected: int) -> int:
    def batches() -> Iterator[tuple[list[int], Vectors]]:
        for keys, vectors in spaces.read_vectors(db, view.space, since):
            yield keys, view.head(vectors)
            advance(len(keys))

    with progress("Reading vectors for the index", expected, "vectors") as advance:
        return segments.write_vectors(folder, batches())


def _sweep(db: Database, views: list[View]) -> None:
    """A reader keeps what it has open. Where the system refuses that, a later sweep deletes it."""
    remote = f"{remote_records.PREFIX}*"
    others = (
        "DELETE FROM indexes WHERE name NOT IN (SELECT value FROM json_each(?)) AND name NOT GLOB ?",
        (to_json([] if read_choice(db).url else [view.name for view in views]), remote),
    )
    if db.one(others[0].replace("DELETE", "SELECT 1"), others[1]):
        with db.writing():
            if spaces.required_space(db) == views[0].space:
                db.execute(*others)
    rows = db.execute("SELECT segments FROM indexes WHERE name NOT GLOB ?", (remote,))
    kept = {record["name"] for (stored,) in rows for record in json.loads(stored)}
    for folder in Path(db.folder, INDEX_FOLDER).glob("?" * 16):
        if folder.name not in kept:
            shutil.rmtree(folder, ignore_errors=True)
