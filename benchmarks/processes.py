"""Commands in forked processes that have imported everything, so that a run takes milliseconds. Unix only."""

import errno
import gc
import multiprocessing
import os
import pkgutil
import select
import signal
import sqlite3
import sys
import tempfile
import threading
import time
import traceback
from dataclasses import dataclass
from pathlib import Path

from PIL import Image
from tqdm import tqdm

import lookalike

_LIBRARIES = """onnxruntime onnx faiss cv2 filelock pyarrow.parquet uvicorn requests sklearn.decomposition tokenizers
    safetensors.numpy scipy.stats threadpoolctl pi_heif encodings.utf_8_sig
    encodings.idna encodings.cp437 uvicorn.protocols.http.httptools_impl uvicorn.lifespan.on"""
_NOT_PRELOADED = ("__main__", ".torch", ".gradients", ".ray", ".milvus", ".qdrant", ".weaviate")
_CHANGES = {"os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.link", "os.utime"}
_LONGEST_SECONDS = 120
_NOBODY = 65534

Image.init()  # its readers, too, are imported once


def _our_modules():
    """Name all of Lookalike's modules, except those that need an extra."""
    names = (module.name for module in pkgutil.walk_packages(lookalike.__path__, "lookalike."))
    return [name for name in names if not any(part in name for part in _NOT_PRELOADED)]


@dataclass(frozen=True)
class Ended:
    status: int  # negative after a signal
    out: str
    err: str
    value: object


class Child:
    """Calls `work(*arguments)` in `folder`, which holds its home and its caches too."""

    def __init__(self, folder, work, *arguments, prepare=None):
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(
            [*_LIBRARIES.split(), *_our_modules(), "benchmarks.faults", *{"pytest"} & set(sys.modules)]
        )
        self._logs = tempfile.TemporaryDirectory()
        self._answer, sender = context.Pipe(duplex=False)
        self._process = context.Process(target=_main, args=(folder, self._logs.name, sender, prepare, work, arguments))
        self._process.start()
        sender.close()

    def end(self):
        try:
            value = self._answer.recv() if self._answer.poll(_LONGEST_SECONDS) else self._process.kill()
        except EOFError:
            value = None
        self._process.join()
        with self._logs as logs:
            return Ended(self._process.exitcode, *(Path(logs, name).read_text() for name in ("out", "err")), value)


def command(*words):
    from lookalike.cli import main

    main(list(map(str, words)), "lookalike", standalone_mode=True)


def run(folder, *words, prepare=None):
    return Child(folder, command, *words, prepare=prepare).end()


def call(folder, work, *arguments):
    ended = Child(folder, work, *arguments).end()
    assert ended.status == 0, ended.err
    return ended.value


def aside_on_another_drive():
    """No file can be renamed into a folder called `aside`, or out of it."""

    def rename(origin, target, real=os.rename):
        if ("aside" in Path(origin).parts) != ("aside" in Path(target).parts):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        real(origin, target)

    os.rename = rename


def without_privileges():
    """Root may write anywhere."""
    if os.getuid() == 0:
        os.setgid(_NOBODY)
        os.setuid(_NOBODY)


def _main(folder, logs, sender, prepare, work, arguments):
    gc.freeze()  # or a collection would copy every page that it shares with its parent
    for number, name in ((1, "out"), (2, "err")):
        os.dup2(os.open(Path(logs, name), os.O_WRONLY | os.O_CREAT), number)
    os.chdir(folder)
    os.environ.pop("LOOKALIKE_COLLECTION", None)
    os.environ |= {"HOME": str(folder), "LOOKALIKE_CACHE": str(folder / "cache"), "LOOKALIKE_THREADS": "1"}
    tqdm.set_lock(threading.RLock())  # its own is a named semaphore here, which a killed process would leave behind
    status, value = 0, None
    try:
        if prepare:
            prepare()
        value = work(*arguments)
    except SystemExit as ended:
        status = ended.code or 0
    except BaseException:
        status = 70
        traceback.print_exc()
    sys.stdout.flush()
    sys.stderr.flush()
    sender.send(getattr(prepare, "gaps", None) or value)
    os._exit(status)


class Writes:
    """Watches for each change to a file and each transaction, and kills the process `delay` after the nth."""

    def __init__(self, nth=None, delay=0.0):
        self._nth, self._delay, self._times = nth, delay, []

    @property
    def gaps(self):
        """From each write to the next."""
        return [later - time for time, later in zip(self._times, self._times[1:] + self._times[-1:], strict=True)]

    def __call__(self):
        from lookalike.embedding import pipeline

        pipeline.COMMIT_SECONDS = 0.005  # so that a short run has the many commits of a long one
        connect = sqlite3.connect

        def traced(*arguments, **options):
            connection = connect(*arguments, **options)
            connection.set_trace_callback(lambda sql: self._statement(id(connection), sql))
            return connection

        if self._delay:
            self._start_killer()
        self._writers, sqlite3.connect = set(), traced
        sys.addaudithook(self._event)

    def _statement(self, connection, sql):
        if sql.startswith("BEGIN IMMEDIATE"):
            self._writers.add(connection)
            self._wrote()
        elif sql.startswith("COMMIT") and connection in self._writers:
            self._writers.remove(connection)
            self._wrote()

    def _event(self, name, values):
        if name in _CHANGES or (name == "open" and values[2] & (os.O_WRONLY | os.O_RDWR)):
            self._wrote()

    def _wrote(self):
        self._times.append(time.perf_counter())
        if len(self._times) - 1 == self._nth:
            os.write(self._trigger, b"!") if self._delay else os.kill(os.getpid(), signal.SIGKILL)

    def _start_killer(self):
        """Another process, since a thread could not act while a library holds the interpreter's lock."""
        victim, (waiting, self._trigger) = os.getpid(), os.pipe()
        if not os.fork():
            os.close(self._trigger)
            if os.read(waiting, 1) and not select.select([waiting], [], [], self._delay)[0]:
                os.kill(victim, signal.SIGKILL)
            os._exit(0)
