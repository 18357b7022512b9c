"""The collection's items as files on disk. Several items, links and sources may lead to one file."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from lookalike.duplicates.verification import Picture
from lookalike.errors import PictureError
from lookalike.images.formats import extension, is_object
from lookalike.results import Skipped
from lookalike.sources.contents import read_content, stamp_of
from lookalike.sources.tars import is_apart
from lookalike.store import items
from lookalike.store.database import Database, to_text
from lookalike.store.schema import KEPT_PICTURES
from lookalike.store.sources import read_sources

_LIBRARIES = (".photoslibrary", ".photolibrary", ".migratedphotolibrary", ".aplibrary", ".lrlibrary", ".cocatalog")


@dataclass
class File:
    path: str
    digest: bytes
    size: int  # in bytes; 0 at a URL or in a shard
    modified: float
    facts: dict[str, Any]
    keys: list[int] = field(default_factory=list)
    paths: set[str] = field(default_factory=set)  # all that lead to it
    sources: set[int] = field(default_factory=set)
    held_by: str | None = None  # why it must stay where it is

    @property
    def picture(self) -> Picture:
        return Picture(self.digest, self.path)


def distinct_pictures(db: Database) -> tuple[list[Picture], list[int]]:
    """One for each content, with an item's key. Ready vectors are left out: their pictures were never read."""
    rows = db.execute(
        """SELECT digest, location, key, min(length(box)) FROM items
        WHERE source NOT IN (SELECT id FROM sources WHERE kind = 'vectors') GROUP BY digest ORDER BY key"""
    ).fetchall()
    pictures = [Picture(digest, items.path_of(db, to_text(location))) for digest, location, *_ in rows]
    for place, picture in enumerate(pictures):
        if not os.path.exists(picture.path):  # another file may have the same bytes
            others = (items.path_of(db, to_text(one)) for (one,) in db.execute(_LOCATIONS, (picture.digest,)))
            pictures[place] = picture._replace(path=next(filter(os.path.exists, others), picture.path))
    return pictures, [row[2] for row in rows]


_LOCATIONS = "SELECT location FROM items WHERE digest = ?"


def repeated_digests(db: Database) -> list[bytes]:
    statement = "SELECT digest FROM items GROUP BY digest HAVING count(DISTINCT location) > 1"
    return [digest for (digest,) in db.execute(statement)]


class Files:
    def __init__(self, db: Database) -> None:
        self._db, self._kinds = db, {source.id: source.kind for source in read_sources(db)}
        self._known: dict[bytes, list[File]] = {}
        self.skipped: list[Skipped] = []

    def of(self, digest: bytes) -> list[File]:
        """The distinct files that have these bytes now."""
        if digest not in self._known:
            self._known[digest] = list(self._read(digest))
        return self._known[digest]

    def _read(self, digest: bytes) -> Iterable[File]:
        db = self._db
        facts = items.picture_facts(db, digest)
        files: dict[Any, File] = {}
        for key, source, location, stamp in db.execute(
            "SELECT key, source, location, stamp FROM items WHERE digest = ? ORDER BY key", (digest,)
        ).fetchall():
            path = items.path_of(db, to_text(location))
            try:
                status = None if is_apart(path) else _status(path, stamp, digest)
            except PictureError as error:
                self.skipped.append(Skipped(path, str(error)))
                continue
            identity = (
                path if not status else (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)
            )
            size, modified = (status.st_size, status.st_mtime) if status else (0, 0)
            file = files.setdefault(identity, File(path, digest, size, modified, facts))
            if os.path.realpath(file.path) != file.path and os.path.realpath(path) == path:
                file.path = path  # the file itself, and not a link to it
            file.keys.append(key)
            file.paths.add(path)
            file.sources.add(source)
            file.held_by = file.held_by or self._holder(path, to_text(location), source)
            if len(file.paths) > 1 or os.path.islink(path) or (status and status.st_nlink > 1):
                file.held_by = file.held_by or "it is a link, or a link leads to it"
        return files.values()

    def _holder(self, path: str, location: str, source: int) -> str | None:
        if self._kinds.get(source) == "shards" or is_object(path):
            return "shards and objects are never changed"
        if self._kinds.get(source) not in ("folder", "files") or location.startswith(KEPT_PICTURES):
            return "a table names it"
        return "a photo library owns it" if _is_in_library(os.path.dirname(os.path.realpath(path))) else None


def _status(path: str, stamp: str, digest: bytes) -> os.stat_result:
    if stamp_of(path) != stamp:
        with (content := read_content(path)).file:
            if content.digest != digest:
                raise PictureError("it has changed since it was indexed: run `lookalike index`")
    try:
        return os.stat(path)
    except OSError:
        raise PictureError("not found") from None


def _is_in_library(folder: str) -> bool:
    return any(extension(step.name) in _LIBRARIES for step in (PurePath(folder), *PurePath(folder).parents))
