"""Read the JSON that Google Takeout writes beside each picture."""

import json
from contextlib import suppress

from lookalike.errors import PictureError
from lookalike.images.decoding import open_file

MAX_JSON_BYTES = 1024**2


def read_title(path: str) -> str | None:
    """Return the name that a sidecar's picture had when it was uploaded, if the file tells it."""
    with suppress(PictureError, OSError, ValueError, RecursionError, LookupError, TypeError), open_file(path) as file:
        title = json.loads(file.read(MAX_JSON_BYTES))["title"]
        return title if isinstance(title, str) else None
    return None
