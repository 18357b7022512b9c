"""Marks: a user's word that an item is, or is not, the same thing as a query picture or as another item."""

import csv
import io
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lookalike.errors import PictureError, UsageError
from lookalike.images.decoding import thumbnail
from lookalike.images.formats import is_url
from lookalike.ingest.editing import keys_named
from lookalike.reports.sheets import as_cell
from lookalike.results import Match
from lookalike.search.queries import Item, Query
from lookalike.search.rerank import read_again
from lookalike.store import duplicates, items
from lookalike.store.database import Database
from lookalike.store.schema import MARKED_PICTURES

_SIDE = 768
_MAX_PAIRS = 10_000

Named = str | os.PathLike[str] | Item


def mark(db: Database, query: Query, key: int, same: bool | None) -> None:
    """A query picture is kept in the collection, shrunk and without its EXIF. It does not become an item."""
    subject = query.subject
    if not query.is_picture and not (isinstance(subject, Item | Match) and subject.key):
        raise UsageError("a mark compares an item with a picture, or with another item by its key")
    content = thumbnail(query.picture(_SIDE).image, _SIDE) if query.is_picture else b""
    with db.writing():
        items.required_item(db, key)
        if isinstance(subject, Item | Match):
            asker, key = sorted([items.required_item(db, subject.key or 0).key, key])
            if asker == key:
                raise UsageError("an item cannot be marked against itself")
        name = os.path.basename(items.keep_picture(db.folder, content, ".jpg", MARKED_PICTURES)) if content else asker
        db.execute("DELETE FROM lessons WHERE (query, item) = (?, ?)", (name, key))
        if same is not None:
            db.execute("INSERT INTO lessons VALUES (?, ?, ?)", (name, key, same))
        elif content and not db.one("SELECT 1 FROM lessons WHERE query = ?", (name,)):
            Path(db.folder, MARKED_PICTURES, str(name)).unlink()


def marks(db: Database) -> Iterator[tuple[items.Item | str, items.Item, bool]]:
    """Those whose items are still there. The query is an item, or the path of a kept picture."""
    rows = db.execute("SELECT * FROM lessons").fetchall()
    found = items.read_items(db, [key for row in rows for key in row[:2] if isinstance(key, int)])
    for query, key, same in rows:
        asker = found.get(query) if isinstance(query, int) else os.path.join(db.folder, MARKED_PICTURES, query)
        if asker and key in found:
            yield asker, found[key], bool(same)


def marked(db: Database, key: int) -> tuple[list[int], list[int]]:
    """The other items that are the same thing as this one, and those that are different."""
    others = db.execute(
        """SELECT iif(item = ?1, query, item) AS other, same FROM lessons
        WHERE ?1 IN (query, item) AND other IN (SELECT key FROM items) AND typeof(other) = 'integer'""",
        (key,),
    ).fetchall()
    return [other for other, same in others if same], [other for other, same in others if not same]


def mark_distinct(db: Database, first: Named, second: Named, are_distinct: bool) -> None:
    """For `duplicates`."""
    with db.writing():
        ours, theirs = (keys_named(db, name if isinstance(name, Item) else os.fspath(name)) for name in (first, second))
        if len(ours) * len(theirs) > _MAX_PAIRS:
            raise UsageError(f"that would be over the limit of {_MAX_PAIRS:,} pairs. Name two pictures")
        change = duplicates.save_marks if are_distinct else duplicates.drop_marks
        change(db, duplicates.NOT_DUPLICATES, itertools.product(ours, theirs))


def as_table(db: Database) -> str:
    """CSV of pairs, which `evaluate` and `tune` read."""
    writer = csv.writer(out := io.StringIO())
    writer.writerow(["path_1", "path_2", "match", "id_1", "id_2"])
    for query, item, same in marks(db):
        path, name = (query, "") if isinstance(query, str) else (query.path, query.id)
        writer.writerow([as_cell(path), as_cell(item.path), int(same), as_cell(name), as_cell(item.id)])
    return out.getvalue()


def as_dataset(db: Database) -> list[dict[str, Any]]:
    """The marks as pairs. If there are none, the items with their own columns."""

    def picture(one: items.Item | str) -> Any:
        """A pair has no boxes, and nothing is fetched."""
        if isinstance(one, str) or not (one.box or is_url(one.path)):
            return one if isinstance(one, str) else one.path
        try:
            return thumbnail(
                read_again(one.path, one.box, _SIDE, lambda: items.item_thumbnail(db, one.key)).image, _SIDE
            )
        except PictureError:
            return one.path

    if pairs := [{"path_1": picture(query), "path_2": picture(item), "match": same} for query, item, same in marks(db)]:
        return pairs
    return [
        item.metadata
        | {"id": item.id, "path": item.path, "text": item.captions}
        | (item.box._asdict() if item.box else {})
        for item in items.read_items(db, items.all_keys(db).tolist()).values()
    ]
