"""Files that appear whole or not at all, and seals that tell whether they have been damaged since."""

import hashlib
import os
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO
from uuid import uuid4

from lookalike.errors import LookalikeError


def workplace(path: Path, purpose: str = "partial") -> Path:
    """A hidden folder beside `path`. It has the same name each time, so what a kill leaves there is found again."""
    return path.with_name(f".lookalike-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:12]}.{purpose}")


def clear_remains(path: Path) -> None:
    """Of a killed attempt to write it."""
    shutil.rmtree(workplace(path), ignore_errors=True)


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A free name on the same drive as `path`, to write under before renaming."""
    folder = workplace(path)
    clear_remains(path)
    partial = folder / uuid4().hex
    try:
        folder.mkdir(exist_ok=True)
        yield partial
    except OSError as error:
        if isinstance(error, FileNotFoundError) and error.filename == str(partial):
            raise LookalikeError(f"another command is writing {path} too. Give each a name of its own") from None
        if error.filename in (None, str(folder), str(partial)):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            partial.unlink(missing_ok=True)
            folder.rmdir()


@contextmanager
def whole_file(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Any old file stays until the new one is complete and on disk."""
    target = Path(os.path.realpath(path))
    with staged(target) as partial:
        with partial.open("wb") as file:
            with suppress(OSError):
                shutil.copymode(target, partial)
            yield file
            flush(file)
        partial.replace(target)
    flush_folder(target.parent)


def write_whole(path: str | os.PathLike[str], content: bytes) -> None:
    with whole_file(path) as file:
        file.write(content)


def flush(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())
    if sys.platform == "darwin":  # where that leaves the data in the drive's cache
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(file, fcntl.F_FULLFSYNC)


def flush_folder(folder: Path) -> None:
    """So that a new name outlasts a power cut. Windows and some network drives have no such call."""
    with suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def stamp(path: Path) -> list[int]:
    """The change time catches a program that rewrites a file and puts its modification time back."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def checksum(path: Path) -> int:
    total = 0
    with path.open("rb", buffering=0) as file:
        while block := file.read(1024**2):
            total = zlib.crc32(block, total)
    return total
