"""The per-user vector cache, with which a second `evaluate`, `map` or `tune` embeds nothing."""

import os
import statistics
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from lookalike.embedding.caches import StoreCache
from lookalike.embedding.records import CacheKey, EmbeddedPicture
from lookalike.errors import CollectionError
from lookalike.models.arrays import Vectors
from lookalike.models.backbone import Backbone
from lookalike.models.cache import build_lock, cache_folder
from lookalike.models.onnx.runtime import GRAPH_VERSION
from lookalike.store import spaces, vector_cache
from lookalike.store.database import Database

_MIN_TIMINGS = 16
_MAX_TIMINGS = 1000


class UserCache(StoreCache):
    """A `Cache` for one backbone at one precision, with checksums. Several processes may use it at once.

    What it lacks it looks for in `collection`, a folder that need not exist. A collection does not know each vector's
    precision, so none of its vectors is copied here, and none is used if either side's speed is `exact`.
    `any_precision` lifts that last rule, for a job that is about the collection's stored vectors themselves.
    """

    def __init__(
        self, backbone: Backbone, collection: str | os.PathLike[str] | None = None, *, any_precision: bool = False
    ) -> None:
        folder = cache_folder() / "vectors" / f"{backbone.fingerprint}-{backbone.precision}-v{GRAPH_VERSION}"
        with build_lock(folder):
            store = StoreCache.in_folder(folder, backbone)
            with store.writing():
                vector_cache.create_checksums(store.db)
        super().__init__(store.db, store.space)
        self._collection = _open_collection(collection, backbone, any_precision) if collection else None
        self._rate_file = folder / "rate"
        self._timings: deque[float] = deque(maxlen=_MAX_TIMINGS)

    def close(self) -> None:
        super().close()
        if self._collection:
            self._collection.close()

    @property
    def rate(self) -> float | None:
        """Pictures a second through the model on all cores, when it last embedded enough to tell."""
        with suppress(OSError, ValueError):
            return float(self._rate_file.read_text())
        return None

    def has_picture(self, key: CacheKey, with_thumbnail: bool) -> bool:
        # A collection has the thumbnails of its own slow pictures.
        return super().has_picture(key, with_thumbnail) or self._find_in_collection(key) is not None

    def find_vector(self, key: CacheKey) -> Vectors | None:
        vector = super().find_vector(key)
        if vector is None:
            return self._find_in_collection(key)
        with self.db.errors():
            vector_cache.verify_checksum(self.db, key.digest, key.box, vector)
        return vector

    def thumbnail(self, digest: bytes, box: str) -> bytes | None:
        thumbnail = super().thumbnail(digest, box)
        if thumbnail is None and self._collection:
            with suppress(CollectionError):
                return self._collection.thumbnail(digest, box)
        return thumbnail

    @contextmanager
    def writing(self) -> Iterator[None]:
        with super().writing():
            yield
        if len(self._timings) >= _MIN_TIMINGS:
            with suppress(OSError):  # the rate only feeds estimates
                self._rate_file.write_text(f"{1 / statistics.median(self._timings):.1f}")

    def save_picture(self, key: CacheKey, picture: EmbeddedPicture) -> bool:
        if picture.vector is not None and picture.seconds:
            self._timings.append(picture.seconds)
        return super().save_picture(key, picture)

    def save_vector(self, key: CacheKey, vector: Vectors) -> bool:
        is_new = super().save_vector(key, vector)
        if is_new:
            vector_cache.save_checksum(self.db, key.digest, key.box, vector)
        return is_new

    def _find_in_collection(self, key: CacheKey) -> Vectors | None:
        if self._collection:
            with suppress(CollectionError):  # a damaged collection only means more embedding
                return self._collection.find_vector(key)
        return None


def _open_collection(folder: str | os.PathLike[str], backbone: Backbone, any_precision: bool) -> StoreCache | None:
    """Return the collection's store, if there is one whose vectors can stand in for the backbone's."""
    db = Database(os.fspath(folder))
    with suppress(CollectionError), db.errors():
        space = spaces.required_space(db)
        is_precise_enough = any_precision or "exact" not in (space.model.speed, backbone.choice.speed)
        if space.fingerprint == backbone.fingerprint and is_precise_enough:
            return StoreCache(db, space)
    db.close()
    return None
