"""The folder of things derived from models, shared by all processes of a user."""

import hashlib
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

_MANIFEST = "seals.json"  # each file's stamp and checksum


def cache_folder() -> Path:
    """Return LOOKALIKE_CACHE, else Lookalike's folder in the user's cache."""
    return Path(os.environ.get("LOOKALIKE_CACHE") or platformdirs.user_cache_dir("lookalike"))


def digest(*parts: object) -> str:
    """Return a hash of anything that JSON can hold. Fingerprints and cached things are named by it."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


@contextmanager
def build_lock(path: Path) -> Iterator[None]:
    """Wait until no other process is making `path`, and keep them from it meanwhile."""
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


def cached_folder(name: str, build: Callable[[Path], None], verify: bool = False) -> Path:
    """Return a folder that `build` fills once, and again if it is damaged. It appears whole or not at all.

    A file that has not been touched since it was built is trusted. With `verify`, its checksum is compared too.
    """
    folder = cache_folder() / name
    if _is_intact(folder, verify):
        return folder
    with build_lock(folder):
        if not _is_intact(folder, verify):
            _rebuild(folder, build)
    return folder


def remove_cached(fingerprint: str) -> None:
    """Delete the graphs and vectors of a backbone that will not be used again."""
    for folder in cache_folder().glob(f"*/{fingerprint}-*"):
        shutil.rmtree(folder, ignore_errors=True)


def _rebuild(folder: Path, build: Callable[[Path], None]) -> None:
    partial = Path(f"{folder}.partial")
    for leftover in (folder, partial):
        with suppress(FileNotFoundError):
            shutil.rmtree(leftover)
    partial.mkdir()
    try:
        build(partial)
        _write_manifest(partial)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _write_manifest(folder: Path) -> None:
    manifest = {}
    for path in filter(Path.is_file, folder.iterdir()):
        with path.open("r+b") as file:
            files.flush(file)
        manifest[path.name] = [files.stamp(path), files.checksum(path)]
    files.write_atomic(folder / _MANIFEST, json.dumps(manifest).encode())


def _is_intact(folder: Path, verify: bool) -> bool:
    with suppress(OSError, ValueError, TypeError, AttributeError):
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        restamped = {}
        for name, (old_stamp, checksum) in manifest.items():
            stamp = files.stamp(folder / name)
            must_read = verify or stamp != old_stamp
            if must_read and files.checksum(folder / name) != checksum:
                return False
            restamped[name] = [stamp, checksum]
        if restamped != manifest:  # a copy of a sound cache, which need not be read through again
            with suppress(OSError, LookalikeError):
                files.write_atomic(folder / _MANIFEST, json.dumps(restamped).encode())
        return True
    return False
