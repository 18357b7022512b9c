"""What is asked of a location in the same way, whether it is on a disk or in a bucket."""

import os
import posixpath
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from lookalike.errors import SourceError, UsageError, cause
from lookalike.images.formats import is_object, is_url
from lookalike.sources import buckets
from lookalike.sources.contents import stamp_of

_DAMAGE = (
    *(buckets.ObjectError, OSError, EOFError, zipfile.BadZipFile, zlib.error),
    *(ValueError, TypeError, KeyError, SyntaxError, OverflowError, NotImplementedError),
)


def resolved(place: str | os.PathLike[str]) -> str:
    """As a folder is stored."""
    place = os.fspath(place)
    if is_url(place):
        return buckets.normal(place) if is_object(place) else place.rstrip("/")
    return os.path.realpath(os.path.expanduser(place))


def join(folder: str, name: str) -> str:
    return posixpath.join(folder, name) if is_url(folder) else os.path.join(folder, name)


def upwards(location: str) -> Iterator[str]:
    """Itself, and then each folder above it."""
    previous = None
    while location and location != previous:
        yield location
        previous, location = location, os.path.dirname(location)


def kind_of(location: str) -> str | None:
    """`folder`, `file`, or None if nothing is there."""
    if is_object(location):
        found = buckets.find(location)
        return None if found is None else "folder" if found.is_folder else "file"
    return "folder" if os.path.isdir(location) else "file" if os.path.lexists(location) else None


def current_stamp(location: str) -> str | None:
    if is_object(location):
        found = buckets.find(location)
        return found.stamp if found else None
    return stamp_of(location)


def open_binary(location: str) -> IO[bytes]:
    return buckets.open_object(location) if is_object(location) else open(location, "rb")


@contextmanager
def reading(name: str, meant_as: str = "") -> Iterator[None]:
    """Turn what the readers of tables and arrays raise on a missing or damaged file into a message."""
    try:
        yield
    except UsageError:  # which is a ValueError
        raise
    except _DAMAGE as error:
        raise SourceError(f"{name} cannot be read{meant_as and f' as {meant_as}'}: {cause(error)}") from None
