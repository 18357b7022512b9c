"""Which files are pictures and where they are, going by their names."""

import functools
import importlib.util
import itertools
import math
import os
import re
import unicodedata

EXTENSIONS = frozenset(
    ".jpg .jpeg .jpe .jfif .png .webp .heic .heif .hif .avif .tif .tiff .gif .bmp .jxl .psd .psb".split()  # noqa: SIM905
)
RAW_EXTENSIONS = frozenset(
    ".arw .cr2 .cr3 .dng .nef .nrw .orf .pef .raf .rw2 .srw".split()  # noqa: SIM905
)
RAW_ADVICE = "RAW files need the extra `raw`: pip install rawpy"
# The only protocols that reach fsspec, with the package that each needs.
STORES = {"s3": "s3fs", "gs": "gcsfs", "gcs": "gcsfs", "az": "adlfs", "abfs": "adlfs", "abfss": "adlfs"}
_STORE_STARTS = tuple(f"{protocol}://" for protocol in STORES)
_MAX_MIXED_SPELLINGS = 64


def extension(name: str) -> str:
    """Return a name's extension in lower case, with its dot."""
    return os.path.splitext(name)[1].lower()


@functools.cache
def readable_extensions() -> frozenset[str]:
    """Return the extensions that this installation decodes."""
    return EXTENSIONS | RAW_EXTENSIONS if importlib.util.find_spec("rawpy") else EXTENSIONS


def is_picture_name(name: str) -> bool:
    """Return whether a name has a picture's extension, RAW included."""
    return extension(name) in EXTENSIONS or extension(name) in RAW_EXTENSIONS


def is_web(location: str) -> bool:
    """Return whether a location is an HTTP or HTTPS address."""
    return location[:8].lower().startswith(("http://", "https://"))


def is_object(location: str) -> bool:
    """Return whether a location is in an object store, such as S3."""
    return location[:8].lower().startswith(_STORE_STARTS)


def is_url(location: str) -> bool:
    """Return whether a location is on the web or in an object store, and so not a path."""
    return is_web(location) or is_object(location)


def accent_spellings(path: str) -> list[str]:
    """Return a path, and then the others that look the same, with each name's accents composed or decomposed."""
    if path.isascii():
        return [path]
    names = [_normal_forms(name) for name in re.split(r"([/\\])", path)]
    if math.prod(map(len, names)) > _MAX_MIXED_SPELLINGS:
        return _normal_forms(path)
    return ["".join(spelling) for spelling in itertools.product(*names)]


def _normal_forms(text: str) -> list[str]:
    return list(dict.fromkeys([text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)]))
