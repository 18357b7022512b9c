"""From pictures' locations to their hashes, facts and vectors. It needs no store, so it runs in any process."""

import time
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any, NamedTuple

from numpy.typing import NDArray

from lookalike.errors import PictureError
from lookalike.images.boxes import Box
from lookalike.images.decoding import THUMBNAIL_SIDE, Decoded, decode, thumbnail
from lookalike.models.encoder import Encoder
from lookalike.parallel import as_finished
from lookalike.sources.contents import Content
from lookalike.sources.reader import Reader
from lookalike.store.staging import Task

READS_AT_ONCE = 16  # which bounds one process's connections to a site, too
COSTLY_BYTES = 100_000  # a smaller file on the collection's own disk is as quick to read as a thumbnail


class Job(NamedTuple):
    task: Task
    path: str


class Seen(NamedTuple):
    facts: dict[str, Any]
    thumbnail: bytes | None
    array: NDArray[Any] | None  # what the lens gave, unless the store has the vector
    seconds: float  # that the lens took, shared among those that worked side by side


class Outcome(NamedTuple):
    """With neither a fault nor a digest, the picture's host has said that it is unchanged."""

    job: Job
    fault: str | None = None
    digest: bytes = b""
    stamp: str = ""
    seen: Seen | None = None  # None where the store knows all about it
    is_left: bool = False  # it needs the model, and there was no lens


class Lens(NamedTuple):
    side: int  # to decode at
    see: Callable[[Decoded], NDArray[Any]]

    @classmethod
    def of(cls, encoder: Encoder) -> "Lens":
        prepare = encoder.preprocessor
        return cls(prepare.decode_side, lambda picture: encoder.embed_pixels(prepare(picture)[None])[0])


class Known(NamedTuple):
    vector: bool
    picture: bool  # its facts, and its thumbnail if that is asked for


Knows = Callable[[bytes, str, bool], Known]  # of a digest and a box, and whether a thumbnail is wanted


class Looker:
    """Threads do the heavy work, whose libraries free the interpreter's lock. `knows` and `lens` are called on the
    caller's thread alone, and `lens` only when a picture needs the model. `disk` is the collection's device number."""

    def __init__(self, knows: Knows, lens: Callable[[], Lens | None], disk: int, threads: int) -> None:
        self._knows, self._lens, self._disk, self._threads = knows, lens, disk, threads
        self._reader, self._workers = Reader(), ThreadPoolExecutor(threads)
        self._unstored: dict[tuple[bytes, str], Future[Outcome]] = {}

    def close(self) -> None:
        self._workers.shutdown(cancel_futures=True)
        self._reader.close()

    def __call__(self, jobs: Iterable[Job]) -> Generator[Outcome, None, None]:
        with (
            closing(
                as_finished(lambda job: self._reader.start(job.path, job.task.stamp), jobs, READS_AT_ONCE)
            ) as reads,
            closing(as_finished(self._start, reads, 2 * self._threads)) as looks,
        ):
            for (job, read), look in looks:
                outcome = look.result()  # may be that of another job with the same bytes
                stamp = content.stamp if not read.exception() and (content := read.result()) else ""
                yield outcome._replace(job=job, stamp=stamp)

    def forget(self, stored: Iterable[Outcome]) -> None:
        for outcome in stored:
            self._unstored.pop((outcome.digest, outcome.job.task.box), None)

    def _start(self, begun: tuple[Job, Future[Content | None]]) -> Future[Outcome]:
        """Decode and embed, unless the store or a job under way has these very bytes."""
        job, read = begun
        try:
            content = read.result()
        except PictureError as error:
            return _done(Outcome(job, str(error)))
        if content is None:
            return _done(Outcome(job))
        identity = content.digest, job.task.box
        if identity in self._unstored:
            content.file.close()
            return _following(self._unstored[identity])
        is_costly = content.device != self._disk or content.size > COSTLY_BYTES
        known = self._knows(*identity, is_costly)
        lens = None if known.vector else self._lens()
        if all(known) or not (known.vector or lens):
            content.file.close()
            return _done(Outcome(job, digest=content.digest, is_left=not known.vector))
        look = self._unstored[identity] = self._workers.submit(self._look, job, content, lens, is_costly)
        return look

    def _look(self, job: Job, content: Content, lens: Lens | None, wants_thumbnail: bool) -> Outcome:
        try:
            with content.file:
                box = Box.of(job.task.box) if job.task.box else None
                decoded = decode(content.file, job.path, lens.side if lens else THUMBNAIL_SIDE, box)
                content.check_unchanged()
        except PictureError as error:
            return Outcome(job, str(error), content.digest)
        started = time.perf_counter()
        array = lens.see(decoded) if lens else None
        seconds = (time.perf_counter() - started) / self._threads
        small = thumbnail(decoded.image) if wants_thumbnail else None
        return Outcome(job, digest=content.digest, seen=Seen(decoded.facts, small, array, seconds))


def _done(outcome: Outcome) -> Future[Outcome]:
    future: Future[Outcome] = Future()
    future.set_result(outcome)
    return future


def _following(leader: Future[Outcome]) -> Future[Outcome]:
    """Another future that ends as `leader` does."""
    follower: Future[Outcome] = Future()

    def end(_: object) -> None:
        if leader.cancelled() or not follower.set_running_or_notify_cancel():
            return
        if error := leader.exception():
            follower.set_exception(error)
        else:
            follower.set_result(leader.result())

    leader.add_done_callback(end)
    return follower
