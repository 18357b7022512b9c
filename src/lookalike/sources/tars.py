"""List and read the members of a tar shard. Each is located as if the shard were a folder: `00000.tar/012.jpg`.

A member's stamp says where it lies, so one ranged read fetches it. Nothing is ever extracted.
"""

import functools
import os
import re
import tarfile
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, NamedTuple

from lookalike.errors import PictureError, cause
from lookalike.images.formats import is_object, is_picture_name, is_url
from lookalike.sources import buckets, locations
from lookalike.sources.contents import Content, content_from_ranges, stamp_of

MEMBER_STAMP_PREFIX = "@"  # starts a member's stamp, and no other
_HEADER_BYTES = tarfile.BLOCKSIZE
_SHARD_SUFFIX = re.compile(r"\.tar(?=[/\\])", re.IGNORECASE)
_scan_lock = threading.Lock()


class Member(NamedTuple):
    """A file in a shard. Cached listings store these fields in this order."""

    name: str
    offset: int
    size: int
    header_crc: int  # tells whether the member still lies at its offset

    def stamp(self, shard_stamp: str) -> str:
        """Return the member's stamp, in a shard with the given one."""
        return f"{MEMBER_STAMP_PREFIX}{self.offset:x} {self.size:x} {self.header_crc:x} {shard_stamp}"


class _ShardIndex(NamedTuple):
    pictures: dict[str, Member]
    error: str | None = None


def member_stamp(stamp: str | None) -> str | None:
    """Return a stamp only if it says where a member lies in its shard, for a picture that must be read in any case.

    A reader takes any other stamp as leave to skip a picture that has not changed.
    """
    return stamp if stamp and stamp.startswith(MEMBER_STAMP_PREFIX) else None


def member_location(shard: str, name: str) -> str:
    """Return the location of the member with this name."""
    return locations.join(shard, name if is_url(shard) else name.replace("/", os.sep))


def shard_of(location: str) -> str | None:
    """Return the tar file that the location leads into, if any. A folder may be called `x.tar` too, so this looks."""
    for match in _SHARD_SUFFIX.finditer(location):
        shard = location[: match.end()]
        if _is_file(shard):
            return shard
    return None


def _is_file(location: str) -> bool:
    if is_object(location):
        return not buckets.stat(location).is_folder
    return os.path.isfile(location)


def is_url_or_member(location: str) -> bool:
    """Return whether a picture is not a file of its own on a disk, so that its stored thumbnail stands in for it."""
    return is_url(location) or shard_of(location) is not None


def open_shard(shard: str) -> IO[bytes]:
    """Open a shard for reading and seeking. Raises PictureError if it is not a regular file or an object."""
    if not is_object(shard) and not os.path.isfile(shard):  # a pipe would hang the run
        raise PictureError("not a regular file" if os.path.exists(shard) else "not found")
    return locations.open_binary(shard)


def members(shard: str) -> Iterator[tuple[Member, Callable[[], bytes]]]:
    """Yield a shard's regular files, each with a function that reads it before the next is yielded.

    Raises PictureError if the shard is not whole.
    """
    try:
        with open_shard(shard) as file, tarfile.open(fileobj=file, mode="r:", encoding="utf-8") as archive:
            for info in archive:
                parts = [part for part in re.split(r"[/\\]", info.name) if part not in ("", ".")]
                is_hidden = any(part.startswith(".") for part in parts)
                if is_hidden or not info.isreg() or info.issparse():
                    continue
                file.seek(info.offset_data - _HEADER_BYTES)
                header_crc = zlib.crc32(file.read(_HEADER_BYTES))
                member = Member("/".join(parts), info.offset_data, info.size, header_crc)
                yield member, functools.partial(file.read, info.size)
            file.seek(archive.offset)
            if file.read(_HEADER_BYTES) != bytes(_HEADER_BYTES):  # tarfile takes a damaged header for the end
                raise tarfile.ReadError
    except OSError as error:
        raise PictureError(cause(error)) from None
    except (tarfile.TarError, ValueError, OverflowError, MemoryError, RecursionError):
        raise PictureError("cut off, damaged, or not an uncompressed tar file") from None


def read_member(location: str, stamp: str | None) -> Content | None:
    """Read a shard's member, or return None if the location is not in a shard.

    Without a stamp that still fits, the shard is scanned, once in each process.
    """
    suffix = _SHARD_SUFFIX.search(location)
    if not suffix:
        return None
    if stamp and stamp.startswith(MEMBER_STAMP_PREFIX):
        with suppress(PictureError):
            return _read_at_stamp(location[: suffix.end()], stamp)
    shard = shard_of(location)
    if not shard:
        return None
    shard_stamp = _shard_stamp(shard)
    with _scan_lock:
        index = _scan_shard(shard, shard_stamp)
    if index.error:
        raise PictureError(f"its shard cannot be read: {index.error}")
    name = location[len(shard) + 1 :].replace(os.sep, "/")
    if name not in index.pictures:
        raise PictureError("not found in its shard")
    return _read_at_stamp(shard, index.pictures[name].stamp(shard_stamp))


def _shard_stamp(shard: str) -> str:
    if is_object(shard):
        return buckets.stat(shard).stamp
    return stamp_of(shard) or ""


@functools.lru_cache(maxsize=32)
def _scan_shard(shard: str, _stamp: str) -> _ShardIndex:
    try:
        return _ShardIndex({member.name: member for member, _ in members(shard) if is_picture_name(member.name)})
    except PictureError as error:
        return _ShardIndex({}, str(error))


def _read_at_stamp(shard: str, stamp: str) -> Content:
    fields = stamp.removeprefix(MEMBER_STAMP_PREFIX).split()
    offset, size, header_crc = (int(field, 16) for field in fields[:3])

    def read_range(start: int, length: int) -> bytes:
        """Fetch the member's header along with its first range, to check it with no further request."""
        header_length = _HEADER_BYTES if start == 0 else 0
        data = _read_shard_range(shard, offset + start - header_length, header_length + length)
        is_cut_off = len(data) != header_length + length
        has_moved = start == 0 and zlib.crc32(data[:_HEADER_BYTES]) != header_crc
        if is_cut_off or has_moved:
            raise PictureError("its shard changed while it was being read")
        return data[header_length:]

    return content_from_ranges(read_range, size, stamp)


def _read_shard_range(shard: str, start: int, size: int) -> bytes:
    if is_object(shard):
        return buckets.read_range(shard, start, size)
    try:
        with open_shard(shard) as file:
            file.seek(start)
            return file.read(size)
    except OSError as error:
        raise PictureError(cause(error)) from None
