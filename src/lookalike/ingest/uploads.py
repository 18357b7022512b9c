"""Add single pictures and change their metadata. These are short writes, which go on beside a bulk job."""

import hashlib
import os
from collections.abc import Mapping
from typing import Any

from lookalike.embedding.active_model import ModelLoader
from lookalike.embedding.caches import StoreCache
from lookalike.embedding.embedder import Embedder
from lookalike.embedding.records import CacheKey
from lookalike.errors import UsageError
from lookalike.filtering.columns import UNDECIDED, Column
from lookalike.results import Match
from lookalike.sources.entries import Entry, ListingReport
from lookalike.sources.tables.cells import encode_picture
from lookalike.sources.tables.entries import parse_metadata
from lookalike.sources.tables.header import normalise_name
from lookalike.sources.tables.layouts import BOX_COLUMNS
from lookalike.store import items, pictures, spaces
from lookalike.store.database import Database
from lookalike.store.items import StoredItem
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
            if spaces.required_space(db) != space:
                continue  # a reindex has ended meanwhile
            entry = _register_metadata(db, item_id or digest.hex()[:16], metadata)
            path = pictures.keep_picture(db.folder, content, extension, UPLOADS)
            embedder.cache.save_picture(CacheKey(digest, ""), embedded)
            key = items.save_upload(db, entry._replace(location=f"{UPLOADS}/{os.path.basename(path)}"), digest)
            return items.required_item(db, key).as_match(0)


def change_upload(db: Database, item: StoredItem, metadata: Mapping[str, Any]) -> Match:
    """Set some columns of an upload, within a write transaction. A value of None empties its column."""
    given_columns = set(map(normalise_name, metadata))
    untouched = {name: value for name, value in item.metadata.items() if normalise_name(name) not in given_columns}
    entry = _register_metadata(db, item.id, {**untouched, **metadata})
    items.update_metadata(db, item.key, entry.metadata, entry.captions)
    return items.required_item(db, item.key).as_match(0)


def parse_columns(
    item_id: str, metadata: Mapping[str, Any], known_columns: Mapping[str, Column]
) -> tuple[Entry, dict[str, Column]]:
    """Parse metadata as one more row of a table with these columns. Return it, and the columns that it names."""
    reserved = sorted(_RESERVED_COLUMNS.intersection(map(normalise_name, metadata)))
    if reserved:
        raise UsageError(f"metadata cannot have a column called {reserved[0]!r}")
    if not item_id.strip():
        raise UsageError("the id is empty")
    report = ListingReport()
    entry = parse_metadata({"id": item_id, **metadata}, report, known_columns)
    for name, column in report.columns.items():
        known = known_columns.get(name)
        if known and known.type == "text" and known.reading != UNDECIDED and column.type == "list":
            raise UsageError(f"{name} is a text column, so it cannot take a list")
    return entry, report.columns


def _register_metadata(db: Database, item_id: str, metadata: Mapping[str, Any]) -> Entry:
    """Parse metadata as one more row of the collection's columns, and store any new column with the uploads' source."""
    sources = read_sources(db)
    uploads = next((source for source in sources if source.id == UPLOADS_SOURCE), None)
    uploads = uploads or Source(UPLOADS_SOURCE, "(uploads)", "records", None)
    lists = {name: column for name, column in uploads.columns.items() if column.type == "list"}  # merged, may be text
    entry, columns = parse_columns(item_id, metadata, merged_columns(sources) | lists)
    uploads.columns |= {name: column for name, column in columns.items() if name in entry.metadata}
    if len(uploads.columns) > MAX_COLUMNS:
        raise UsageError(f"uploads are over the limit of {MAX_COLUMNS} columns")
    save_source(db, uploads)
    return entry
