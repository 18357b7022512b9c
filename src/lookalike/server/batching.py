"""Batch the small jobs that wait at the same time.

A search by an item takes a millisecond, and handing it to a thread and back costs about as much again.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


class Batcher:
    """Runs jobs in batches, and a lone one at once. Only the event loop's thread calls it."""

    def __init__(self, in_thread: Callable[[Callable[[], Any]], Awaitable[Any]]) -> None:
        self._in_thread = in_thread
        self._waiting: dict[str, list[tuple[Any, asyncio.Future[Any]]]] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}  # the loop itself holds them only weakly

    async def __call__(self, kind: str, work: Callable[[list[Job]], list[Result]], job: Job) -> Result:
        """Return a job's result. Jobs of one `kind` may be batched, and run by the `work` of any of them."""
        answer: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(kind, []).append((job, answer))
        if kind not in self._tasks:
            self._tasks[kind] = asyncio.create_task(self._drain(kind, work))
        return await answer

    async def _drain(self, kind: str, work: Callable[[list[Any]], list[Any]]) -> None:
        while batch := self._waiting.pop(kind, None):
            outcomes = await self._in_thread(partial(_outcomes, work, [job for job, _ in batch]))
            for (_, answer), outcome in zip(batch, outcomes, strict=True):
                if answer.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    answer.set_exception(outcome)
                else:
                    answer.set_result(outcome)
        del self._tasks[kind]


def _outcomes(work: Callable[[list[Any]], list[Any]], jobs: list[Any]) -> list[Any]:
    """Return each job's result or error. If a batch fails, each of its jobs is run alone."""
    try:
        return work(jobs)
    except Exception as error:
        if len(jobs) == 1:
            return [error]
        return [_outcomes(work, [job])[0] for job in jobs]
