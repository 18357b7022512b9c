"""Read, decode and embed on a cluster, with Ray Data. Workers write nothing, so a lost one loses nothing."""

import itertools
import logging
import math
import os
import pickle
import socket
import zlib
from collections import Counter
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray

from lookalike.embedding.caches import Cache
from lookalike.embedding.gpu import GpuBackend
from lookalike.embedding.records import CacheKey, Request, Result
from lookalike.embedding.threads import PictureEncoder, ThreadBackend
from lookalike.errors import LookalikeError, ModelError, cause
from lookalike.models.backbone import Backbone
from lookalike.models.devices import TORCH_CPU, DevicePolicy
from lookalike.parallel import batched
from lookalike.progress import log

_PICTURES_PER_ROUND = 1_000_000  # whose locations the cluster holds at once
_MIN_CHUNK = 4
_MAX_CPU_CHUNK = 128  # pictures: half a minute of one core
_MAX_GPU_CHUNK = 4096  # a few seconds of a GPU
_MIN_CHUNKS_PER_WORKER = 32  # so that none idles long at the end
_MAX_ATTEMPTS = 4  # at a chunk, before the run is given up


@dataclass(frozen=True)
class _WorkerPool:
    """How many workers there are, and what each takes."""

    device: str
    size: int
    cores_each: int = 1
    gpus_each: int = 0


@dataclass(frozen=True)
class _WorkerConfig:
    """What each worker is sent."""

    load_backbone: Callable[[str], Backbone]
    fingerprint: str
    pool: _WorkerPool
    max_attempts: int
    cache_snapshot: Any  # a reference to a _CacheSnapshot in Ray's object store


def embed_on_cluster(
    requests: Iterable[Request], total: int, backbone: Backbone, cache: Cache
) -> Generator[Result, None, None]:
    """Yield each request's result, once. The cluster has been joined."""
    pool = _plan_pool(backbone.device)
    config = _WorkerConfig(
        load_backbone=backbone.portable(),
        fingerprint=backbone.fingerprint,
        pool=pool,
        max_attempts=_MAX_ATTEMPTS,
        cache_snapshot=ray.put(_CacheSnapshot(cache)),
    )
    max_chunk = _MAX_CPU_CHUNK if pool.device == "cpu" else _MAX_GPU_CHUNK
    even_chunk = total // (_MIN_CHUNKS_PER_WORKER * pool.size)
    chunk_size = min(max_chunk, max(_MIN_CHUNK, even_chunk))
    pickled_chunks = (pickle.dumps(chunk) for chunk in batched(requests, chunk_size))
    for chunks in batched(pickled_chunks, _PICTURES_PER_ROUND // chunk_size):
        yield from _embed_round(chunks, config)


def _plan_pool(device: str) -> _WorkerPool:
    """Plan a worker for each core, or one for each GPU with its share of its machine's cores."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    gpu_nodes = [node for node in nodes if node.get("GPU") and node.get("CPU")]
    gpu = DevicePolicy(device, find_gpu=lambda: "cuda" if gpu_nodes else None).choose_gpu()
    if gpu is None:
        cores = sum(int(node.get("CPU", 0)) for node in nodes)
        return _WorkerPool("cpu", size=max(1, cores))
    if gpu == TORCH_CPU:
        return _WorkerPool(device, size=1)
    if not gpu_nodes:
        raise ModelError("the Ray cluster has no GPU. Give --device cpu")
    gpus = sum(int(node["GPU"]) for node in gpu_nodes)
    cores_per_gpu = min(math.floor(node["CPU"] / node["GPU"]) for node in gpu_nodes)
    # `auto` is passed on as it is, so that a worker whose GPU fails can fall back to its cores.
    return _WorkerPool(device, size=gpus, cores_each=max(1, cores_per_gpu), gpus_each=1)


def _embed_round(chunks: list[bytes], config: _WorkerConfig) -> Generator[Result, None, None]:
    """Yield each chunk's results once, though Ray may run a chunk twice."""
    pending = set(range(len(chunks)))
    with closing(_map_chunks(chunks, config)) as answers:
        for number, answer in answers:
            if isinstance(answer, LookalikeError):
                raise answer
            if number in pending:
                pending.remove(number)
                yield from answer
    if pending:
        raise LookalikeError("the cluster left some pictures out. The rest are kept: run the command again")


def _map_chunks(
    chunks: list[bytes], config: _WorkerConfig
) -> Generator[tuple[int, list[Result] | LookalikeError], None, None]:
    """Yield each chunk's number and its worker's answer."""
    import ray.data

    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    attempts = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)(_AttemptCounter).remote()
    rows = [{"number": number, "chunk": chunk} for number, chunk in enumerate(chunks)]
    dataset = ray.data.from_items(rows, override_num_blocks=len(rows))
    dataset.context.enable_progress_bars = False
    dataset.context.print_on_execution_start = False
    workers = min(config.pool.size, len(chunks))
    answers = dataset.map(
        _Worker,
        fn_constructor_args=(config, attempts),
        compute=ray.data.ActorPoolStrategy(min_size=1, initial_size=workers, max_size=workers),
        num_cpus=config.pool.cores_each,
        num_gpus=config.pool.gpus_each or None,
    )
    try:
        for block in answers.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
            for row in block.to_pylist():
                yield row["number"], pickle.loads(row["chunk"])
    except ray.exceptions.RayError as error:
        reason = cause(getattr(error, "cause", None) or error)
        raise LookalikeError(
            f"the Ray cluster failed: {reason}. Each machine needs this version of Lookalike. "
            "The work so far is kept: run the command again"
        ) from None


