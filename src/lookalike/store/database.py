"""Opening a collection's file, transactions, and the lock for bulk jobs."""

import json
import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from lookalike.errors import CollectionError, LookalikeError, cause, disk_failure
from lookalike.files import stamp
from lookalike.images.formats import is_url
from lookalike.models.cache import cache_folder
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
    frozen_at: object = None  # the state of the files, if it reads them with no lock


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
        own: _Connection | None = getattr(self._local, "connection", None)
        if own is None or (own.frozen_at and not own.in_transaction and own.frozen_at != self._state_of_files()):
            own = self._local.connection = self._open(create=False)
        return own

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
        self._thaw()
        with self._transaction("BEGIN IMMEDIATE"):
            self.execute("UPDATE state SET sequence = sequence + 1")
            yield

    @contextmanager
    def bulk_job(self, create: bool = False) -> Iterator[None]:
        """Hold the lock that keeps bulk jobs apart. The system frees it when its process dies."""
        from filelock import FileLock, Timeout

        self._thaw()
        with self.errors():
            if create:
                os.makedirs(self.folder, exist_ok=True)
            else:
                self.execute("SELECT 1")
            try:
                held = FileLock(os.path.join(self.folder, "job.lock"), blocking=False).acquire()
            except Timeout:
                raise CollectionError(
                    f"another index, reindex, relocate or move is already running on {self.folder}. "
                    "Wait until it ends; searching works meanwhile"
                ) from None
            with held:
                if create and not hasattr(self._local, "connection"):
                    self._local.connection = self._open(create=True)
                if self._local.connection.frozen_at:
                    raise CollectionError(f"{self.file} cannot be written. {_UNWRITABLE}")
                yield

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Turn the failures of disk and file into messages."""
        try:
            yield
        except LookalikeError:
            raise
        except OSError as error:
            raise CollectionError(disk_failure(error, self.folder)) from None
        except (sqlite3.DatabaseError, ValueError, LookupError, TypeError) as error:
            name = getattr(error, "sqlite_errorname", "")
            if advice := next((advice for start, advice in _ADVICE.items() if name.startswith(start)), None):
                raise CollectionError(f"{self.file}: {error}. {advice}") from None
            if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")) or self._is_damaged():
                raise self.damaged(cause(error)) from None
            raise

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

    def damaged(self, sign: str) -> CollectionError:
        advice = (
            f"It is only a cache: delete {self.folder} and run the command again"
            if Path(self.folder).is_relative_to(cache_folder() / "vectors")
            else "Restore the collection's folder from a backup, or rename the folder and index again. "
            f"Uploaded pictures are in its {schema.UPLOADS}"
        )
        return CollectionError(f"{self.file} is damaged ({sign}). {advice}")

    def _is_damaged(self) -> bool:
        """After an error that makes no sense. SQLite has no checksums, so bad bytes may come back as values."""
        if not os.path.exists(self.file):
            return False
        try:
            with closing(self._connect("mode=ro")) as own:
                return any(own.execute(sign).fetchone() for sign in _SIGNS_OF_DAMAGE)
        except sqlite3.DatabaseError as error:
            return not getattr(error, "sqlite_errorname", "").startswith(tuple(_ADVICE))
        except UnicodeDecodeError:
            return True

    def _thaw(self) -> None:
        """Before a write: the folder may have become writable."""
        if (own := getattr(self._local, "connection", None)) and own.frozen_at and not own.in_transaction:
            del self._local.connection

    def _state_of_files(self) -> tuple[list[int], bool]:
        """The file's stamp, and whether there are writes in the log beside it."""
        log = Path(f"{self.file}-wal")
        with suppress(FileNotFoundError):
            return stamp(Path(self.file)), log.stat().st_size > 0
        return stamp(Path(self.file)), False

    def _connect(self, options: str) -> _Connection:
        connection = sqlite3.connect(
            f"file:{quote(os.fsencode(self.file), safe='')}?{options}",
            uri=True,
            timeout=60,
            isolation_level=None,
            check_same_thread=False,
            factory=_Connection,
        )
        self._connections.add(connection)
        connection.text_factory = to_text
        return connection

    def _connect_as_allowed(self) -> _Connection:
        """SQLite makes two files beside its own even to read. On a read-only or full disk, it reads without them."""
        if not os.path.exists(self.file):
            return self._connect("mode=rwc")
        is_writable = os.access(self.file, os.W_OK) and os.access(self.folder, os.W_OK)
        if is_writable or self._state_of_files()[1]:
            connection = self._connect("mode=rw")
            try:
                connection.execute("PRAGMA user_version")
            except sqlite3.OperationalError as error:
                connection.close()
                if self._state_of_files()[1] or error.sqlite_errorname.startswith("SQLITE_BUSY"):
                    raise
            else:
                return connection
        state, connection = self._state_of_files(), self._connect("mode=ro&immutable=1")
        connection.frozen_at = state
        return connection

    def _open(self, create: bool) -> _Connection:
        if not create and not os.path.exists(self.file):
            raise self.missing()
        connection = self._connect_as_allowed()
        application, version, tables = connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if not tables and Path(self.folder, schema.KEPT_PICTURES).exists():
            raise self.damaged("it is empty")  # a new one would know nothing of those pictures, and drop them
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
        connection.execute("PRAGMA fullfsync = ON")  # on macOS, a plain sync leaves data in the drive's cache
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
_UNWRITABLE = "The collection's folder and its files must be writable, on a disk with room"
_ADVICE = {
    "SQLITE_FULL": f"{_FULL}; the work so far is kept",
    "SQLITE_IOERR": f"{_FULL}; the work so far is kept",
    "SQLITE_BUSY": "Another program has been writing to it for a minute. Run the command again when that has ended",
    "SQLITE_READONLY": _UNWRITABLE,
    "SQLITE_CANTOPEN": _UNWRITABLE,
}
_SIGNS_OF_DAMAGE = (
    "SELECT 1 FROM pragma_integrity_check(1) WHERE integrity_check != 'ok'",
    "SELECT 1 FROM items WHERE NOT json_valid(metadata) OR NOT json_valid(captions)",
    "SELECT 1 FROM pictures WHERE NOT json_valid(facts)",
    "SELECT 1 FROM sources WHERE NOT json_valid(settings)",
    "SELECT 1 FROM spaces WHERE NOT json_valid(model)",
    "SELECT 1 FROM indexes WHERE NOT json_valid(segments)",
)
