"""Reading, decoding and embedding on a cluster, with Ray Data. Workers write nothing, so a lost one loses nothing."""

import itertools
import logging
import math
import pickle
import socket
import zlib
from collections import Counter
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray

from lookalike.embedding.gpu import accelerate
from lookalike.embedding.threads import Job, Known, Lens, Looker, Outcome
from lookalike.errors import LookalikeError, ModelError, cause
from lookalike.models.devices import REHEARSAL
from lookalike.models.encoder import Encoder
from lookalike.parallel import batched
from lookalike.progress import log

_ROUND = 1_000_000  # pictures whose locations the cluster holds at once
_CPU_CHUNK, _GPU_CHUNK = 128, 4096  # pictures a task, at most: half a minute of one core, a few seconds of a GPU
_ATTEMPTS = 4
_CHUNKS_A_WORKER = 32  # at least, so that none idles long at the end


@dataclass(frozen=True)
class _Orders:
    portable: Callable[[str], Encoder]
    fingerprint: str
    device: str
    disk: int
    cores: int
    attempts: int  # at a chunk, before the run is given up
    stored: Any  # a reference to the sorted marks of the vectors that the store has


def spread(
    jobs: Iterable[Job], total: int, encoder: Encoder, disk: int, stored: Iterable[tuple[bytes, str]]
) -> Generator[Outcome, None, None]:
    """Each job's outcome, once. `stored` are the digests and boxes that need no model. Ray is joined."""
    device, workers, resources = _crew(encoder.device)
    marks = ray.put(np.sort(np.fromiter(itertools.starmap(_mark, stored), np.uint64)))
    orders = _Orders(encoder.portable(), encoder.fingerprint, device, disk, resources["num_cpus"], _ATTEMPTS, marks)
    size = min(_CPU_CHUNK if device == "cpu" else _GPU_CHUNK, max(4, total // (_CHUNKS_A_WORKER * workers)))
    packed = (pickle.dumps(chunk) for chunk in batched(jobs, size))
    for chunks in batched(packed, _ROUND // size):
        pending = set(range(len(chunks)))
        with closing(_run(chunks, orders, min(workers, len(chunks)), resources)) as answers:
            for number, outcomes in answers:
                if isinstance(outcomes, LookalikeError):
                    raise outcomes
                if number in pending:
                    pending.remove(number)
                    yield from outcomes
        if pending:
            raise LookalikeError("the cluster left some pictures out. The rest are kept: run the command again")


def _crew(device: str) -> tuple[str, int, dict[str, int]]:
    """The device, the number of workers, and what each takes: a core, or a GPU and its share of its machine's cores."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    with_gpus = [node for node in nodes if node.get("GPU") and node.get("CPU")]
    if device == "cpu" or (device == "auto" and not with_gpus):
        return "cpu", max(1, sum(int(node.get("CPU", 0)) for node in nodes)), {"num_cpus": 1}
    if device == REHEARSAL:
        return device, 1, {"num_cpus": 1}
    if not with_gpus:
        raise ModelError("the Ray cluster has no GPU. Give --device cpu")
    share = max(1, min(math.floor(node["CPU"] / node["GPU"]) for node in with_gpus))
    workers = sum(int(node["GPU"]) for node in with_gpus)
    return device, workers, {"num_cpus": share, "num_gpus": 1}


def _run(
    chunks: list[bytes], orders: _Orders, workers: int, resources: dict[str, int]
) -> Generator[tuple[int, list[Outcome] | LookalikeError], None, None]:
    import ray.data

    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    tally = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)(_Tally).remote()
    rows = [{"number": number, "chunk": chunk} for number, chunk in enumerate(chunks)]
    source = ray.data.from_items(rows, override_num_blocks=len(rows))
    source.context.enable_progress_bars = source.context.print_on_execution_start = False
    done = source.map(
        _Worker,
        fn_constructor_args=(orders, tally),
        compute=ray.data.ActorPoolStrategy(min_size=1, initial_size=workers, max_size=workers),
        **resources,
    )
    try:
        for block in done.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
            for row in block.to_pylist():
                yield row["number"], pickle.loads(row["chunk"])
    except ray.exceptions.RayError as error:
        raise LookalikeError(
            f"the Ray cluster failed: {cause(getattr(error, 'cause', None) or error)}. Each machine needs this version "
            "of Lookalike. The work so far is kept: run the command again"
        ) from None


def _mark(digest: bytes, box: str) -> int:
    return int.from_bytes(digest[-8:]) ^ zlib.crc32(box.encode())


class _Tally:
    """Ray would try a chunk for ever, though one of its pictures kills every worker."""

    def __init__(self) -> None:
        self._attempts: Counter[int] = Counter()

    def begin(self, number: int) -> int:
        self._attempts[number] += 1
        return self._attempts[number]


class _Worker:
    """It has one model. A fault that a retry would not mend is its answer."""

    def __init__(self, orders: _Orders, tally: Any) -> None:
        log.setLevel(logging.ERROR)
        self._orders, self._tally, self._marks = orders, tally, ray.get(orders.stored)
        self._look: Callable[[list[Job]], list[Outcome]] | None = None

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        answer: list[Outcome] | LookalikeError
        try:
            jobs = pickle.loads(row["chunk"])
            if ray.get(self._tally.begin.remote(row["number"])) > self._orders.attempts:
                raise LookalikeError(
                    f"workers have died again and again on the pictures from {jobs[0].path} to {jobs[-1].path}, "
                    "perhaps for lack of memory. The work so far is kept"
                )
            self._look = self._look or self._start()
            answer = self._look(jobs)
        except LookalikeError as error:
            answer = type(error)(f"on the cluster's machine {socket.gethostname()}: {error}")
        return {"number": row["number"], "chunk": pickle.dumps(answer)}

    def _start(self) -> Callable[[list[Job]], list[Outcome]]:
        orders = self._orders
        encoder = orders.portable(orders.device)
        if encoder.fingerprint != orders.fingerprint:
            raise ModelError("the model there is not the same as here. Give every machine the same files")
        if accelerator := accelerate(encoder, orders.disk, orders.cores):
            return lambda jobs: list(accelerator(jobs, self._has_vector))
        lens = Lens.of(encoder)
        looker = Looker(
            lambda digest, box, _: Known(self._has_vector(digest, box), False), lambda: lens, orders.disk, orders.cores
        )

        def look(jobs: list[Job]) -> list[Outcome]:
            looker.forget(outcomes := list(looker(jobs)))
            return outcomes

        return look

    def _has_vector(self, digest: bytes, box: str) -> bool:
        marks: NDArray[np.uint64] = self._marks
        place = marks.searchsorted(mark := np.uint64(_mark(digest, box)))
        return bool(place < len(marks) and marks[place] == mark)
