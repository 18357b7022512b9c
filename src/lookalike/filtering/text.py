"""The normal forms in which texts, folders and groups are compared."""

import unicodedata
from functools import lru_cache
from typing import Any

_PLAIN_QUOTES = str.maketrans("\0‘’“”", " ''\"\"")


@lru_cache(maxsize=1024)
def fold(text: str) -> str:
    """Normalise a text or a column's name, so that letter case, spacing, quotes and Unicode form do not matter."""
    caseless = unicodedata.normalize("NFKC", text).casefold()
    return " ".join(caseless.translate(_PLAIN_QUOTES).split())


def fold_folder(text: str) -> str:
    """Fold a text as a folder's name: with forward slashes, none at its start and one at its end."""
    return fold(text).replace("\\", "/").strip("/") + "/"


def group_key(cell: Any) -> str:
    """Return the text that the items of one group share. A list counts as a whole."""
    return fold(str(cell))
