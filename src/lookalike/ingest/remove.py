"""Remove items and sources. It is a short write, which goes on beside a bulk job."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeAlias

from lookalike.errors import CollectionError, UsageError
from lookalike.results import Match
from lookalike.search.queries import Item
from lookalike.store import items, pictures
from lookalike.store.database import Database
from lookalike.store.lookup import find_keys, path_spellings
from lookalike.store.sources import drop_source, find_source, read_sources, save_source

Target: TypeAlias = str | os.PathLike[str] | Item | Match


def remove(db: Database, arguments: Sequence[Target | Iterable[Target]], source_name: str | None) -> int:
    """Run `Collection.remove`. It is all or nothing: a target that matches no item is an error.

    With both targets and a source, only that source's items are meant.
    """
    if not arguments and not source_name:
        raise UsageError("name what to remove: ids, paths or --source")
    targets = _flatten(arguments)
    if arguments and not targets:
        return 0  # an empty list of ids, which must not stand for the whole source

    with db.writing():
        source = find_source(db, source_name).id if source_name else None
        if source is not None and not targets:
            keys = items.keys_in_source(db, source)
        else:
            keys = [key for target in targets for key in _keys_of(db, target, source)]
        uploads = items.upload_locations(db, keys)
        removed = items.remove_items(db, keys)
        if source is not None and not targets:
            drop_source(db, source)
        paths = {path for target in targets if isinstance(target, str) for path in path_spellings(target)}
        removed += _forget_paths(db, paths, drop_folders=source is None)

    if uploads:  # after the commit, since a file cannot be rolled back
        with db.writing():
            pictures.prune_uploads(db, uploads)
    if pictures.has_kept_pictures(db):
        with suppress(CollectionError), db.bulk_job():  # beside a bulk job, a later one does it
            pictures.prune_kept_pictures(db)
    return removed


def _flatten(arguments: Sequence[Target | Iterable[Target]]) -> list[str | Item]:
    targets: list[str | Item] = []
    for argument in arguments:
        is_many = isinstance(argument, Iterable) and not isinstance(argument, str)
        group: Any = argument if is_many else [argument]
        for target in group:
            if isinstance(target, Item | Match):
                targets.append(Item(target.id, target.key))
            else:
                targets.append(str(target))
    return targets


def _keys_of(db: Database, target: str | Item, source: int | None) -> list[int]:
    if isinstance(target, Item):
        return find_keys(db, target.id, key=target.key, source=source)
    return find_keys(db, target, source=source)


def _forget_paths(db: Database, paths: set[str], *, drop_folders: bool) -> int:
    """Drop the sources and shards that are at these paths, so that no refresh brings them back.

    Return how many more items went with them.
    """
    removed = 0
    for source in read_sources(db):
        is_named_folder = source.kind in ("folder", "shards") and source.location in paths
        other_shards = [shard for shard in source.shards or () if shard not in paths]
        if (is_named_folder and drop_folders) or (source.shards and not other_shards):
            removed += drop_source(db, source.id)
        elif source.shards and other_shards != source.shards:
            save_source(db, replace(source, shards=other_shards))
    return removed
