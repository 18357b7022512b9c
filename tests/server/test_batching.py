import asyncio

import pytest

from lookalike.server.batching import Batcher


def test_jobs_that_wait_together_go_together_and_keep_their_own_outcomes():
    batches = []

    def inverses(numbers):
        batches.append(numbers)
        return [1 / number for number in numbers]

    async def main():
        batched = Batcher(asyncio.to_thread)
        jobs = [batched(kind, inverses, number) for kind, number in [("a", 1), ("b", 2), ("a", 4), ("b", 0), ("b", 5)]]
        return await asyncio.gather(*jobs, return_exceptions=True), await batched("a", inverses, 8)

    (*first, failed, last), later = asyncio.run(main())
    assert [*first, last, later] == pytest.approx([1, 0.5, 0.25, 0.2, 0.125])
    assert isinstance(failed, ZeroDivisionError)
    assert sorted(batches) == [[0], [1, 4], [2], [2, 0, 5], [5], [8]]
