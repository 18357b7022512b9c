"""The terms under which an item is found. Each is a word with the number of the field that has it.

So FTS5 needs one column for any number of a table's, and a search can leave out those that it may not see.
"""

import html
import os
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias
from urllib.parse import unquote

from lookalike.filtering.text import ISO_DATE
from lookalike.images.formats import is_picture_name, is_url, is_web
from lookalike.store.schema import KEPT_PICTURES
from lookalike.store.words import is_unspaced, text_words

# A `name` is a folder's or a camera's, and says less about the picture than a `text` does.
Kind: TypeAlias = Literal["id", "path", "captions", "text", "long text", "name"]

MAX_CHARACTERS = 5000  # of one value. The rest is not searched
_MAX_TITLE_WORDS = 24  # a value with more is a description
_MAX_WHOLE_WORDS = 50
_NAME_COLUMNS = ("folder", "camera")
_CODE_COLUMN = re.compile(r"(?<![a-z])(id|sku|barcode|gtin|ean|upc|isbn|mpn|code)(?![a-z])", re.IGNORECASE)
_HTML_TAG = re.compile(r"</?[a-zA-Z!][^<>]*>")


class KeywordField(NamedTuple):
    """Where a word stands."""

    name: str  # of the column, as its source spells it; or id, path or captions
    kind: Kind
    of_variants: bool = False


class Origin(NamedTuple):
    """What an item's source means for its words."""

    root: str  # the folder that its paths count from, with a separator at its end; or empty
    is_folder: bool


ID = KeywordField("id", "id")
PATH = KeywordField("path", "path")
CAPTIONS = KeywordField("captions", "captions")


def term(field: int, word: str, *, is_whole: bool = False) -> str:
    """Return a word of a field as FTS5 holds it. A whole is all the words of a value, joined."""
    return f"{field}{'w' if is_whole else 'x'}{word}"


def cells(metadata: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield the name and text of each value in some columns that is a text, or a number that is a code."""
    for name, cell in metadata.items():
        for value in cell if type(cell) is list else (cell,):
            if type(value) is str:
                yield name, value
            elif type(value) is int and _is_code_column(name):
                yield name, str(value)


def column_field(name: str, text: str, *, is_folder: bool, of_variants: bool) -> KeywordField | None:
    """Return the field of a column's value, or None for a date, an address or a split, which are not searched."""
    if is_folder and name in _NAME_COLUMNS:
        return KeywordField(name, "name")
    if is_url(text) or ISO_DATE.fullmatch(text) or name.lower() == "split":  # whose "train" is no train
        return None
    return KeywordField(name, "long text" if text.count(" ") >= _MAX_TITLE_WORDS else "text", of_variants)


def is_searched_id(item_id: str) -> bool:
    """Return whether an id has words. A path has those of PATH, and a number is left to the store's index of ids."""
    return not (is_number(item_id) or os.path.isabs(item_id) or is_url(item_id) or item_id.startswith(KEPT_PICTURES))


def path_names(location: str, root: str) -> list[str]:
    """Return the folders below the root, and the file's name. Of a file elsewhere, only its name counts."""
    if not location or location.startswith(KEPT_PICTURES):
        return []
    is_below_root = bool(root) and location.startswith(root)
    path = location[len(root) :] if is_below_root else location
    if is_web(location):
        path = unquote(path.partition("?")[0])
    folders, _, file = path.replace(os.sep, "/").rpartition("/")
    return [folders, without_extension(file)] if is_below_root and folders else [without_extension(file)]


def value_words(text: str) -> tuple[list[str], str]:
    """Return the words that find a value, and its whole, which is empty for a long one."""
    text = text[:MAX_CHARACTERS]
    if "<" in text or "&" in text:
        text = html.unescape(_HTML_TAG.sub(" ", text))
    words = text_words(text)
    whole = "".join(words) if len(words) <= _MAX_WHOLE_WORDS else ""
    if not text.isascii():
        words += [character for word in words if is_unspaced(word) for character in word]
    return words, whole


def without_extension(name: str) -> str:
    """Return a picture's file name without its extension, and any other text as it is."""
    return os.path.splitext(name)[0] if is_picture_name(name) else name


def is_number(text: str) -> bool:
    """Return whether a text is nothing but the digits 0 to 9."""
    return text.isascii() and text.isdigit()


@lru_cache(maxsize=1024)
def _is_code_column(name: str) -> bool:
    return bool(_CODE_COLUMN.search(name))
