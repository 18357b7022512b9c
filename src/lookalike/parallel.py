"""Run many jobs side by side in bounded memory."""

import itertools
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import cache
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


def cores() -> int:
    """Count the threads to keep busy: LOOKALIKE_THREADS, else the cores that affinity and a container's quota allow."""
    asked = os.environ.get("LOOKALIKE_THREADS", "")
    if asked.isdecimal() and int(asked):
        return int(asked)
    return _available_cores()


@cache
def _available_cores() -> int:
    from loky import cpu_count

    return int(cpu_count())


def batched(jobs: Iterable[Job], size: int) -> Iterator[list[Job]]:
    """Yield lists of `size` jobs, and then one of those that are left."""
    rest = iter(jobs)
    while batch := list(itertools.islice(rest, size)):
        yield batch


def as_finished(
    start: Callable[[Job], Future[Result]], jobs: Iterable[Job], window: int
) -> Generator[tuple[Job, Future[Result]], None, None]:
    """Keep up to `window` jobs started, and yield each when it is done. `jobs` is read lazily."""
    running: dict[Future[Result], Job] = {}

    def next_finished() -> tuple[Job, Future[Result]]:
        done = wait(running, return_when=FIRST_COMPLETED).done
        oldest = next(future for future in running if future in done)
        return running.pop(oldest), oldest

    try:
        for job in jobs:
            running[start(job)] = job
            if len(running) >= window:
                yield next_finished()
        while running:
            yield next_finished()
    finally:
        for future in running:
            future.cancel()
