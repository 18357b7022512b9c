"""Tell whether a segment's files are as they were written. FAISS trusts a file, so it is checked first."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lookalike import files


class FileChecksum(NamedTuple):
    """A file as it was written. It is stored as a list, in this order."""

    size: int
    modified_ns: int
    crc32: int


def flush_and_checksum(folder: Path) -> dict[str, FileChecksum]:
    """Flush a folder's files to the disk, and return their checksums by name."""
    checksums = {}
    for path in folder.iterdir():
        with path.open("r+b") as file:
            files.flush(file)
        status = path.stat()
        checksums[path.name] = FileChecksum(status.st_size, status.st_mtime_ns, files.checksum(path))
    return checksums


def is_intact(folder: Path, checksums: Mapping[str, FileChecksum], thorough: bool = False) -> bool:
    """Return whether all the files are there and unchanged.

    Unless the check is thorough, a file with its old size and time is trusted. Any other is read, so a copied
    collection keeps its index.
    """
    try:
        return all(_is_file_intact(folder / name, written, thorough) for name, written in checksums.items())
    except OSError:
        return False


def _is_file_intact(path: Path, written: FileChecksum, thorough: bool) -> bool:
    status = path.stat()
    if status.st_size != written.size:
        return False
    if status.st_mtime_ns == written.modified_ns and not thorough:
        return True
    if files.checksum(path) != written.crc32:
        return False
    with suppress(OSError):  # with its old time back, it need not be read again
        os.utime(path, ns=(status.st_atime_ns, written.modified_ns))
    return True
