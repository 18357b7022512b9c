"""A picture's bytes with their hash, and the stamp that tells cheaply whether a file has changed."""

import hashlib
import io
import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import IO, cast

from lookalike.errors import PictureError, cause
from lookalike.images.boxes import Box
from lookalike.images.decoding import THUMBNAIL_SIDE, check_file_size, decode, open_file, thumbnail

IN_THE_CLOUD = "only in the cloud, and not downloaded"
_RANGE_BYTES = 16 * 1024**2
_RECALL_ON_OPEN = 0x40000
_RECALL_ON_DATA_ACCESS = 0x400000
_PLACEHOLDER_ON_WINDOWS = stat.FILE_ATTRIBUTE_OFFLINE | _RECALL_ON_OPEN | _RECALL_ON_DATA_ACCESS
_PLACEHOLDER_ON_MACOS = 0x40000000  # SF_DATALESS


@dataclass(frozen=True)
class Content:
    """A picture's file, open for reading. Whoever takes the content closes the file."""

    file: IO[bytes]
    digest: bytes
    stamp: str
    size: int
    device: int | None  # None for a download, an object or a shard's member

    def check_unchanged(self) -> None:
        """Raise PictureError if a file on a disk has been written to since it was hashed."""
        if self.device is not None and _stamp(os.fstat(self.file.fileno())) != self.stamp:
            raise PictureError("it changed while it was being read")


def digest_of(file: IO[bytes]) -> bytes:
    """Return the SHA-256 of a whole file."""
    file.seek(0)
    return hashlib.file_digest(cast(io.BufferedReader, file), "sha256").digest()


def stamp_of(path: str) -> str | None:
    """Return a text that changes whenever the file does, or None if there is no such file."""
    try:
        return _stamp(os.stat(path))
    except (OSError, ValueError):
        return None


def is_placeholder(status: os.stat_result) -> bool:
    """Return whether opening the file would make OneDrive, iCloud or Dropbox download it."""
    on_windows = getattr(status, "st_file_attributes", 0) & _PLACEHOLDER_ON_WINDOWS
    on_macos = getattr(status, "st_flags", 0) & _PLACEHOLDER_ON_MACOS
    return bool(on_windows or on_macos)


def read_content(path: str) -> Content:
    """Open and hash a file on a disk. Raises PictureError if it cannot be read."""
    with suppress(OSError, ValueError):  # opening it says why
        if is_placeholder(os.stat(path)):
            raise PictureError(IN_THE_CLOUD)
    file = open_file(path)
    try:
        status = os.fstat(file.fileno())
        return Content(file, digest_of(file), _stamp(status), size=status.st_size, device=status.st_dev)
    except OSError as error:
        file.close()
        raise PictureError(cause(error)) from None


def content_from_ranges(read_range: Callable[[int, int], bytes], size: int, stamp: str) -> Content:
    """Copy and hash what `read_range(start, length)` gives.

    It is called once for all but huge pictures, which go to a temporary file.
    """
    check_file_size(size)
    with ExitStack() as on_failure:
        file: IO[bytes] = io.BytesIO()
        if size > _RANGE_BYTES:
            file = on_failure.enter_context(tempfile.TemporaryFile())
        for start in range(0, size, _RANGE_BYTES):
            file.write(read_range(start, min(_RANGE_BYTES, size - start)))
        on_failure.pop_all()
    return Content(file, digest_of(file), stamp, size, device=None)


def file_thumbnail(path: str, box: Box | None, side: int = THUMBNAIL_SIDE) -> bytes | None:
    """Return a thumbnail of a picture on a disk, or None if it cannot be read."""
    with suppress(PictureError), read_content(path).file as file:
        return thumbnail(decode(file, path, side, box).image, side)
    return None


def _stamp(status: os.stat_result) -> str:
    # The change time catches a program that rewrites a file and puts its modification time back. Windows has no
    # such time that a path and an open file are sure to agree on.
    change_time = 0 if os.name == "nt" else status.st_ctime_ns
    return f"{status.st_size:x} {status.st_mtime_ns:x} {change_time:x}"
