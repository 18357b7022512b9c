"""From pictures' locations to stored vectors: who embeds them, and the one writer that commits."""

import itertools
import os
import statistics
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import cache
from typing import NamedTuple

from lookalike.embedding import ray_cluster
from lookalike.embedding.threads import Job, Known, Lens, Looker, Outcome
from lookalike.images.formats import is_url
from lookalike.models.devices import WORTH_A_GPU
from lookalike.models.encoder import Encoder
from lookalike.parallel import cores
from lookalike.progress import log, progress
from lookalike.sources.contents import stamp_of
from lookalike.store import items, spaces
from lookalike.store.database import Database
from lookalike.store.staging import Task

COMMIT_SECONDS = 1.0
COMMIT_PICTURES = 5000  # bounds memory, and how long short writes wait, when a cluster is quicker than the store
NOW_AND_THEN_SECONDS = 120
_ENOUGH_TO_TIME = 16


class Read(NamedTuple):
    task: Task
    digest: bytes
    stamp: str


class Pipeline:
    """Only the caller's thread touches the store, and it never holds a transaction while it waits."""

    def __init__(
        self,
        db: Database,
        space: spaces.Space,
        encoder: Callable[[], Encoder],
        now_and_then: Callable[[], None] = lambda: None,
    ) -> None:
        self._db, self._space, self._encoder = db, space, cache(encoder)
        self._now_and_then = now_and_then
        self._disk = os.stat(db.folder).st_dev
        self._looker = Looker(self._knows, self._lens, self._disk, cores())
        self._may_use_gpu = True
        self._seconds: deque[float] = deque(maxlen=1000)
        self.embedded = 0

    @property
    def rate(self) -> float | None:
        """Pictures a second through the model, if it has embedded enough to tell."""
        return 1 / statistics.median(self._seconds) if len(self._seconds) >= _ENOUGH_TO_TIME else None

    def run(
        self, tasks: Iterable[Task], total: int, write: Callable[[Read], None], skip: Callable[[Task, str], None]
    ) -> None:
        """Call `write` or `skip` for each task, within the transaction that stores its vector."""
        jobs = (Job(task, items.path_of(self._db, task.location)) for task in tasks)
        address = ray_cluster.address_in_use.get()
        outcomes = self._on_cluster(jobs, total, address) if address and total else self._here(jobs)
        done: list[Outcome] = []
        with closing(self._looker), closing(outcomes), progress("Embedding", total) as advance:
            committed = called = time.monotonic()
            try:
                for outcome in outcomes:
                    done.append(outcome)
                    advance(1)
                    if time.monotonic() - committed > COMMIT_SECONDS or len(done) >= COMMIT_PICTURES:
                        batch, done = done, []
                        self._commit(batch, write, skip)
                        if time.monotonic() - called > NOW_AND_THEN_SECONDS:
                            self._now_and_then()
                            called = time.monotonic()
                        committed = time.monotonic()
            finally:
                if done:
                    self._commit(done, write, skip)

    def _here(self, jobs: Iterator[Job]) -> Generator[Outcome, None, None]:
        """Where there is a GPU, it is started once enough pictures have turned out to need the model."""
        left: list[Job] = []

        def is_worth_it() -> bool:
            return bool(left) and len(left) >= (WORTH_A_GPU if self._encoder().device == "auto" else 1)

        def until_it_is() -> Iterator[Job]:
            while not is_worth_it() and (job := next(jobs, None)):
                yield job

        with closing(self._looker(until_it_is())) as outcomes:
            for outcome in outcomes:
                if outcome.is_left:
                    left.append(outcome.job)
                else:
                    yield outcome
        if is_worth_it():
            from lookalike.embedding.gpu import accelerate

            if accelerator := accelerate(self._encoder(), self._disk, cores()):
                with closing(accelerator):
                    yield from accelerator(itertools.chain(left, jobs), self._has_vector)
                return
        self._may_use_gpu = False
        yield from self._looker(itertools.chain(left, jobs))

    def _on_cluster(self, jobs: Iterator[Job], total: int, address: str) -> Generator[Outcome, None, None]:
        """A file is the one that this machine sees. What a worker does not see, or sees otherwise, is done here."""
        doubted: list[Job] = []
        encoder = self._encoder()
        with ray_cluster.joined(address):
            from lookalike.embedding.ray import spread

            with (
                closing(
                    self._db.execute("SELECT digest, box FROM vectors WHERE space = ?", (self._space.id,))
                ) as stored,
                closing(spread(jobs, total, encoder, self._disk, stored)) as outcomes,
            ):
                for outcome in outcomes:
                    path = outcome.job.path
                    if not is_url(path) and (outcome.fault or stamp_of(path) not in (None, outcome.stamp)):
                        doubted.append(outcome.job)
                    else:
                        yield outcome
        is_told = False
        for outcome in self._here(iter(doubted)):
            if not (outcome.fault or is_told):
                is_told = True
                log.warning(
                    "A worker does not see %s as this machine does, so such files are embedded here. "
                    "To spread them, keep them on storage that all machines share",
                    outcome.job.path,
                )
            yield outcome

    def _lens(self) -> Lens | None:
        return None if self._may_use_gpu and self._encoder().gpu else Lens.of(self._encoder())

    def _has_vector(self, digest: bytes, box: str) -> bool:
        return spaces.find_vector(self._db, self._space, digest, box) is not None

    def _knows(self, digest: bytes, box: str, with_thumbnail: bool) -> Known:
        has_vector = self._has_vector(digest, box)
        return Known(has_vector, has_vector and items.knows_picture(self._db, digest, box, with_thumbnail))

    def _commit(self, batch: list[Outcome], write: Callable[[Read], None], skip: Callable[[Task, str], None]) -> None:
        self._looker.forget(batch)
        with self._db.writing():
            for (task, _), fault, digest, stamp, seen, _ in batch:
                if fault:
                    skip(task, fault)
                    continue
                if seen:
                    items.save_picture(self._db, digest, task.box, seen.facts, seen.thumbnail)
                    if seen.array is not None:
                        self.embedded += spaces.save_vector(self._db, self._space, digest, task.box, seen.array)
                        self._seconds.append(seen.seconds)
                if digest:
                    write(Read(task, digest, stamp))
