"""Add single pictures and change their metadata. These are short writes, which go on beside a bulk job."""

import hashlib
import os
from collections.abc import Mapping
from typing import Any

from lookalike.embedding.active_model import ModelLoader
from lookalike.embedding.caches import StoreCache
from lookalike.embedding.embedder import Embedder
from lookalike.embedding.records import CacheKey
from lookalike.errors import ConflictError, UsageError
from lookalike.results import Match
from lookalike.sources.entries import Entry, ListingReport
from lookalike.sources.tables.cells import encode_picture
from lookalike.sources.tables.entries import parse_metadata
from lookalike.sources.tables.header import normalise_name
from lookalike.sources.tables.layouts import BOX_COLUMNS
from lookalike.store import items, pictures, spaces
from lookalike.store.database import Database
from lookalike.store.schema import UPLOADS, UPLOADS_SOURCE
from lookalike.store.sources import Source, merged_columns, read_sources, save_source

MAX_COLUMNS = 200
_RESERVED_COLUMNS = {"", "id", "path", *BOX_COLUMNS}


def add_upload(
    db: Database, models: ModelLoader, picture: Any, item_id: str | None, metadata: Mapping[str, Any]
) -> Match:
    """Keep and embed a picture. The same picture under the same id is one item, so a request can be repeated."""
    content, extension = encode_picture(picture)
    digest = hashlib.sha256(content).digest()
    while True:
        space = spaces.required_space(db)
        embedder = Embedder(models.for_space(space), StoreCache(db, space))
        embedded = embedder.embed_upload(content)
        with db.writing():
            if spaces.required_space(db).id != space.id:
                continue  # a reindex has ended meanwhile
            entry = _register_metadata(db, item_id or digest.hex()[:16], metadata)
            path = pictures.keep_picture(db.folder, content, extension, UPLOADS)
            embedder.cache.save_picture(CacheKey(digest, ""), embedded)
            key = items.save_upload(db, entry._replace(location=f"{UPLOADS}/{os.path.basename(path)}"), digest)
            return items.required_item(db, key).as_match(0)


def change_upload(db: Database, key: int, metadata: Mapping[str, Any]) -> Match:
    """Set some columns of an upload. A value of None empties its column."""
    with db.writing():
        item = items.required_item(db, key)
        if item.source != UPLOADS_SOURCE:
            source = next(source for source in read_sources(db) if source.id == item.source)
            raise ConflictError(
                f"the item comes from {source.name}, and the next `index` would undo this. Change it there"
            )
        given_columns = set(map(normalise_name, metadata))
        untouched = {name: value for name, value in item.metadata.items() if normalise_name(name) not in given_columns}
        entry = _register_metadata(db, item.id, {**untouched, **metadata})
        items.update_metadata(db, key, entry.metadata, entry.captions)
        return items.required_item(db, key).as_match(0)


def _register_metadata(db: Database, item_id: str, metadata: Mapping[str, Any]) -> Entry:
    """Parse metadata as one more row of the collection's columns, and store any new column with the uploads' source."""
    reserved = sorted(_RESERVED_COLUMNS.intersection(map(normalise_name, metadata)))
    if reserved:
        raise UsageError(f"metadata cannot have a column called {reserved[0]!r}")
    if not item_id.strip():
        raise UsageError("the id is empty")
    sources = read_sources(db)
    report = ListingReport()
    entry = parse_metadata({"id": item_id, **metadata}, report, merged_columns(sources))

    uploads = next((source for source in sources if source.id == UPLOADS_SOURCE), None)
    uploads = uploads or Source(UPLOADS_SOURCE, "(uploads)", "records", None)
    uploads.columns |= {name: column for name, column in report.columns.items() if name in entry.metadata}
    if len(uploads.columns) > MAX_COLUMNS:
        raise UsageError(f"uploads are over the limit of {MAX_COLUMNS} columns")
    save_source(db, uploads)
    return entry
