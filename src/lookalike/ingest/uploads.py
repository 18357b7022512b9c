"""Single items that are added and changed by short writes, which go on beside a bulk job."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lookalike.embedding.active_model import Models
from lookalike.errors import ConflictError, UsageError
from lookalike.images.decoding import read_picture, thumbnail
from lookalike.sources.entries import Entry, Findings
from lookalike.sources.tables.cells import picture_file
from lookalike.sources.tables.entries import read_table
from lookalike.sources.tables.layouts import BOX, plain
from lookalike.sources.tables.options import TableOptions
from lookalike.store import items, spaces
from lookalike.store.database import Database, to_blob, to_json
from lookalike.store.schema import UPLOADS, UPLOADS_SOURCE
from lookalike.store.sources import Source, merged_columns, read_sources, save_source

MAX_COLUMNS = 200


def add(db: Database, models: Models, picture: Any, name: str | None, metadata: Mapping[str, Any]) -> int:
    """Returns its key. The same picture under the same id is one item, so a request can be repeated."""
    content, extension = picture_file(picture)
    digest = hashlib.sha256(content).digest()
    while True:
        space = spaces.required_space(db)
        backbone = models.of(space).backbone
        decoded = read_picture(content, backbone.preprocessor.decode_side)
        vector = backbone.embed_images([decoded])[0]
        with db.writing():
            if spaces.required_space(db).id != space.id:
                continue  # a reindex ended meanwhile
            entry = _typed(db, name or digest.hex()[:16], metadata)
            location = f"{UPLOADS}/{os.path.basename(items.keep_picture(db.folder, content, extension, UPLOADS))}"
            items.save_picture(db, digest, "", decoded.facts, thumbnail(decoded.image))
            spaces.save_vector(db, space, digest, "", vector)
            values = (to_blob(entry.id), to_blob(location), digest, to_json(entry.metadata), to_json(entry.captions))
            rows = db.execute(
                f"""INSERT INTO items VALUES (?, {UPLOADS_SOURCE}, ?, ?, '', ?, '', ?, ?)
                ON CONFLICT (id, source, location, box)
                DO UPDATE SET metadata = excluded.metadata, captions = excluded.captions RETURNING key""",
                (items.reserve_keys(db, 1), *values),
            )
            return int(rows.fetchall()[0][0])


def change(db: Database, key: int, metadata: Mapping[str, Any]) -> None:
    """A value of None empties its column."""
    with db.writing():
        item = items.required_item(db, key)
        if item.source != UPLOADS_SOURCE:
            source = next(source for source in read_sources(db) if source.id == item.source)
            raise ConflictError(
                f"the item comes from {source.name}, and the next `index` would undo this. Change it there"
            )
        given = set(map(plain, metadata))
        entry = _typed(
            db, item.id, {n: value for n, value in item.metadata.items() if plain(n) not in given} | dict(metadata)
        )
        values = to_json(entry.metadata), to_json(entry.captions), key
        db.execute("UPDATE items SET metadata = ?, captions = ? WHERE key = ?", values)


def prune(db: Database, locations: set[str]) -> None:
    """Delete our copies of these uploads, unless an item still shows them. Adding one holds the same lock."""
    with db.writing():
        for location in locations:
            digest = bytes.fromhex(Path(location).stem)
            if not db.one("SELECT 1 FROM items WHERE digest = ? AND +source = ?", (digest, UPLOADS_SOURCE)):
                Path(db.folder, location).unlink(missing_ok=True)


def _typed(db: Database, name: str, metadata: Mapping[str, Any]) -> Entry:
    """As one more row of a table, which must fit the types that the collection's columns have."""
    if reserved := sorted({"", "id", "path", *BOX} & set(map(plain, metadata))):
        raise UsageError(f"metadata cannot have a column called {reserved[0]!r}")
    if not name.strip():
        raise UsageError("the id is empty")
    sources = read_sources(db)
    known = (source for source in sources if source.id == UPLOADS_SOURCE)
    source, findings = next(known, Source(UPLOADS_SOURCE, "(uploads)", "records", None)), Findings()
    (entry,) = read_table(
        [{"id": name, **metadata}], TableOptions(), findings, str, merged_columns(sources), True, "the metadata"
    )
    source.columns |= {column: kind for column, kind in findings.columns.items() if column in entry.metadata}
    if len(source.columns) > MAX_COLUMNS:
        raise UsageError(f"uploads are over the limit of {MAX_COLUMNS} columns")
    save_source(db, source)
    return entry
