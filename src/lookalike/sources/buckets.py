"""List and read object storage through fsspec. Nothing is ever written.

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

_URL = re.compile(
    r"""(?P<protocol>\w+)://(?P<bucket>[A-Za-z0-9][A-Za-z0-9._-]{0,254})
    (?:@(?P<azure_account>[a-z0-9]{3,24})\.(?:dfs|blob)\.core\.windows\.net)?
    (?P<key>/[^\0\ud800-\udfff]{0,1024})?""",
    re.VERBOSE,
)
_VERSION_KEYS = ("ETag", "etag", "mtime", "created")  # what stores call the thing that changes with an object
_ENVIRONMENT_PREFIXES = ("AWS_", "AZURE_", "GOOGLE_", "FSSPEC_")
_SECRET_VARIABLE = re.compile("KEY|SECRET|TOKEN|PASSWORD|CONNECTION_STRING")
_USER_OR_QUERY = re.compile(r"(?<=://)[^/\s]*@|(?<=\w)\?[^\s\"']+")
_connection_lock = threading.Lock()


class ObjectError(PictureError):
    """The store answered, but does not give this object. One that does not answer raises SourceError."""


class ObjectNotFoundError(ObjectError):
    """The store answered that it has no such object."""


class ObjectInfo(NamedTuple):
    """What a store says about an object or a prefix."""

    location: str
    is_folder: bool
    size: int
    stamp: str


def normalise_url(location: str) -> str:
    """Return the one spelling of an object's URL, without a password, which would be stored and shown."""
    protocol, _, rest = location.partition("://")
    rest = re.sub(r"^[^/@]*:[^@]*@", "***@", rest)
    return f"{protocol.lower()}://{rest.rstrip('/')}"


def stat(location: str) -> ObjectInfo:
    """Ask about an object or a prefix. Raises ObjectError if it is missing or forbidden."""
    with _request(location) as (filesystem, path):
        return _object_info(location, filesystem.info(path))


def stat_if_exists(location: str) -> ObjectInfo | None:
    """Ask about a location that the user named, for which a refusal is a SourceError."""
    try:
        return stat(location)
    except ObjectNotFoundError:
        return None
    except ObjectError as error:
        raise SourceError(f"{location}: {error}") from None


def check_store(location: str) -> None:
    """Raise SourceError unless the location's store answers."""
    with suppress(ObjectError):
        stat(location)


def list_folder(folder: str) -> list[ObjectInfo]:
    """Return the objects and prefixes directly under a prefix, sorted by name."""
    with _request(folder) as (filesystem, path):
        listing = filesystem.ls(path, detail=True)
    bucket_url = "/".join(folder.split("/")[:3])  # a listing leaves out the Azure account that this may name
    children = []
    for details in listing:
        _, slash, key = details["name"].lstrip("/").partition("/")
        children.append(_object_info(bucket_url + slash + key, details))
    return sorted(child for child in children if child.location.rstrip("/") != folder)  # it may list its own marker


def read_range(location: str, start: int, size: int) -> bytes:
    """Return `size` bytes of an object, or fewer if it ends before."""

    def attempt() -> bytes:
        with _request(location) as (filesystem, path):
            return bytes(filesystem.cat_file(path, start=start, end=start + size))

    try:
        return attempt()
    except SourceError:  # a client repeats a request, but not an answer that breaks off
        return attempt()


def open_object(location: str) -> IO[bytes]:
    """Open an object as a seekable file, which is fetched in blocks as it is read."""
    return io.BufferedReader(_ObjectFile(location))


class _ObjectFile(io.RawIOBase):
    """fsspec's file, with our errors for each client's own."""

    def __init__(self, location: str) -> None:
        self._location = location
        with _request(location) as (filesystem, path):
            self._file = filesystem.open(path, "rb", block_size=BLOCK_BYTES, cache_type="readahead")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return int(self._file.seek(offset, whence))

    def readinto(self, buffer: Any) -> int:
        with _translate_errors(self._location):
            return int(self._file.readinto(buffer))


