"""One bulk run of an embedder: it picks the back end, and is the one writer that commits to the cache."""

import itertools
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING

from lookalike.embedding import ray_cluster
from lookalike.embedding.caches import Cache
from lookalike.embedding.records import Request, Result
from lookalike.embedding.threads import PictureEncoder, ThreadBackend
from lookalike.images.formats import is_url
from lookalike.parallel import cores
from lookalike.progress import log, progress
from lookalike.sources.contents import stamp_of

if TYPE_CHECKING:
    from lookalike.embedding.gpu import GpuBackend
    from lookalike.models.backbone import Backbone

COMMIT_SECONDS = 1.0
COMMIT_PICTURES = 5000  # bounds memory, and how long short writes wait, when a cluster is quicker than the cache
PERIOD_SECONDS = 120


class Pipeline:
    """Runs once. Only the caller's thread touches the cache, and it never holds a transaction while it waits."""

    def __init__(
        self,
        cache: Cache,
        load_backbone: Callable[[], "Backbone"],
        ray: str | None,
        periodically: Callable[[], None] | None,
    ) -> None:
        self._cache = cache
        self._load_backbone = load_backbone
        self._ray = ray
        self._periodically = periodically
        self._threads = ThreadBackend(cache, self._encoder_for_threads, cores())
        self._may_use_gpu = True
        self.embedded = 0

    def run(self, requests: Iterable[Request], total: int, on_result: Callable[[Result], None]) -> None:
        """Call `on_result` for each request, within the transaction that caches its vector."""
        if self._ray and total:
            results = self._embed_on_cluster(iter(requests), total, self._ray)
        else:
            results = self._embed_locally(iter(requests))
        uncommitted: list[Result] = []
        with closing(self._threads), closing(results), progress("Embedding", total) as advance:
            last_commit = time.monotonic()
            last_period = last_commit
            try:
                for result in results:
                    uncommitted.append(result)
                    advance(1)
                    if time.monotonic() - last_commit <= COMMIT_SECONDS and len(uncommitted) < COMMIT_PICTURES:
                        continue
                    batch = uncommitted
                    uncommitted = []  # first, so that a commit that fails is not tried again below
                    self._commit(batch, on_result)
                    if self._periodically and time.monotonic() - last_period > PERIOD_SECONDS:
                        self._periodically()
                        last_period = time.monotonic()
                    last_commit = time.monotonic()
            finally:
                if uncommitted:
                    self._commit(uncommitted, on_result)

    def _commit(self, batch: list[Result], on_result: Callable[[Result], None]) -> None:
        self._threads.release(batch)
        with self._cache.writing():
            for result in batch:
                if result.picture and self._cache.save_picture(result.key, result.picture):
                    self.embedded += 1
                on_result(result)

    def _embed_locally(self, requests: Iterator[Request]) -> Generator[Result, None, None]:
        """Embed on threads. Where there is a GPU, start it once enough pictures have turned out to need the model."""
        deferred: list[Request] = []

        def until_worth_a_gpu() -> Iterator[Request]:
            for request in requests:
                yield request
                if deferred and self._load_backbone().device_policy.choose_gpu(len(deferred)):
                    return

        with closing(self._threads.embed(until_worth_a_gpu())) as results:
            for result in results:
                if result.is_deferred:
                    deferred.append(result.request)
                else:
                    yield result
        if not deferred:
            return

        remaining = itertools.chain(deferred, requests)
        on_gpu = self._load_backbone().device_policy.start_gpu(self._start_gpu, len(deferred))
        if on_gpu:
            with closing(on_gpu):
                yield from on_gpu.embed(remaining)
        else:
            self._may_use_gpu = False
            yield from self._threads.embed(remaining)

    def _start_gpu(self, device: str) -> "GpuBackend":
        from lookalike.embedding.gpu import GpuBackend

        return GpuBackend(self._load_backbone(), device, self._cache, cores())

    def _encoder_for_threads(self) -> PictureEncoder | None:
        """Return None, which defers the picture, while a GPU may still take the job."""
        backbone = self._load_backbone()
        if self._may_use_gpu and backbone.device_policy.choose_gpu():
            return None
        return PictureEncoder.of(backbone, self._cache.keeps_regions)

    def _embed_on_cluster(self, requests: Iterator[Request], total: int, address: str) -> Generator[Result, None, None]:
        """Embed on Ray. A file that a worker does not see as this machine does is embedded here afterwards."""
        local_only: list[Request] = []
        backbone = self._load_backbone()
        with ray_cluster.connect(address):
            from lookalike.embedding.ray import embed_on_cluster

            with closing(embed_on_cluster(requests, total, backbone, self._cache)) as results:
                for result in results:
                    if _may_differ_here(result):
                        local_only.append(result.request)
                    else:
                        yield result

        has_warned = False
        for result in self._embed_locally(iter(local_only)):
            if not result.error and not has_warned:
                has_warned = True
                log.warning(
                    "A worker does not see %s as this machine does, so such files are embedded here. "
                    "To spread them, keep them on storage that all machines share",
                    result.request.location,
                )
            yield result


def _may_differ_here(result: Result) -> bool:
    """Return whether a worker failed to read a local file, or read another file of that name."""
    location = result.request.location
    if is_url(location):
        return False
    return bool(result.error) or stamp_of(location) not in (None, result.stamp)
