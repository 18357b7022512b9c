"""How texts, locations and JSON are stored."""

import json
import os

from lookalike.images.formats import is_url

to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def to_blob(text: str) -> bytes:
    """Encode a text as UTF-8 that may hold lone surrogates, so that any file name fits."""
    return text.encode("utf-8", "surrogatepass")


def to_text(blob: bytes) -> str:
    """Decode what `to_blob` gave."""
    return blob.decode("utf-8", "surrogatepass")


def range_under(folder: str) -> tuple[bytes, bytes]:
    """Return the bounds, for BETWEEN, of the locations in a folder or under a URL."""
    prefix = folder.rstrip("/") + "/" if is_url(folder) else os.path.join(folder, "")
    return to_blob(prefix), to_blob(prefix) + b"\xff"
