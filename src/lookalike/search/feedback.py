"""Relevance feedback: a user's word that an item is, or is not, the same thing as a picture or as another item."""

import csv
import io
import itertools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from lookalike.errors import PictureError, UsageError
from lookalike.images.decoding import thumbnail
from lookalike.images.formats import is_url
from lookalike.reports.csv_cells import escape_cell
from lookalike.results import Match
from lookalike.search.browsing import read_item_picture
from lookalike.search.lookup import required_keys
from lookalike.search.queries import Item, Queries, Query, parse_query
from lookalike.store import feedback, items
from lookalike.store.database import Database
from lookalike.store.lookup import find_keys
from lookalike.store.pictures import item_thumbnail, keep_picture
from lookalike.store.schema import MARKED_PICTURES

_KEPT_SIDE = 768  # pixels, of a query picture
_MAX_PAIRS = 10_000  # that one call marks

Target: TypeAlias = str | os.PathLike[str] | Item | Match


class MarkedPair(NamedTuple):
    """A mark, with the two things that it compares."""

    query: items.StoredItem | str  # an item, or the path of a kept picture
    item: items.StoredItem
    is_same: bool


def mark_relevance(db: Database, query: Queries, item: Item | Match, same: bool | None) -> None:
    """Mark an item as the same thing as a picture or another item, or as different. None takes the mark back.

    A product, named by its id, stands for each of its pictures.
    """
    part, *others = parse_query(query)
    if not isinstance(item, Item | Match):
        raise UsageError(f"what is marked is an Item(id) or an earlier match, not {type(item).__name__}")
    if others or not (part.is_picture or isinstance(part.subject, Item | Match)):
        raise UsageError("a mark compares an item with one picture, or with another item")
    if isinstance(part.subject, Item | Match):
        _mark_against_item(db, part.subject, item, same)
    else:
        _mark_against_picture(db, part, item, same)


def marked_keys(db: Database, item: int | Item | Match) -> tuple[list[int], list[int]]:
    """Return the keys of the items that are marked as the same thing as this one, and as different."""
    with db.reading():
        keys = required_keys(db, item) if isinstance(item, Item | Match) else [int(item)]
        marks = [mark for key in keys for mark in feedback.marked_against(db, key).items()]
    same = dict.fromkeys(other for other, is_same in marks if is_same and other not in keys)
    different = dict.fromkeys(other for other, is_same in marks if not is_same and other not in keys)
    return list(same), list(different)


def mark_distinct(db: Database, first: Target, second: Target, are_distinct: bool) -> None:
    """Note that two pictures, products or folders never belong in one group of duplicates, or take that back."""
    with db.writing():
        pairs = _all_pairs(_target_keys(db, first), _target_keys(db, second))
        if are_distinct:
            feedback.save_distinct(db, pairs)
        else:
            feedback.delete_distinct(db, pairs)


def read_marked_pairs(db: Database) -> list[MarkedPair]:
    """Return the marks whose items are still there, with those items. Call it within a transaction."""
    marks = feedback.read_relevance(db)
    keys = [key for mark in marks for key in (mark.query, mark.item) if isinstance(key, int)]
    found = items.read_items(db, keys)
    kept_folder = os.path.join(db.folder, MARKED_PICTURES)
    pairs = []
    for mark in marks:
        query = found[mark.query] if isinstance(mark.query, int) else os.path.join(kept_folder, mark.query)
        pairs.append(MarkedPair(query, found[mark.item], mark.is_same))
    return pairs


def marks_csv(db: Database) -> str:
    """Return the marks as a table of pairs, which `evaluate` and `tune` read."""
    with db.reading():
        pairs = read_marked_pairs(db)
    out = io.StringIO()
    writer = csv.writer(out)
    writer.writerow(["path_1", "path_2", "match", "id_1", "id_2"])
    for query, item, is_same in pairs:
        query_path = query if isinstance(query, str) else query.path
        query_id = "" if isinstance(query, str) else query.id
        paths = map(escape_cell, [query_path, item.path])
        ids = map(escape_cell, [query_id, item.id])
        writer.writerow([*paths, int(is_same), *ids])
    return out.getvalue()


def training_records(db: Database) -> list[dict[str, Any]]:
    """Return the marks as records of pairs or, if there are none, the items with their own columns."""
    with db.reading():
        if pairs := read_marked_pairs(db):
            return [
                {"path_1": _pair_picture(db, query), "path_2": _pair_picture(db, item), "match": is_same}
                for query, item, is_same in pairs
            ]
        return [_item_record(item) for item in items.read_items(db, items.all_keys(db).tolist()).values()]


def _mark_against_item(db: Database, query: Item | Match, item: Item | Match, same: bool | None) -> None:
    with db.writing():
        item_keys = required_keys(db, item)
        query_keys = required_keys(db, query)
        if set(query_keys) == set(item_keys):
            raise UsageError("an item cannot be marked against itself")
        pairs = [(first, second) for first, second in _all_pairs(query_keys, item_keys) if first != second]
        _write_marks(db, pairs, same)


def _mark_against_picture(db: Database, query: Query, item: Item | Match, same: bool | None) -> None:
    """The picture is kept in the collection while it has marks, shrunk and without its EXIF. It is no item."""
    content = thumbnail(query.picture(_KEPT_SIDE).image, _KEPT_SIDE)
    with db.writing():
        keys = required_keys(db, item)
        kept = Path(keep_picture(db.folder, content, ".jpg", MARKED_PICTURES))
        _write_marks(db, [(kept.name, key) for key in keys], same)
        if not feedback.is_picture_marked(db, kept.name):
            kept.unlink()


def _write_marks(db: Database, pairs: Sequence[tuple[feedback.MarkedQuery, int]], same: bool | None) -> None:
    if same is None:
        feedback.delete_relevance(db, pairs)
    else:
        feedback.save_relevance(db, pairs, bool(same))


def _target_keys(db: Database, target: Target) -> list[int]:
    if isinstance(target, Item | Match):
        return find_keys(db, target.id, key=target.key)
    return find_keys(db, os.fspath(target))


def _all_pairs(firsts: list[int], seconds: list[int]) -> list[tuple[int, int]]:
    if len(firsts) * len(seconds) > _MAX_PAIRS:
        raise UsageError(f"that would be over the limit of {_MAX_PAIRS:,} pairs. Name two pictures")
    return list(itertools.product(firsts, seconds))


def _pair_picture(db: Database, picture: items.StoredItem | str) -> str | bytes:
    """A pair has no boxes, and nothing is fetched for it. So a box or a URL is given as a JPEG, not as a path."""
    if isinstance(picture, str):
        return picture
    if not picture.box and not is_url(picture.path):
        return picture.path
    try:
        decoded = read_item_picture(picture.path, picture.box, _KEPT_SIDE, lambda: item_thumbnail(db, picture.key))
    except PictureError:
        return picture.path
    return thumbnail(decoded.image, _KEPT_SIDE)


def _item_record(item: items.StoredItem) -> dict[str, Any]:
    record = item.metadata | {"id": item.id, "path": item.path, "text": item.captions}
    if item.box:
        record |= item.box._asdict()
    return record
