"""Resolve items to the files on disk. Several items, links and sources may lead to one file."""

import os
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from lookalike.duplicates.surroundings import Surroundings
from lookalike.duplicates.traits import UNREAD, Traits, read_traits
from lookalike.errors import PictureError
from lookalike.images.formats import is_object
from lookalike.results import Skipped
from lookalike.sources.contents import read_content, stamp_of
from lookalike.sources.tars import is_url_or_member
from lookalike.store import duplicates as stored
from lookalike.store.database import Database
from lookalike.store.pictures import path_of, picture_facts
from lookalike.store.schema import KEPT_PICTURES
from lookalike.store.sources import read_sources

CHANGED_SINCE_INDEXING = "it has changed since it was indexed: run `lookalike index`"
LINKED = "it is a link, or a link leads to it"


class Picture(NamedTuple):
    """Some bytes, or a box in them, and one place to read them from."""

    digest: bytes
    path: str
    box: str = ""

    @property
    def name(self) -> bytes:
        """What signatures and verdicts are stored by."""
        return self.digest + self.box.encode()


class Reference(NamedTuple):
    """A path that an item, or a source outside the collection, names."""

    path: str
    stamp: str  # of its file when it was read
    key: int | None = None
    source: int | None = None
    read_only_reason: str | None = None
    user: str | None = None


@dataclass
class File:
    """One file, with all that leads to it."""

    path: str
    digest: bytes
    size: int  # in bytes; 0 at a URL or in a shard
    modified: float
    facts: dict[str, Any]
    keys: list[int] = field(default_factory=list)
    paths: set[str] = field(default_factory=set)
    sources: set[int] = field(default_factory=set)
    read_only_reason: str | None = None  # why no file of its source is ever moved
    user: str | None = None  # says what else relies on it: a link, a library, or the other file of its shot

    @property
    def unmovable_reason(self) -> str | None:
        return self.read_only_reason or self.user

    @property
    def pixels(self) -> int:
        return int(self.facts.get("width", 0) * self.facts.get("height", 0))

    @cached_property
    def traits(self) -> Traits:
        """What the file holds besides its pixels. It is read only for files that match another."""
        try:
            return read_traits(self.path)
        except PictureError:
            return Traits(holds=frozenset([UNREAD]))

    @property
    def picture(self) -> Picture:
        """The whole picture in this file."""
        return Picture(self.digest, self.path)


class CollectionFiles:
    """Finds the files that hold a collection's pictures, and remembers them."""

    def __init__(self, db: Database) -> None:
        self._db = db
        sources = read_sources(db)
        self._source_kinds = {source.id: source.kind for source in sources}
        self.surroundings = Surroundings(
            source.location for source in sources if source.kind == "folder" and source.location
        )
        self._by_digest: dict[bytes, list[File]] = {}
        self.skipped: list[Skipped] = []

    def with_digest(self, digest: bytes) -> list[File]:
        """Return the distinct files that have these bytes now."""
        if digest not in self._by_digest:
            references = map(self._reference, stored.items_with_digest(self._db, digest))
            facts = picture_facts(self._db, digest)
            self._by_digest[digest] = distinct_files(digest, references, facts, self.skipped)
        return self._by_digest[digest]

    def _reference(self, item: stored.ItemFile) -> Reference:
        path = path_of(self._db, item.location)
        kind = self._source_kinds.get(item.source)
        reference = Reference(path, item.stamp, item.key, item.source)
        if kind == "shards" or is_object(path):
            return reference._replace(read_only_reason="shards and objects are never changed")
        if kind not in ("folder", "files") or item.location.startswith(KEPT_PICTURES):
            return reference._replace(read_only_reason="a table names it")
        return reference._replace(user=self.surroundings.user_of(path))


def distinct_pictures(db: Database) -> tuple[list[Picture], list[int]]:
    """Return a picture for each content, and an item's key for each. Ready vectors have no pictures."""
    pictures = []
    keys = []
    for digest, key, location in stored.one_item_per_digest(db):
        path = path_of(db, location)
        if not os.path.exists(path):
            same_bytes = (path_of(db, item.location) for item in stored.items_with_digest(db, digest))
            path = next(filter(os.path.exists, same_bytes), path)
        pictures.append(Picture(digest, path))
        keys.append(key)
    return pictures, keys


def distinct_files(
    digest: bytes, references: Iterable[Reference], facts: dict[str, Any], skipped: list[Skipped]
) -> list[File]:
    """Merge the references that lead to one file. Those that are gone or have other bytes now join `skipped`."""
    files: dict[Hashable, File] = {}
    for reference in references:
        path = reference.path
        try:
            status = None if is_url_or_member(path) else _status_if_unchanged(reference, digest)
        except PictureError as error:
            skipped.append(Skipped(path, str(error)))
            continue
        new = File(path, digest, status.st_size if status else 0, status.st_mtime if status else 0, facts)
        file = files.setdefault(_identity(path, status), new)
        if os.path.realpath(file.path) != file.path and os.path.realpath(path) == path:
            file.path = path  # the file itself, and not a link to it
        file.paths.add(path)
        if reference.key is not None:
            file.keys.append(reference.key)
        if reference.source is not None:
            file.sources.add(reference.source)
        file.read_only_reason = file.read_only_reason or reference.read_only_reason
        file.user = file.user or reference.user
        is_linked = len(file.paths) > 1 or os.path.islink(path) or (status is not None and status.st_nlink > 1)
        if is_linked and not file.user:
            file.user = LINKED
    return list(files.values())


def _identity(path: str, status: os.stat_result | None) -> Hashable:
    if status is None:
        return path
    if status.st_ino:
        return status.st_dev, status.st_ino
    return os.path.realpath(path)  # some file systems have no inode numbers


def _status_if_unchanged(reference: Reference, digest: bytes) -> os.stat_result:
    if stamp_of(reference.path) != reference.stamp:
        content = read_content(reference.path)
        content.file.close()
        if content.digest != digest:
            raise PictureError(CHANGED_SINCE_INDEXING)
    try:
        return os.stat(reference.path)
    except OSError:
        raise PictureError("not found") from None
