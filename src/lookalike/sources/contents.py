"""A picture's bytes, known by their hash, and the stamp that tells cheaply whether they changed."""

import hashlib
import io
import os
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import IO, cast

from lookalike.errors import PictureError, cause
from lookalike.images.boxes import Box
from lookalike.images.decoding import THUMBNAIL_SIDE, check_file_size, decode, open_file, thumbnail

IN_THE_CLOUD = "only in the cloud, and not downloaded"
_PIECE_BYTES = 16 * 1024**2
_NOT_HERE_ON_WINDOWS = 0x1000 | 0x40000 | 0x400000  # offline, recall on open, recall on data access
_NOT_HERE_ON_MACOS = 0x40000000  # dataless


@dataclass(frozen=True)
class Content:
    file: IO[bytes]  # open: whoever takes the content closes it
    digest: bytes
    stamp: str
    size: int
    device: int | None  # None for a download, an object or a shard's member

    def check_unchanged(self) -> None:
        if self.device is not None and _stamp(os.fstat(self.file.fileno())) != self.stamp:
            raise PictureError("it changed while it was being read")


def digest_of(file: IO[bytes]) -> bytes:
    file.seek(0)
    return hashlib.file_digest(cast(io.BufferedReader, file), "sha256").digest()


def stamp_of(path: str) -> str | None:
    try:
        return _stamp(os.stat(path))
    except (OSError, ValueError):
        return None


def is_placeholder(status: os.stat_result) -> bool:
    """Whether opening the file would make OneDrive, iCloud or Dropbox download it."""
    on_windows = getattr(status, "st_file_attributes", 0) & _NOT_HERE_ON_WINDOWS
    return bool(on_windows or getattr(status, "st_flags", 0) & _NOT_HERE_ON_MACOS)


def read_content(path: str) -> Content:
    with suppress(OSError, ValueError):  # opening it says why
        if is_placeholder(os.stat(path)):
            raise PictureError(IN_THE_CLOUD)
    file = open_file(path)
    try:
        status = os.fstat(file.fileno())
        return Content(file, digest_of(file), _stamp(status), status.st_size, status.st_dev)
    except OSError as error:
        file.close()
        raise PictureError(cause(error)) from None


def copied_content(read: Callable[[int, int], bytes], size: int, stamp: str) -> Content:
    """From `read(start, length)`, which is called once for all but huge pictures. Those go to a temporary file."""
    check_file_size(size)
    with ExitStack() as on_failure:
        file: IO[bytes] = io.BytesIO()
        if size > _PIECE_BYTES:
            file = on_failure.enter_context(tempfile.TemporaryFile())
        for start in range(0, size, _PIECE_BYTES):
            file.write(read(start, min(_PIECE_BYTES, size - start)))
        on_failure.pop_all()
    return Content(file, digest_of(file), stamp, size, None)


def file_thumbnail(path: str, box: Box | None, side: int = THUMBNAIL_SIDE) -> bytes | None:
    with suppress(PictureError), read_content(path).file as file:
        return thumbnail(decode(file, path, side, box).image, side)
    return None


def _stamp(status: os.stat_result) -> str:
    # The change time catches a program that rewrites a file and puts its modification time back. Windows has no
    # such time that a path and an open file are sure to agree on.
    return f"{status.st_size:x} {status.st_mtime_ns:x} {0 if os.name == 'nt' else status.st_ctime_ns:x}"