class _CacheSnapshot:
    """A `CacheLookup` for workers: a sorted 64-bit hash for each vector that was cached when the run began."""

    def __init__(self, cache: Cache) -> None:
        self.disk = cache.disk
        self.keeps_regions = cache.keeps_regions
        hashes = np.fromiter(itertools.starmap(_hash_key, cache.vector_keys()), np.uint64)
        self._hashes: NDArray[np.uint64] = np.sort(hashes)

    def has_vector(self, key: CacheKey) -> bool:
        wanted = np.uint64(_hash_key(key.digest, key.box))
        position = self._hashes.searchsorted(wanted)
        return bool(position < len(self._hashes) and self._hashes[position] == wanted)

    def has_picture(self, key: CacheKey, with_thumbnail: bool) -> bool:
        return False


def _hash_key(digest: bytes, box: str) -> int:
    return int.from_bytes(digest[-8:]) ^ zlib.crc32(box.encode())


class _AttemptCounter:
    """Counts the attempts at each chunk. Ray would retry for ever one whose picture kills every worker."""

    def __init__(self) -> None:
        self._attempts: Counter[int] = Counter()

    def count(self, chunk_number: int) -> int:
        """Count one more attempt, and return how many there have been."""
        self._attempts[chunk_number] += 1
        return self._attempts[chunk_number]


class _Worker:
    """An actor with one model. It returns an error that a retry would not mend as its answer."""

    def __init__(self, config: _WorkerConfig, attempts: Any) -> None:
        log.setLevel(logging.ERROR)
        # The model's sessions size themselves by this, and the machine's other cores belong to other workers.
        os.environ["LOOKALIKE_THREADS"] = str(config.pool.cores_each)
        self._config = config
        self._attempts = attempts
        self._cache: _CacheSnapshot = ray.get(config.cache_snapshot)

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        answer: list[Result] | LookalikeError
        try:
            answer = self._embed(row["number"], pickle.loads(row["chunk"]))
        except LookalikeError as error:
            answer = type(error)(f"on the cluster's machine {socket.gethostname()}: {error}")
        return {"number": row["number"], "chunk": pickle.dumps(answer)}

    def _embed(self, chunk_number: int, requests: list[Request]) -> list[Result]:
        attempt = ray.get(self._attempts.count.remote(chunk_number))
        if attempt > self._config.max_attempts:
            raise LookalikeError(
                f"workers have died again and again on the pictures from {requests[0].location} to "
                f"{requests[-1].location}, perhaps for lack of memory. The work so far is kept"
            )
        return self._backend.embed_chunk(requests)

    @cached_property
    def _backend(self) -> GpuBackend | ThreadBackend:
        pool = self._config.pool
        backbone = self._config.load_backbone(pool.device)
        if backbone.fingerprint != self._config.fingerprint:
            raise ModelError("the model there is not the same as here. Give every machine the same files")
        on_gpu = backbone.device_policy.start_gpu(lambda gpu: GpuBackend(backbone, gpu, self._cache, pool.cores_each))
        encoder = PictureEncoder.of(backbone, self._cache.keeps_regions)
        return on_gpu or ThreadBackend(self._cache, lambda: encoder, pool.cores_each)
