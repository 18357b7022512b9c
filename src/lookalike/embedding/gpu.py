"""Feeding a GPU: a process on each core decodes, and one more runs the model.

Threads would share one interpreter's lock with the store's writer, and the GPU would wait for them. The model's own
process also keeps torch apart from FAISS, whose OpenMP runtimes can crash each other on macOS.
"""

import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from lookalike.embedding.threads import Job, Known, Lens, Looker, Outcome
from lookalike.errors import ModelError
from lookalike.models.devices import require_packages
from lookalike.models.encoder import Encoder, Pixels, Preprocessor, Vectors
from lookalike.parallel import as_finished, batched
from lookalike.progress import log

_CHUNK_PICTURES, _CHUNK_BYTES = 128, 32 * 1024**2
_own: dict[str, Any] = {}  # what a worker's process keeps between chunks


class Accelerator:
    """Raises ModelError at once if the device cannot run the model."""

    def __init__(self, encoder: Encoder, device: str, disk: int, decoders: int) -> None:
        require_packages(f"the device {device}", "torch", "loky")
        from loky import ProcessPoolExecutor  # unlike the standard one, it does not run the user's script again

        self._preprocessor, self._disk, self._window = encoder.preprocessor, disk, decoders + 2
        blank = np.zeros((1, encoder.preprocessor.height, encoder.preprocessor.width, 3), np.uint8)
        self.chunk = max(1, min(_CHUNK_PICTURES, _CHUNK_BYTES // blank.nbytes))
        with ExitStack() as stack:
            self._folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="lookalike-"))
            self._decoders, self._model = pools = [
                ProcessPoolExecutor(size, initializer=_serve, initargs=(os.getpid(),)) for size in (decoders, 1)
            ]
            for pool in pools:
                stack.callback(pool.shutdown, kill_workers=True)
            self._decoders.submit(int)  # they start while the model loads
            _result(self._model.submit(_load, encoder.portable(), device, blank))
            self.close = stack.pop_all().close

    def __call__(self, jobs: Iterable[Job], has_vector: Callable[[bytes, str], bool]) -> Generator[Outcome, None, None]:
        def decode(chunk: list[Job]) -> Future[tuple[list[Outcome], Path]]:
            return self._decoders.submit(_decode, chunk, self._preprocessor, self._disk, self._folder)  # type: ignore[no-any-return]

        def wanted(decoded: Future[tuple[list[Outcome], Path]]) -> tuple[list[Outcome], Path, list[int]]:
            outcomes, file = _result(decoded)
            seen = (outcome for outcome in outcomes if outcome.seen)
            return outcomes, file, [n for n, one in enumerate(seen) if not has_vector(one.digest, one.job.task.box)]

        with closing(as_finished(decode, batched(jobs, self.chunk), self._window)) as decoded:
            chunks = (wanted(future) for _, future in decoded)
            with closing(as_finished(lambda chunk: self._model.submit(_embed, *chunk[1:]), chunks, 3)) as embedded:
                for (outcomes, _, rows), future in embedded:
                    vectors, seconds = _result(future)
                    by_row, row = dict(zip(rows, vectors, strict=True)), -1
                    for outcome in outcomes:
                        if seen := outcome.seen:
                            row += 1
                            outcome = outcome._replace(seen=seen._replace(array=by_row.get(row), seconds=seconds))
                        yield outcome


def accelerate(encoder: Encoder, disk: int, decoders: int) -> Accelerator | None:
    """None if the CPU is to do it, as it does under `auto` where the GPU cannot."""
    try:
        return Accelerator(encoder, encoder.gpu, disk, decoders) if encoder.gpu else None
    except ModelError as error:
        if encoder.device != "auto":
            raise
        log.warning("Embedding on the CPU, since %s", error)
        return None


def _result(future: Future[Any]) -> Any:
    try:
        return future.result()
    except BrokenExecutor:
        raise ModelError(
            "a process that feeds or runs the GPU has died, perhaps for lack of memory. The work so far is kept: "
            "run the command again, with a lower LOOKALIKE_THREADS or with --device cpu"
        ) from None


def _serve(parent: int) -> None:
    """A worker leaves Ctrl-C to its parent, and does not outlive it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # elsewhere a launcher may stand between the two
        threading.Thread(target=watch, daemon=True).start()


def _load(portable: Callable[[str], Encoder], device: str, blank: Pixels) -> None:
    _own["encoder"] = portable(device)
    _own["encoder"].embed_pixels(blank)


def _decode(chunk: list[Job], preprocessor: Preprocessor, disk: int, folder: str) -> tuple[list[Outcome], Path]:
    """The pixels go through a file, which stays in the page cache: a pipe would lead them through the parent."""
    if "looker" not in _own:
        lens = Lens(preprocessor.decode_side, preprocessor)
        _own["looker"] = Looker(lambda *_: Known(vector=False, picture=False), lambda: lens, disk, threads=1)
    outcomes, file = list(_own["looker"](chunk)), Path(folder, f"{uuid4().hex}.npy")
    _own["looker"].forget(outcomes)
    np.save(file, np.array([outcome.seen.array for outcome in outcomes if outcome.seen], np.uint8))
    return [outcome._replace(seen=outcome.seen and outcome.seen._replace(array=None)) for outcome in outcomes], file


def _embed(file: Path, rows: list[int]) -> tuple[Vectors | list[Vectors], float]:
    started, pixels = time.perf_counter(), np.load(file)
    file.unlink()
    vectors = _own["encoder"].embed_pixels(pixels if len(rows) == len(pixels) else pixels[rows]) if rows else []
    return vectors, (time.perf_counter() - started) / max(1, len(rows))