def _object_info(location: str, details: dict[str, Any]) -> ObjectInfo:
    size = int(details.get("size") or 0)
    versions = (details[key] for key in _VERSION_KEYS if details.get(key))
    version = str(next(versions, "")).strip('"')
    return ObjectInfo(location, is_folder=details["type"] == "directory", size=size, stamp=f"{size:x} {version}")


@contextmanager
def _request(location: str) -> Iterator[tuple[Any, str]]:
    """Yield the location's file system and its path there, and translate the errors of what is asked of them."""
    match = _URL.fullmatch(location)
    if not match or match["protocol"] not in STORES or (match["azure_account"] and not _is_azure(match["protocol"])):
        raise ObjectError("not a bucket and a key, like s3://bucket/a.jpg. Credentials go in the environment")
    environment = frozenset(_environment().items())
    with _translate_errors(location):
        with _connection_lock:
            filesystem = _filesystem(match["protocol"], match["azure_account"], os.getpid(), environment)
        yield filesystem, match["bucket"] + (match["key"] or "")


def _is_azure(protocol: str) -> bool:
    return STORES[protocol] == "adlfs"


def _environment() -> dict[str, str]:
    return {name: os.environ[name] for name in os.environ if name.startswith(_ENVIRONMENT_PREFIXES)}


@functools.lru_cache(maxsize=len(STORES))
def _filesystem(protocol: str, azure_account: str | None, *_cache_key: object) -> Any:
    import fsspec

    options: dict[str, Any] = {"skip_instance_cache": True, "use_listings_cache": False}
    if protocol == "s3":
        options["config_kwargs"] = S3_SETTINGS | fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
    if azure_account:
        _check_connection_string(azure_account)
        options["account_name"] = azure_account
    try:
        filesystem = fsspec.filesystem("abfs" if protocol == "abfss" else protocol, **options)  # both go over TLS
    except ImportError:
        raise SourceError(f"{protocol}:// needs another package: pip install {STORES[protocol]}") from None
    if protocol == "s3":
        filesystem.retries = 1
    return filesystem


def _check_connection_string(account: str) -> None:
    """Refuse to read one account in the place of another, as adlfs would: it puts a connection string first."""
    connection_string = os.environ.get("AZURE_STORAGE_CONNECTION_STRING")
    if connection_string and not re.search(rf"(AccountName=|https://){account}\b", connection_string):
        raise SourceError(f"AZURE_STORAGE_CONNECTION_STRING is not for the account {account}. Change or unset it")


@contextmanager
def _translate_errors(location: str) -> Iterator[None]:
    try:
        yield
    except SourceError:
        raise
    except FileNotFoundError:
        raise ObjectNotFoundError("not found") from None
    except PermissionError:
        raise ObjectError("access denied. Check the credentials in the environment, and what they may read") from None
    except Exception as error:  # each client has errors of its own
        reason = _redact(cause(error))
        if isinstance(error, OSError) and _http_status(error) in range(400, 429):  # such as a range past the end
            raise ObjectError(reason) from None
        _filesystem.cache_clear()  # the user may mend a file of credentials, and try again in this process
        protocol, _, path = location.partition("://")
        bucket = path.partition("/")[0]
        raise SourceError(
            f"{protocol}://{bucket} cannot be reached: {reason.rstrip('.')}. "
            "Check the network, and the endpoint and credentials in the environment. Then run the command again"
        ) from None


def _http_status(error: OSError) -> int | None:
    """Return the status of the HTTP answer that s3fs has made this error from."""
    response = getattr(error.__cause__, "response", None)
    if not isinstance(response, dict):
        return None
    status: int | None = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return status


def _redact(message: str) -> str:
    """Remove the environment's secrets from a message, and any URL's user and query."""
    for name, value in _environment().items():
        secret = value.strip()
        if _SECRET_VARIABLE.search(name) and len(secret) > 3:
            message = message.replace(secret, "***")
    return _USER_OR_QUERY.sub("", message)
