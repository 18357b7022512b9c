"""Operations on a location that work alike on a disk and in a bucket."""

import os
import posixpath
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Literal

from lookalike.errors import SourceError, UsageError, cause
from lookalike.images.formats import is_object, is_url
from lookalike.sources import buckets
from lookalike.sources.contents import stamp_of

_READ_ERRORS = (
    *(buckets.ObjectError, OSError, EOFError, zipfile.BadZipFile, zlib.error),
    *(ValueError, TypeError, LookupError, SyntaxError, OverflowError),  # from parsing damaged data
    RuntimeError,  # an archive that is encrypted, or packed in an unknown way
    tokenize.TokenError,  # a damaged header of a numpy array
    SystemError,  # a damaged character in a numpy array of texts
)


def resolve(location: str | os.PathLike[str]) -> str:
    """Return the one spelling under which a folder is stored: its real path, or its URL with no slash at the end."""
    location = os.fspath(location)
    if is_object(location):
        return buckets.normalise_url(location)
    if is_url(location):
        return location.rstrip("/")
    return os.path.realpath(os.path.expanduser(location))


def join(folder: str, name: str) -> str:
    """Return the location of a name in a folder."""
    return posixpath.join(folder, name) if is_url(folder) else os.path.join(folder, name)


def self_and_parents(location: str) -> Iterator[str]:
    """Yield the location, and then each folder above it."""
    while location:
        yield location
        parent = os.path.dirname(location)
        if parent == location:
            return
        location = parent


def kind_of(location: str) -> Literal["folder", "file"] | None:
    """Return what is at the location, or None if nothing is."""
    if is_object(location):
        info = buckets.stat_if_exists(location)
        if info is None:
            return None
        return "folder" if info.is_folder else "file"
    if os.path.isdir(location):
        return "folder"
    return "file" if os.path.lexists(location) else None


def current_stamp(location: str) -> str | None:
    """Return the stamp of a file or an object, or None if nothing is there."""
    if is_object(location):
        info = buckets.stat_if_exists(location)
        return info.stamp if info else None
    return stamp_of(location)


def open_binary(location: str) -> IO[bytes]:
    """Open a file or an object for reading and seeking."""
    return buckets.open_object(location) if is_object(location) else open(location, "rb")


@contextmanager
def translate_read_errors(name: str, read_as: str = "") -> Iterator[None]:
    """Turn what the readers of tables and arrays raise on a missing or damaged file into a SourceError."""
    try:
        yield
    except UsageError:  # which is a ValueError
        raise
    except _READ_ERRORS as error:
        manner = f" as {read_as}" if read_as else ""
        raise SourceError(f"{name} cannot be read{manner}: {cause(error)}") from None
