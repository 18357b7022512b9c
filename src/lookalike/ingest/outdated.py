"""Read once more the headers of the pictures that an earlier release indexed, for what it did not take from them."""

import io
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from lookalike.embedding.active_model import ModelLoader
from lookalike.embedding.caches import StoreCache
from lookalike.embedding.embedder import Embedder
from lookalike.embedding.records import CacheKey, EmbeddedPicture, Request
from lookalike.errors import PictureError, SourceError
from lookalike.images import colours
from lookalike.images.array_image import ArrayImage
from lookalike.images.decoding import open_file, picture_errors, read_header
from lookalike.images.formats import is_object, is_web
from lookalike.ingest.planning import Scan
from lookalike.parallel import batched, cores
from lookalike.progress import count, log, progress
from lookalike.sources import buckets, locations
from lookalike.sources.contents import is_placeholder
from lookalike.store import outdated, pictures
from lookalike.store.database import Database
from lookalike.store.outdated import OutdatedItem
from lookalike.store.spaces import Space

_PICTURES_PER_COMMIT = 500


class _Header(NamedTuple):
    facts: dict[str, Any]
    has_other_colours: bool  # than those that its vector was made from


def update_outdated(db: Database, models: ModelLoader, space: Space, scans: Sequence[Scan]) -> int:
    """Give the scanned sources' outdated pictures their facts, and embed those few whose colours were read wrongly.

    Return how many were embedded. A picture that is away waits for a later run.
    """
    in_folders = {scan.source.id for scan in scans if scan.source.kind in ("folder", "files")}
    sources = [scan.source.id for scan in scans if scan.source.kind not in ("shards", "vectors")]
    total = outdated.count_outdated(db, sources)
    if not total:
        return 0

    def read(item: OutdatedItem) -> _Header | None:
        if is_web(item.location) or (is_object(item.location) and item.source not in in_folders):
            return _Header({}, has_other_colours=False)  # a table shows no facts, so they are not worth a download
        return _read_header(pictures.path_of(db, item.location), item.stamp)

    recoloured: dict[CacheKey, OutdatedItem] = {}
    with ThreadPoolExecutor(cores()) as pool, progress("Reading dates", total) as advance:
        for batch in batched(outdated.outdated_items(db, sources), _PICTURES_PER_COMMIT):
            read_items = [(item, header) for item, header in zip(batch, pool.map(read, batch), strict=True) if header]
            with db.writing():
                for item, header in read_items:
                    outdated.add_facts(db, item.digest, header.facts)
                    if header.has_other_colours:
                        recoloured[CacheKey(item.digest, item.box)] = item
                    else:
                        outdated.mark_current(db, item.digest)
            advance(len(batch))
    return _embed_again(db, models, space, recoloured) if recoloured else 0


def _read_header(path: str, stamp: str) -> _Header | None:
    """Return None unless the file is there, and is the one that was indexed."""
    try:
        if locations.current_stamp(path) != stamp or (not is_object(path) and is_placeholder(os.stat(path))):
            return None
        with buckets.open_object(path) if is_object(path) else open_file(path) as file:
            image, facts = read_header(file, path)
            with picture_errors():
                return _Header(facts, _has_other_colours(image))
    except (PictureError, SourceError, OSError, buckets.ObjectError):
        return None


def _has_other_colours(image: Image.Image) -> bool:
    """Format 2 knew no colour tags, trusted a profile's name, and misread some deep TIFFs."""
    from PIL import ImageCms

    if isinstance(image, ArrayImage) or (image.mode == "F" and np.nanmax(np.asarray(image)) > 1):
        return True
    profile = image.info.get("icc_profile")
    mode = image.mode if image.mode == "CMYK" else Image.getmodebase(image.mode).replace("P", "RGB")
    if not colours.changes_colours(profile, mode):
        return False
    return "colour_tag" in image.info or "sRGB" in ImageCms.getProfileDescription(io.BytesIO(profile or b""))


class _ReplacingCache(StoreCache):
    """Has some pictures embedded again. Each one's old vector is searched until the commit that stores its new one."""

    def __init__(self, db: Database, space: Space, keys: Iterable[CacheKey]) -> None:
        super().__init__(db, space)
        self.waiting = set(keys)

    def has_vector(self, key: CacheKey) -> bool:
        return key not in self.waiting and super().has_vector(key)

    def save_picture(self, key: CacheKey, picture: EmbeddedPicture) -> bool:
        if key in self.waiting and picture.vector is not None:
            outdated.drop_vectors(self.db, key.digest, key.box)
            self.waiting.remove(key)
        return super().save_picture(key, picture)


def _embed_again(db: Database, models: ModelLoader, space: Space, items: dict[CacheKey, OutdatedItem]) -> int:
    log.warning("Embedding %s again, whose colours an earlier Lookalike read wrongly", count(len(items), "picture"))
    cache = _ReplacingCache(db, space, items)
    embedder = Embedder(lambda: models.for_space(space), cache)
    requests = (Request(pictures.path_of(db, item.location), item.box) for item in items.values())
    embedder.embed_stream(requests, len(items), lambda result: None)
    with db.writing():
        for digest in {key.digest for key in items} - {key.digest for key in cache.waiting}:
            outdated.mark_current(db, digest)
    return embedder.embedded
