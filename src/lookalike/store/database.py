"""Opening a collection's file, transactions, and the lock for bulk jobs."""

import json
import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from lookalike.errors import CollectionError, cause
from lookalike.images.formats import is_url
from lookalike.store import schema

to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def to_blob(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def to_text(blob: bytes) -> str:
    return blob.decode("utf-8", "surrogatepass")


def range_under(folder: str) -> tuple[bytes, bytes]:
    """The bounds, for BETWEEN, of the locations in a folder or under a URL."""
    prefix = to_blob(folder.rstrip("/") + "/" if is_url(folder) else os.path.join(folder, ""))
    return prefix, prefix + b"\xff"


class _Connection(sqlite3.Connection):
    """Unlike its base, it can be referred to weakly."""


class Database:
    """Each thread gets a connection of its own, opened on first use."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.file = os.path.join(folder, schema.FILE_NAME)
        self._local = threading.local()
        self._connections: weakref.WeakSet[_Connection] = weakref.WeakSet()

    def close(self) -> None:
        self._local = threading.local()
        for connection in list(self._connections):
            connection.close()

    @property
    def connection(self) -> sqlite3.Connection:
        if not hasattr(self._local, "connection"):
            self._local.connection = self._open(create=False)
        return self._local.connection  # type: ignore[no-any-return]

    def execute(self, statement: str, values: Sequence[Any] = ()) -> sqlite3.Cursor:
        return self.connection.execute(statement, values)

    def one(self, statement: str, values: Sequence[Any] = ()) -> Any:
        """The first value of the first row, or None."""
        row = self.execute(statement, values).fetchone()
        return row and row[0]

    @contextmanager
    def reading(self) -> Iterator[None]:
        """One consistent view, which holds up no writer. Temporary tables may be written in it."""
        with self._transaction("BEGIN"):
            yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._transaction("BEGIN IMMEDIATE"):
            self.execute("UPDATE state SET sequence = sequence + 1")
            yield

    @contextmanager
    def bulk_job(self, create: bool = False) -> Iterator[None]:
        """Hold the lock that keeps bulk jobs apart. The system frees it when its process dies."""
        from filelock import FileLock, Timeout

        with self.errors():
            if create:
                os.makedirs(self.folder, exist_ok=True)
            else:
                self.execute("SELECT 1")
            try:
                held = FileLock(os.path.join(self.folder, "job.lock"), blocking=False).acquire()
            except Timeout:
                raise CollectionError(
                    f"another index or reindex is already running on {self.folder}. "
                    "Wait until it ends; searching works meanwhile"
                ) from None
            with held:
                if create and not hasattr(self._local, "connection"):
                    self._local.connection = self._open(create=True)
                yield

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Turn the failures of disk and file into messages."""
        try:
            yield
        except sqlite3.DatabaseError as error:
            name = getattr(error, "sqlite_errorname", "")
            advice = next((advice for start, advice in _ADVICE.items() if name.startswith(start)), None)
            if advice is None:
                raise
            raise CollectionError(f"{self.file}: {error}. {advice}") from None
        except OSError as error:
            raise CollectionError(f"{error.filename or self.folder}: {cause(error)}") from None

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        with self.errors(), self.connection:
            self.execute(begin)
            yield

    def missing(self) -> CollectionError:
        return CollectionError(
            f"there is no collection in {self.folder}. Make one with `lookalike index FOLDER`, "
            "or name another with --collection"
        )

    def _open(self, create: bool) -> sqlite3.Connection:
        if not create and not os.path.exists(self.file):
            raise self.missing()
        connection = sqlite3.connect(
            self.file, timeout=60, isolation_level=None, check_same_thread=False, factory=_Connection
        )
        self._connections.add(connection)
        connection.text_factory = to_text
        application, version, tables = connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if not tables and not create:
            raise self.missing()
        if not tables:
            connection.execute("PRAGMA page_size = 16384")  # five vectors a page, with little left over
            connection.execute("PRAGMA journal_mode = WAL")
        elif application != schema.APPLICATION_ID:
            raise CollectionError(f"{self.file} is another program's database")
        elif version > schema.FORMAT_VERSION:
            raise CollectionError(
                f"{self.folder} has format version {version}, from a newer Lookalike; this one reads up to "
                f"version {schema.FORMAT_VERSION}. Upgrade Lookalike to open it"
            )
        if version < schema.FORMAT_VERSION:
            _upgrade(connection, version)
        connection.execute("PRAGMA cache_size = -32000")
        return connection


def _upgrade(connection: sqlite3.Connection, version: int) -> None:
    """In one transaction. It fails if another process has just done the same, which is as good."""
    steps = "".join(schema.STEPS[version:])
    try:
        connection.executescript(f"BEGIN IMMEDIATE; {steps} PRAGMA user_version = {schema.FORMAT_VERSION}; COMMIT;")
    except sqlite3.OperationalError:
        connection.rollback()
        if connection.execute("PRAGMA user_version").fetchone() != (schema.FORMAT_VERSION,):
            raise


_FULL = "The disk, or the one for temporary files, may be full. Make room and run the command again"
_DAMAGED = "It is damaged: restore it from a backup, or move it away and index again"
_ADVICE = {
    "SQLITE_FULL": f"{_FULL}; the work so far is kept",
    "SQLITE_IOERR": f"{_FULL}; the work so far is kept",
    "SQLITE_CORRUPT": _DAMAGED,
    "SQLITE_NOTADB": _DAMAGED,
    "SQLITE_BUSY": "Another program has been writing to it for a minute",
    "SQLITE_READONLY": "The collection's folder must be writable",
    "SQLITE_CANTOPEN": "The collection's folder must be writable, on a disk with room",
}
