"""From pictures' locations to stored vectors: read and hash, look up, decode and embed, commit."""

import os
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any, NamedTuple

from lookalike.datasets.contents import Content
from lookalike.datasets.reading import Reader
from lookalike.encoders.protocol import Encoder, Vectors
from lookalike.errors import PictureError
from lookalike.images.boxes import Box
from lookalike.images.decoding import THUMBNAIL_SIDE, decode, thumbnail
from lookalike.parallel import as_finished, cores
from lookalike.progress import progress
from lookalike.store import items, spaces
from lookalike.store.database import Database
from lookalike.store.staging import Task

READS_AT_ONCE = 16  # which bounds the connections to a site, too
COMMIT_SECONDS = 1.0
NOW_AND_THEN_SECONDS = 120
COSTLY_BYTES = 100_000  # a smaller file on the collection's own disk is as quick to read as a thumbnail


class Read(NamedTuple):
    task: Task
    digest: bytes
    stamp: str


@dataclass(frozen=True)
class _Seen:
    facts: dict[str, Any]
    thumbnail: bytes | None
    vector: Vectors | None


class Pipeline:
    """Workers do the heavy work, whose libraries free the interpreter's lock. Only the caller's thread
    touches the store, and never holds a transaction while it waits."""

    def __init__(
        self,
        db: Database,
        space: spaces.Space,
        encoder: Callable[[], Encoder],
        now_and_then: Callable[[], None] = lambda: None,
    ) -> None:
        self._db, self._space, self._encoder = db, space, encoder
        self._now_and_then = now_and_then
        self._device = os.stat(db.folder).st_dev
        self._uncommitted: dict[tuple[bytes, str], Future[_Seen | None]] = {}
        self._exit = ExitStack()
        self.embedded = 0

    def run(
        self, tasks: Iterable[Task], total: int, write: Callable[[Read], None], skip: Callable[[Task, str], None]
    ) -> None:
        """Call `write` or `skip` for each task, within the transaction that stores its vector."""
        done: list[tuple[Task, Future[Content | None], Future[_Seen | None]]] = []
        with self._exit, progress("Embedding", total) as advance:
            self._reader = self._exit.enter_context(closing(Reader()))
            self._workers = self._exit.enter_context(ThreadPoolExecutor(cores()))
            reads = self._exit.enter_context(closing(as_finished(self._start_reading, tasks, READS_AT_ONCE)))
            looks = self._exit.enter_context(closing(as_finished(self._start_looking, reads, 2 * cores())))
            committed = called = time.monotonic()
            try:
                for (task, read), look in looks:
                    if (error := look.exception()) and not isinstance(error, PictureError):
                        raise error
                    done.append((task, read, look))
                    advance(1)
                    if time.monotonic() - committed > COMMIT_SECONDS:
                        batch, done = done, []
                        self._commit(batch, write, skip)
                        if time.monotonic() - called > NOW_AND_THEN_SECONDS:
                            self._now_and_then()
                            called = time.monotonic()
                        committed = time.monotonic()
            finally:
                if done:
                    self._commit(done, write, skip)

    def _start_reading(self, task: Task) -> Future[Content | None]:
        return self._reader.start(items.path_of(self._db, task.location), task.stamp)

    def _start_looking(self, job: tuple[Task, Future[Content | None]]) -> Future[_Seen | None]:
        """Decode and embed, unless the store or a job under way has these very bytes."""
        task, read = job
        if read.exception() or (content := read.result()) is None:
            return _following(read)  # type: ignore[arg-type]
        identity = content.digest, task.box
        if identity in self._uncommitted:
            content.file.close()
            return _following(self._uncommitted[identity])
        is_costly = content.device != self._device or content.size > COSTLY_BYTES
        has_vector = spaces.find_vector(self._db, self._space, *identity) is not None
        if has_vector and items.knows_picture(self._db, *identity, with_thumbnail=is_costly):
            content.file.close()
            known: Future[_Seen | None] = Future()
            known.set_result(None)
            return known
        encoder = None if has_vector else self._encoder()
        look = self._uncommitted[identity] = self._workers.submit(_look, task, content, encoder, is_costly)
        return look

    def _commit(
        self,
        batch: list[tuple[Task, Future[Content | None], Future[_Seen | None]]],
        write: Callable[[Read], None],
        skip: Callable[[Task, str], None],
    ) -> None:
        with self._db.writing():
            for task, read, look in batch:
                content = None if read.exception() else read.result()
                if content:
                    self._uncommitted.pop((content.digest, task.box), None)
                if error := look.exception():
                    skip(task, str(error))
                elif content:
                    if seen := look.result():
                        self._save(content.digest, task.box, seen)
                    write(Read(task, content.digest, content.stamp))

    def _save(self, digest: bytes, box: str, seen: _Seen) -> None:
        items.save_picture(self._db, digest, box, seen.facts, seen.thumbnail)
        if seen.vector is not None:
            self.embedded += spaces.save_vector(self._db, self._space, digest, box, seen.vector)


def _look(task: Task, content: Content, encoder: Encoder | None, wants_thumbnail: bool) -> _Seen | None:
    with content.file:
        side = encoder.preprocessor.decode_side if encoder else THUMBNAIL_SIDE
        decoded = decode(content.file, task.location, side, Box.of(task.box) if task.box else None)
        content.check_unchanged()
    vector = encoder.embed_pixels(encoder.preprocessor(decoded)[None])[0] if encoder else None
    return _Seen(decoded.facts, thumbnail(decoded.image) if wants_thumbnail else None, vector)


def _following(leader: Future[_Seen | None]) -> Future[_Seen | None]:
    """Another future that ends as `leader` does."""
    follower: Future[_Seen | None] = Future()

    def end(_: object) -> None:
        if leader.cancelled() or not follower.set_running_or_notify_cancel():
            return
        if error := leader.exception():
            follower.set_exception(error)
        else:
            follower.set_result(leader.result())

    leader.add_done_callback(end)
    return follower
