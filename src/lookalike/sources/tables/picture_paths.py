"""From what a table's cell says to where the picture is."""

import functools
import os
import posixpath
import re
from collections.abc import Sequence
from urllib.parse import quote, urlsplit

from lookalike.filtering.conditions import fold
from lookalike.images.formats import STORES, is_object, is_picture_name, is_url, is_web
from lookalike.sources import buckets
from lookalike.sources.tables.type_inference import Cell, as_list, as_text

_MAY_BE_A_LIST = re.compile(r"[\[,;|\s]")
_BEFORE_NEXT_URL = re.compile(rf"(?<![,;|\s])[,;|\s]++(?=(?:https?|{'|'.join(STORES)})://)", re.IGNORECASE)


def split_pictures(cell: Cell) -> list[str]:
    """A cell may list several pictures, as a shop's feed does."""
    if isinstance(cell, str) and not _MAY_BE_A_LIST.search(cell):
        return [cell] if cell else []
    if isinstance(cell, tuple) or (str(cell).startswith('["') and str(cell).endswith('"]')):
        return [str(one) for one in as_list(cell)]
    text = str(cell)
    if is_url(text):
        return _BEFORE_NEXT_URL.split(text)
    parts = [part.strip() for part in re.split("[,;|]", text)]
    return parts if len(parts) > 1 and all(map(is_picture_name, parts)) else [text]


def fill_template(template: Sequence[str | int], cells: Sequence[Cell]) -> list[str]:
    """Nothing, if a cell that it needs is empty."""
    filled = ""
    for part in template:
        if isinstance(part, str):
            filled += part
        elif cells[part] == "":
            return []
        else:
            text = as_text(cells[part])
            filled += quote(text, errors="replace") if is_web(filled) else text
    return [filled]


class Locator:
    """Finds a table's files, also where it was written on a system that ignores letter case."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._names = functools.lru_cache(maxsize=64)(_names)

    def __call__(self, written: str) -> str:
        if is_url(written):
            return buckets.normal(written) if is_object(written) else written
        if written.startswith("file://"):
            from urllib.request import url2pathname

            written = url2pathname(urlsplit(written).path)
        if is_web(self._root):
            return f"{self._root}/{quote(written.lstrip('/'), errors='replace')}"
        if is_object(self._root) and not os.path.isabs(written):
            protocol, _, rest = self._root.partition("://")
            bucket, _, folder = rest.partition("/")
            key = posixpath.normpath(posixpath.join("/", folder, written.replace("\\", "/")))
            return f"{protocol}://{bucket}{key}"
        path = os.path.normpath(os.path.join(self._root, written))
        if os.path.lexists(path):
            return path
        path = os.path.normpath(os.path.join(self._root, os.path.expanduser(written.replace("\\", "/"))))
        return self._respelt(path) or path

    def _respelt(self, path: str) -> str | None:
        if os.path.lexists(path):
            return path
        folder, name = os.path.split(path)
        found = self._respelt(folder) if name and path.count(os.sep) < 100 else None
        spelling = self._names(found).get(fold(name)) if found else None
        return os.path.join(found, spelling) if found and spelling else None


def _names(folder: str) -> dict[str, str | None]:
    """Folded name: the one file that has it, or None if several do."""
    names: dict[str, str | None] = {}
    try:
        for name in os.listdir(folder):
            names[fold(name)] = None if fold(name) in names else name
    except OSError:
        return {}
    return names
