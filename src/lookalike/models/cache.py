"""The folder of things derived from models, shared by all processes of a user."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from lookalike import files
from lookalike.errors import LookalikeError, ModelError, disk_failure
from lookalike.progress import log

_SEALS = "seals.json"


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
            f"cannot prepare the model in {disk_failure(error, path.parent)}. "
            "LOOKALIKE_CACHE and HF_HOME name other folders for it"
        ) from None


def cached(name: str, build: Callable[[Path], None], thoroughly: bool = False) -> Path:
    """A folder that `build` fills once, and again if it is damaged. It appears whole or not at all.

    A file that has not been touched since it was sealed is trusted, unless it is checked `thoroughly`.
    """
    folder = cache_folder() / name
    if _is_intact(folder, thoroughly):
        return folder
    with exclusively(folder):
        if not _is_intact(folder, thoroughly):
            partial = Path(f"{folder}.partial")
            for remains in (folder, partial):
                with suppress(FileNotFoundError):
                    shutil.rmtree(remains)
            partial.mkdir()
            try:
                build(partial)
                _seal(partial)
                partial.rename(folder)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return folder


def _seal(folder: Path) -> None:
    seals = {}
    for path in folder.iterdir():
        with path.open("r+b") as file:
            files.flush(file)
        seals[path.name] = [files.stamp(path), files.checksum(path)]
    files.write_whole(folder / _SEALS, json.dumps(seals).encode())


def _is_intact(folder: Path, thoroughly: bool) -> bool:
    with suppress(OSError, ValueError, TypeError, AttributeError):
        seals, now = json.loads((folder / _SEALS).read_bytes()), {}
        for name, (stamp, checksum) in seals.items():
            now[name] = [files.stamp(folder / name), checksum]
            if (thoroughly or now[name][0] != stamp) and files.checksum(folder / name) != checksum:
                return False
        if now != seals:  # a copy of a sound cache, which need not be read through again
            with suppress(OSError, LookalikeError):
                files.write_whole(folder / _SEALS, json.dumps(now).encode())
        return True
    return False


def forget(fingerprint: str) -> None:
    """Delete the graphs and vectors of a backbone that will not be used again."""
    for folder in cache_folder().glob(f"*/{fingerprint}-*"):
        shutil.rmtree(folder, ignore_errors=True)
