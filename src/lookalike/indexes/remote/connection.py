"""Reaching a database: its key, one connection for a process, deadlines, retries, and errors that hold no secret."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from importlib import import_module
from typing import TypeVar

from lookalike.errors import CollectionError, cause
from lookalike.indexes.kinds import DATABASES
from lookalike.indexes.remote.client import Server

PATIENCE = 8.0  # seconds, for a connection or a sign of life
PAUSES = (0.5, 2.0, 5.0)  # before each repeat of a write
_BETWEEN_PINGS = 1.0
_LONGEST_CALL = 600.0

Result = TypeVar("Result")


class DatabaseError(CollectionError):
    """The database refused, or does not hold what it should."""


class UnreachableError(DatabaseError):
    """The database is down, or cannot be reached."""


class _SilenceError(Exception):
    def __str__(self) -> str:
        return "it does not answer"


class Link:
    def __init__(self, kind: str, url: str) -> None:
        self._database, self._url = DATABASES[kind], url
        self.title = f"{self._database.title} at {url}"
        try:
            self.limits: type[Server] = getattr(import_module(f"{__package__}.{kind}"), self._database.title)
        except ImportError as error:
            advice = f"pip install {self._database.package}"
            raise UnreachableError(f"{self.title} needs the extra `{kind}`: {advice} ({cause(error)})") from None
        self._server: Server | None = None
        self._close: Callable[[], object] = lambda: None
        self._lock = threading.Lock()
        self._silent_until = 0.0  # so that calls which queued behind one that waited in vain do not each wait too

    def ask(self, work: Callable[[Server], Result], pauses: tuple[float, ...] = (0,)) -> Result:
        """A connection that has gone stale is made again. One that never worked is not waited for."""
        rest = iter(pauses if self._server else ())
        while True:
            server = None
            try:
                server = self._connected()
                return self._watched(server, work)
            except Exception as error:
                is_silent = isinstance(error, _SilenceError)
                if not is_silent and not any(map(self._is_passing, _causes(error))):
                    raise self._refusal(error) from None
                self._disconnect(server)
                if is_silent or (pause := next(rest, None)) is None:
                    raise UnreachableError(
                        f"{self.title} cannot be reached: {self._told(error)}. Start it, name another with "
                        "`lookalike reindex --url URL`, or do without it with `lookalike reindex --kind auto`"
                    ) from None
            time.sleep(pause)

    def write(self, work: Callable[[Server], Result]) -> Result:
        return self.ask(work, PAUSES)

    def _connected(self) -> Server:
        def connect() -> Server:
            server = self.limits(self._url, key)
            try:
                server.ping()
            except Exception:
                server.close()
                raise
            return server

        with self._lock:
            if self._server is None:
                if not ((key := self._key).isascii() and key.isprintable()):
                    raise ValueError(f"{self._database.variable} holds a character that no key has")
                if time.monotonic() < self._silent_until:
                    raise _SilenceError
                self._server = self._within(PATIENCE if "://" in self._url else _LONGEST_CALL, _started(connect))
                self._close = weakref.finalize(self, self._server.close)
            return self._server

    def _disconnect(self, server: Server | None) -> None:
        """This also ends a write that was given up, which could otherwise land after a later one."""
        with self._lock, suppress(Exception):
            if server is not None and server is self._server:
                self._server = None
                self._close()

    def _watched(self, server: Server, work: Callable[[Server], Result]) -> Result:
        """A call may take long while the server shows signs of life. The clients would wait minutes for a dead one."""
        future, end = _started(lambda: work(server)), time.monotonic() + _LONGEST_CALL
        while not wait([future], _BETWEEN_PINGS).done and time.monotonic() < end:
            self._within(PATIENCE, _started(server.ping))
        return self._within(0, future)

    def _within(self, seconds: float, future: Future[Result]) -> Result:
        if not future.done() and not wait([future], seconds).done:
            self._silent_until = time.monotonic() + PATIENCE / 2
            raise _SilenceError
        return future.result()

    @property
    def _key(self) -> str:
        return os.environ.get(self._database.variable, "").strip()

    def _is_passing(self, error: BaseException) -> bool:
        return isinstance(error, ConnectionError | TimeoutError) or self.limits.is_passing(error)

    def _refusal(self, error: Exception) -> DatabaseError:
        state = "set" if self._key else "not set"
        return DatabaseError(
            f"{self.title} refused: {self._told(error)}. Check the address, the server's log, "
            f"and the key in {self._database.variable}, which is {state}"
        )

    def _told(self, error: BaseException) -> str:
        """A server may quote the key that it was given."""
        first = [*_causes(error)][-1]
        details = getattr(first, "details", None)  # of a gRPC call
        text = str(details() if callable(details) else getattr(first, "strerror", None) or first)
        for secret in filter(None, [self._key, self._key.partition(":")[2]]):
            text = text.replace(secret, "***")
        return " ".join(text.split())[:300].rstrip(".") or type(first).__name__


_links: weakref.WeakValueDictionary[tuple[str, str], Link] = weakref.WeakValueDictionary()
_links_lock = threading.Lock()


def link_to(kind: str, url: str) -> Link:
    """It connects when first asked, and closes when nobody holds it."""
    with _links_lock:
        return _links.get((kind, url)) or _links.setdefault((kind, url), Link(kind, url))


def _started(work: Callable[[], Result]) -> Future[Result]:
    """On a thread that does not keep the process alive."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """pymilvus makes errors their own causes."""
    seen: list[BaseException] = []
    while error is not None and error not in seen:
        seen.append(error)
        yield error
        error = error.__cause__ if error.__cause__ not in (None, error) else error.__context__
