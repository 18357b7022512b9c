"""The members of a tar shard. Each is located as if the shard were a folder: `00000.tar/000000012.jpg`.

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
from lookalike.sources.contents import Content, copied_content, stamp_of

MEMBER_MARK = "@"  # starts a member's stamp, and no other
_HEADER = tarfile.BLOCKSIZE
_SHARD_END = re.compile(r"\.tar(?=[/\\])", re.IGNORECASE)
_one_scan = threading.Lock()


class Member(NamedTuple):
    name: str
    offset: int
    size: int
    check: int  # of the header before it, which tells whether it still lies there

    def stamp(self, shard_stamp: str) -> str:
        return f"{MEMBER_MARK}{self.offset:x} {self.size:x} {self.check:x} {shard_stamp}"


def location_of(shard: str, name: str) -> str:
    return locations.join(shard, name if is_url(shard) else name.replace("/", os.sep))


def shard_of(location: str) -> str | None:
    """The tar file that the location leads into. A folder may be called `x.tar` too, so this looks."""
    for found in _SHARD_END.finditer(location):
        shard = location[: found.end()]
        if not buckets.look_up(shard).is_folder if is_object(shard) else os.path.isfile(shard):
            return shard
    return None


def is_apart(location: str) -> bool:
    """Whether the picture is not a file of its own here, so that its stored thumbnail stands in for it."""
    return is_url(location) or shard_of(location) is not None


def open_shard(shard: str) -> IO[bytes]:
    if not is_object(shard) and not os.path.isfile(shard):  # a pipe would hang the run
        raise PictureError("not a regular file" if os.path.exists(shard) else "not found")
    return locations.open_binary(shard)


def members(shard: str) -> Iterator[tuple[Member, Callable[[], bytes]]]:
    """Its regular files, each with a way to read it before the next. Raises PictureError if it is not whole."""
    try:
        with open_shard(shard) as file, tarfile.open(fileobj=file, mode="r:", encoding="utf-8") as archive:
            for one in archive:
                steps = [step for step in re.split(r"[/\\]", one.name) if step not in ("", ".")]
                if one.isreg() and not one.issparse() and not any(step.startswith(".") for step in steps):
                    file.seek(one.offset_data - _HEADER)
                    member = Member("/".join(steps), one.offset_data, one.size, zlib.crc32(file.read(_HEADER)))
                    yield member, functools.partial(file.read, one.size)
            file.seek(archive.offset)
            if file.read(_HEADER) != bytes(_HEADER):  # tarfile takes a damaged header for the end
                raise tarfile.ReadError
    except OSError as error:
        raise PictureError(cause(error)) from None
    except (tarfile.TarError, ValueError, OverflowError, MemoryError, RecursionError):
        raise PictureError("cut off, damaged, or not an uncompressed tar file") from None


def read_member(location: str, stamp: str | None) -> Content | None:
    """None if the location is not in a shard. Without a stamp that fits, the shard is scanned once a process."""
    if not (end := _SHARD_END.search(location)):
        return None
    if stamp and stamp.startswith(MEMBER_MARK):
        with suppress(PictureError):
            return _read(location[: end.end()], stamp)
    if not (shard := shard_of(location)):
        return None
    shard_stamp = buckets.look_up(shard).stamp if is_object(shard) else stamp_of(shard) or ""
    with _one_scan:
        pictures, fault = _pictures(shard, shard_stamp)
    if member := pictures.get(location[len(shard) + 1 :].replace(os.sep, "/")):
        return _read(shard, member.stamp(shard_stamp))
    raise PictureError(f"its shard cannot be read: {fault}" if fault else "not found in its shard")


@functools.lru_cache(maxsize=32)
def _pictures(shard: str, _stamp: str) -> tuple[dict[str, Member], str | None]:
    try:
        return {member.name: member for member, _ in members(shard) if is_picture_name(member.name)}, None
    except PictureError as error:
        return {}, str(error)


def _read(shard: str, stamp: str) -> Content:
    offset, size, check = (int(number, 16) for number in stamp[1:].split()[:3])

    def read(start: int, length: int) -> bytes:
        before = 0 if start else _HEADER
        data = _read_range(shard, offset + start - before, length + before)
        if len(data) != length + before or (before and zlib.crc32(data[:before]) != check):
            raise PictureError("its shard changed while it was being read")
        return data[before:]

    return copied_content(read, size, stamp)


def _read_range(shard: str, start: int, size: int) -> bytes:
    if is_object(shard):
        return buckets.read_range(shard, start, size)
    try:
        with open_shard(shard) as file:
            file.seek(start)
            return file.read(size)
    except OSError as error:
        raise PictureError(cause(error)) from None
