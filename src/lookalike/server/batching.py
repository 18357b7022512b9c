"""Small jobs that wait together are done together.

A search by an item takes a millisecond, and handing it to a thread and back costs about as much again.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


class Batcher:
    """A lone job waits for nothing. Only the event loop's thread calls this."""

    def __init__(self, in_thread: Callable[[Callable[[], Any]], Awaitable[Any]]) -> None:
        self._in_thread = in_thread
        self._waiting: dict[str, list[tuple[Any, asyncio.Future[Any]]]] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}  # the loop itself holds them only weakly

    async def __call__(self, kind: str, work: Callable[[list[Job]], list[Result]], job: Job) -> Result:
        """Jobs of one kind must do with the `work` of any of them."""
        answer: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(kind, []).append((job, answer))
        if kind not in self._tasks:
            self._tasks[kind] = asyncio.create_task(self._drain(kind, work))
        return await answer

    async def _drain(self, kind: str, work: Callable[[list[Any]], list[Any]]) -> None:
        while batch := self._waiting.pop(kind, None):
            outcomes = await self._in_thread(partial(_outcomes, work, [job for job, _ in batch]))
            for (_, answer), outcome in zip(batch, outcomes, strict=True):
                if not answer.cancelled():
                    (answer.set_exception if isinstance(outcome, Exception) else answer.set_result)(outcome)
        del self._tasks[kind]


def _outcomes(work: Callable[[list[Any]], list[Any]], jobs: list[Any]) -> list[Any]:
    """A job's error is its own: if a batch fails, each of its jobs is done alone."""
    try:
        return work(jobs)
    except Exception as error:
        return [error] if len(jobs) == 1 else [_outcomes(work, [job])[0] for job in jobs]
