"""Choose a collection's back end, update its indexes and switch to another, one builder at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from lookalike.indexes.backend import Backend
from lookalike.indexes.databases import DATABASES
from lookalike.indexes.gallery import Gallery, ProbeTexts
from lookalike.indexes.kinds import IndexChoice
from lookalike.indexes.local.backend import LocalBackend, delete_unused_segments
from lookalike.indexes.regions import RegionBackend
from lookalike.results import IndexInfo
from lookalike.store import indexes as stored
from lookalike.store.database import Database

_FOREVER = -1  # as filelock's timeout


def read_choice(db: Database) -> IndexChoice:
    """Return the index that the user asked for."""
    return IndexChoice.from_json(stored.read_choice(db))


def make_backend(db: Database, choice: IndexChoice) -> Backend:
    """Return the back end that keeps the chosen kind of index. A local search does not wait for the other's import."""
    if choice.kind in DATABASES:
        from lookalike.indexes.remote.backend import RemoteBackend

        return RegionBackend(db, RemoteBackend(db, choice))
    return RegionBackend(db, LocalBackend(db, choice))


def describe(db: Database, galleries: Sequence[Gallery]) -> IndexInfo:
    """Return what `info` tells of the indexes. The pictures' gallery comes first."""
    distinct = {gallery.name: gallery for gallery in galleries}
    return make_backend(db, read_choice(db)).describe(list(distinct.values()))


def update(db: Database, backend: Backend, galleries: Sequence[Gallery], probe_texts: ProbeTexts, wait: bool) -> None:
    """Bring the indexes in step with the store, at a cost in proportion to what has changed. Searches go on.

    Without `wait` it is hurried, and does nothing if another thread or process is building.
    """
    with db.errors(), _build_lock(db, _FOREVER if wait else backend.lock_timeout) as is_held:
        if not is_held:
            return
        choice = read_choice(db)
        if choice != backend.choice:  # the lock's last holder has switched
            backend = make_backend(db, choice)
        try:
            backend.update(galleries, probe_texts, thorough=False, hurried=not wait)
        finally:
            delete_unused_segments(db, choice, galleries)  # those that were replaced, or left half written


def switch(db: Database, backend: Backend, galleries: Sequence[Gallery], probe_texts: ProbeTexts) -> None:
    """Build or check a back end's indexes, make it the choice once they are complete, and drop all others."""
    from lookalike.indexes.remote.backend import drop_unused_collections

    with db.errors(), _build_lock(db, _FOREVER):
        try:
            backend.update(galleries, probe_texts, thorough=True, hurried=False)
            with db.writing():
                stored.save_choice(db, backend.choice.to_json())
        finally:
            delete_unused_segments(db, read_choice(db), galleries)
        drop_unused_collections(db, backend.choice, galleries)


@contextmanager
def _build_lock(db: Database, timeout: float) -> Iterator[bool]:
    """Try to hold the lock that keeps builders apart, and yield whether it is held."""
    from filelock import FileLock, Timeout

    lock = FileLock(Path(db.folder, "index.lock"), timeout=timeout)
    with suppress(Timeout):
        lock.acquire()
    try:
        yield lock.is_locked
    finally:
        lock.release()
