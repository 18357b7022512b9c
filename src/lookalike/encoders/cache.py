"""The folder of things derived from models, shared by all processes of a user."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from lookalike.errors import ModelError, cause
from lookalike.progress import log


def cache_folder() -> Path:
    return Path(os.environ.get("LOOKALIKE_CACHE") or platformdirs.user_cache_dir("lookalike"))


@contextmanager
def exclusively(path: Path) -> Iterator[None]:
    """Wait until no other process is making `path`."""
    from filelock import FileLock, Timeout

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(f"{path}.lock")
        try:
            lock.acquire(timeout=1)
        except Timeout:
            log.warning("Waiting for another process that is preparing the same model")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()
    except OSError as error:
        raise ModelError(
            f"cannot prepare the model in {error.filename or path.parent}: {cause(error)}. "
            "LOOKALIKE_CACHE and HF_HOME name other folders for it"
        ) from None


def cached(name: str, build: Callable[[Path], None]) -> Path:
    """A folder that `build` fills once. It appears whole or not at all."""
    folder = cache_folder() / name
    if folder.is_dir():
        return folder
    with exclusively(folder):
        if not folder.is_dir():
            partial = Path(f"{folder}.partial")
            partial.mkdir(exist_ok=True)
            try:
                build(partial)
                for path in partial.iterdir():
                    with path.open("r+b") as file:
                        os.fsync(file.fileno())
                partial.rename(folder)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return folder


def forget(fingerprint: str) -> None:
    """Delete the graphs and vectors of a backbone that will not be used again."""
    for folder in cache_folder().glob(f"*/{fingerprint}-*"):
        shutil.rmtree(folder, ignore_errors=True)
