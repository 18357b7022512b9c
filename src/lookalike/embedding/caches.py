"""The protocol of an embedder's cache, a cache in a SQLite store, and one that keeps nothing."""

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from lookalike.embedding.records import CacheKey, EmbeddedPicture
from lookalike.models.arrays import Vectors
from lookalike.models.choices import ModelChoice
from lookalike.store import pictures, regions, spaces, vector_cache, vectors
from lookalike.store.database import Database

if TYPE_CHECKING:
    from lookalike.models.backbone import Backbone


class CacheLookup(Protocol):
    """What a back end asks before it decodes a picture."""

    @property
    def disk(self) -> int | None:
        """The device number of the cache's disk. A picture from anywhere else gets a thumbnail."""

    @property
    def keeps_regions(self) -> bool:
        """Whether a picture is to be embedded with its regions."""

    def has_vector(self, key: CacheKey) -> bool:
        """Return whether the picture needs no model."""

    def has_picture(self, key: CacheKey, with_thumbnail: bool) -> bool:
        """Return whether the picture's facts are cached, and its thumbnail if that is asked for."""


class Cache(CacheLookup, Protocol):
    """Holds one backbone's vectors by their pictures' content. It is called on the embedder's caller's thread alone."""

    def find_vector(self, key: CacheKey) -> Vectors | None:
        """Return the cached vector, if there is one."""

    def vector_keys(self) -> Iterable[tuple[bytes, str]]:
        """Return the digests and boxes of the cached vectors, for workers that cannot ask."""

    def writing(self) -> AbstractContextManager[None]:
        """Return a transaction, which `save_picture` and `save_vector` need."""

    def save_picture(self, key: CacheKey, picture: EmbeddedPicture) -> bool:
        """Keep a picture's facts, thumbnail and vectors. Return whether that added a vector."""

    def save_vector(self, key: CacheKey, vector: Vectors) -> bool:
        """Keep a vector. Return whether it is new."""


class NoCache:
    """A `Cache` that keeps nothing, so that every picture is embedded."""

    keeps_regions = False

    def __init__(self, disk: int | None = None) -> None:
        self.disk = disk

    def has_vector(self, key: CacheKey) -> bool:
        return False

    def has_picture(self, key: CacheKey, with_thumbnail: bool) -> bool:
        return False

    def find_vector(self, key: CacheKey) -> Vectors | None:
        return None

    def vector_keys(self) -> Iterable[tuple[bytes, str]]:
        return ()

    def writing(self) -> AbstractContextManager[None]:
        return nullcontext()

    def save_picture(self, key: CacheKey, picture: EmbeddedPicture) -> bool:
        return picture.vector is not None

    def save_vector(self, key: CacheKey, vector: Vectors) -> bool:
        return True


class StoreCache:
    """A `Cache` in one space of a store, such as a collection's."""

    def __init__(self, db: Database, space: spaces.Space) -> None:
        self.db = db
        self.space = space

    @staticmethod
    def in_folder(folder: str | os.PathLike[str], backbone: "Backbone") -> "StoreCache":
        """Open or make a store of its own for a backbone's vectors, with no items. The caller closes it."""
        return StoreCache.for_space(folder, backbone.fingerprint, backbone.choice, backbone.dimensions)

    @staticmethod
    def for_space(
        folder: str | os.PathLike[str], fingerprint: str, model: ModelChoice, dimensions: int
    ) -> "StoreCache":
        """Do as `in_folder` does, without the model."""
        db = Database(os.fspath(folder))
        try:
            with db.bulk_job(create=True), db.writing():
                space = spaces.save_space(db, fingerprint, model, dimensions)
        except BaseException:
            db.close()
            raise
        return StoreCache(db, space)

    def close(self) -> None:
        """Close the store's connections. Using the cache again opens them again."""
        self.db.close()

    @cached_property
    def disk(self) -> int:
        return os.stat(self.db.folder).st_dev

    @property
    def keeps_regions(self) -> bool:
        return self.space.has_regions

    def has_vector(self, key: CacheKey) -> bool:
        with self.db.errors():
            if self.keeps_regions and not regions.has_regions(self.db, self.space, key.digest, key.box):
                return False
        return self.find_vector(key) is not None

    def has_picture(self, key: CacheKey, with_thumbnail: bool) -> bool:
        with self.db.errors():
            return pictures.has_picture(self.db, key.digest, key.box, with_thumbnail)

    def find_vector(self, key: CacheKey) -> Vectors | None:
        with self.db.errors():
            return vectors.find_vector(self.db, self.space, key.digest, key.box)

    def thumbnail(self, digest: bytes, box: str) -> bytes | None:
        """Return the stored JPEG, which only pictures that are slow to read again have."""
        with self.db.errors():
            return pictures.stored_thumbnail(self.db, digest, box)

    def vector_keys(self) -> Iterable[tuple[bytes, str]]:
        return vector_cache.vector_keys(self.db, self.space)

    def writing(self) -> AbstractContextManager[None]:
        return self.db.writing()

    def save_picture(self, key: CacheKey, picture: EmbeddedPicture) -> bool:
        pictures.save_picture(self.db, key.digest, key.box, picture.facts, picture.thumbnail)
        is_new = picture.vector is not None and self.save_vector(key, picture.vector)
        if picture.regions:
            is_new |= regions.save_regions(self.db, self.space, key.digest, key.box, picture.regions)
        return is_new

    def save_vector(self, key: CacheKey, vector: Vectors) -> bool:
        return vectors.save_vector(self.db, self.space, key.digest, key.box, vector)
