"""Object storage through fsspec, which is only ever read.

A location is never handed to fsspec as a URL, so no text can choose another protocol or chain several.
"""

import functools
import io
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, NamedTuple

from lookalike.errors import PictureError, SourceError, cause
from lookalike.images.formats import STORES

BLOCK_BYTES = 8 * 1024**2
# Left alone, botocore's five attempts nest within s3fs's five, and a store that hangs takes many minutes to tell.
S3_SETTINGS = {
    "connect_timeout": 5,
    "read_timeout": 10,
    "retries": {"mode": "standard", "total_max_attempts": 3},
    "max_pool_connections": 32,
}

_LOCATION = re.compile(r"(\w+)://([A-Za-z0-9][A-Za-z0-9._-]{0,254}(?:/[^\0\ud800-\udfff]{0,1024})?)")
_VERSIONS = ("ETag", "etag", "mtime", "created")  # what stores call the thing that changes with an object
_SETTINGS = ("AWS_", "AZURE_", "GOOGLE_", "FSSPEC_")
_SECRET = re.compile("KEY|SECRET|TOKEN|PASSWORD|CONNECTION_STRING")
_one_connects = threading.Lock()


class ObjectError(PictureError):
    """The store answered, but does not give this object. One that does not answer raises SourceError."""


class NoObjectError(ObjectError):
    pass


class Object(NamedTuple):
    location: str
    is_folder: bool
    size: int
    stamp: str


def normal(location: str) -> str:
    """With one spelling for each place, and without a password, which would be stored and shown."""
    protocol, _, rest = location.partition("://")
    return f"{protocol.lower()}://{re.sub(r'^[^/@]*:[^@]*@', '***@', rest).rstrip('/')}"


def look_up(location: str) -> Object:
    with _asking(location) as (store, path):
        return _object(location, store.info(path))


def find(location: str) -> Object | None:
    """For a place that the user named."""
    try:
        return look_up(location)
    except NoObjectError:
        return None
    except ObjectError as error:
        raise SourceError(f"{location}: {error}") from None


def check_store(location: str) -> None:
    """Raise SourceError unless the location's store answers."""
    with suppress(ObjectError):
        look_up(location)


def children(folder: str) -> list[Object]:
    with _asking(folder) as (store, path):
        listed = store.ls(path, detail=True)
    found = (_object(f"{folder.partition('://')[0]}://{one['name'].lstrip('/')}", one) for one in listed)
    return sorted(one for one in found if one.location.rstrip("/") != folder)  # a folder may list its own marker


def read_range(location: str, start: int, size: int) -> bytes:
    """Fewer bytes, if the object ends before."""

    def attempt() -> bytes:
        with _asking(location) as (store, path):
            return bytes(store.cat_file(path, start=start, end=start + size))

    try:
        return attempt()
    except SourceError:  # a client repeats a request, but not an answer that breaks off
        return attempt()


def open_object(location: str) -> IO[bytes]:
    """Seekable, and fetched in blocks as it is read."""
    return io.BufferedReader(_Stream(location))


class _Stream(io.RawIOBase):
    """fsspec's file, with our errors for each client's own."""

    def __init__(self, location: str) -> None:
        self._location = location
        with _asking(location) as (store, path):
            self._file = store.open(path, "rb", block_size=BLOCK_BYTES, cache_type="readahead")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return int(self._file.seek(offset, whence))

    def readinto(self, buffer: Any) -> int:
        with _errors(self._location):
            return int(self._file.readinto(buffer))


def _object(location: str, details: dict[str, Any]) -> Object:
    size = int(details.get("size") or 0)
    version = str(next((details[name] for name in _VERSIONS if details.get(name)), "")).strip('"')
    return Object(location, details["type"] == "directory", size, f"{size:x} {version}")


@contextmanager
def _asking(location: str) -> Iterator[tuple[Any, str]]:
    """The location's file system, and its path there."""
    found = _LOCATION.fullmatch(location)
    if not found or found[1] not in STORES:
        raise ObjectError("not a bucket and a key, like s3://bucket/a.jpg. Credentials go in the environment")
    settings = frozenset((name, os.environ[name]) for name in os.environ if name.startswith(_SETTINGS))
    with _errors(location):
        with _one_connects:
            store = _store(found[1], os.getpid(), settings)
        yield store, found[2]


@functools.lru_cache(maxsize=len(STORES))
def _store(protocol: str, *_what_it_depends_on: object) -> Any:
    import fsspec

    options: dict[str, Any] = {"skip_instance_cache": True, "use_listings_cache": False}
    if protocol == "s3":
        options["config_kwargs"] = S3_SETTINGS | fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
    try:
        store = fsspec.filesystem(protocol, **options)
    except ImportError:
        raise SourceError(f"{protocol}:// needs another package: pip install {STORES[protocol]}") from None
    if protocol == "s3":
        store.retries = 1
    return store


@contextmanager
def _errors(location: str) -> Iterator[None]:
    try:
        yield
    except SourceError:
        raise
    except FileNotFoundError:
        raise NoObjectError("not found") from None
    except PermissionError:
        raise ObjectError("access denied. Check the credentials in the environment, and what they may read") from None
    except Exception as error:  # each client has errors of its own
        if isinstance(error, OSError) and _status(error) in range(400, 429):  # such as a range past the end
            raise ObjectError(_without_secrets(cause(error))) from None
        _store.cache_clear()  # the user may mend a file of credentials, and try again in this process
        raise SourceError(
            f"{'/'.join(location.split('/')[:3])} cannot be reached: {_without_secrets(cause(error)).rstrip('.')}. "
            "Check the network, and the endpoint and credentials in the environment. Then run the command again"
        ) from None


def _status(error: OSError) -> int | None:
    """Of the HTTP answer that s3fs has made this error from."""
    answer = getattr(error.__cause__, "response", None)
    return answer.get("ResponseMetadata", {}).get("HTTPStatusCode") if isinstance(answer, dict) else None


def _without_secrets(message: str) -> str:
    for name, value in os.environ.items():
        if name.startswith(_SETTINGS) and _SECRET.search(name) and len(value.strip()) > 3:
            message = message.replace(value.strip(), "***")
    return re.sub(r"(?<=://)[^/\s]*@|(?<=\w)\?[^\s\"']+", "", message)
