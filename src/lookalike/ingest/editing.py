"""Short writes: removing items, and following a source to its new place."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lookalike.errors import CollectionError, MissingItemError, SourceError
from lookalike.images.formats import extension, is_object, is_url, is_web
from lookalike.ingest import uploads
from lookalike.search.queries import Item
from lookalike.sources import locations
from lookalike.sources.folders import is_under
from lookalike.store import items, moves
from lookalike.store.database import Database, range_under, to_blob, to_text
from lookalike.store.schema import UPLOADS_SOURCE
from lookalike.store.sources import drop_source, find_source, read_sources, save_source

_SAMPLE = 200  # of the pictures, to check that a new place is the right one


def remove(db: Database, targets: Sequence[str | Item], source_name: str | None) -> int:
    """All or nothing: a target that matches no item is an error."""
    with db.writing():
        source = find_source(db, source_name) if source_name else None
        scope = f"AND source = {source.id}" if source else ""
        conditions = [_condition(db, target, scope) for target in targets]
        statement = f"SELECT location FROM items WHERE source = {UPLOADS_SOURCE} AND "
        leaving = conditions or [(f"true {scope}", ())]
        uploaded = {to_text(one) for sql, values in leaving for (one,) in db.execute(statement + sql, values)}
        removed = sum(items.remove_items(db, *condition) for condition in conditions)
        named = {place for target in targets if isinstance(target, str) for place in _places(target)}
        for whole in read_sources(db):
            is_meant = whole.kind in ("folder", "shards") and whole.location in named and not source
            others = [shard for shard in whole.shards or () if shard not in named]
            if is_meant or (whole == source and not targets) or (whole.shards and not others):
                removed += drop_source(db, whole.id)
            elif whole.shards and others != whole.shards:
                save_source(db, replace(whole, shards=others))
    if uploaded:
        uploads.prune(db, uploaded)
    return removed


def keys_named(db: Database, target: str | Item) -> list[int]:  # OBSOLETE
    """Of the items with that id, at that path or in that folder."""
    condition, values = _condition(db, target, "")
    return [key for (key,) in db.execute(f"SELECT key FROM items WHERE {condition}", values)]


def _places(target: str) -> list[str]:
    if is_url(target) or not target or "\0" in target:
        return [locations.resolved(target) if is_object(target) else target]
    path = os.path.abspath(os.path.expanduser(target))
    beside_links = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
    return [path, beside_links, *([os.path.realpath(path)] if os.path.isdir(path) else [])]


def _condition(db: Database, target: str | Item, scope: str) -> tuple[str, Sequence[Any]]:
    """An id comes first, then a picture's path, then a folder."""
    if isinstance(target, Item):
        if target.key:
            return f"key = ? {scope}", [items.required_item(db, target.key).key]
        target = target.id
    spellings = _places(target)
    options: list[tuple[str, Sequence[bytes]]] = [("id = ?", [to_blob(name)]) for name in (target, *spellings)]
    options += [("location = ?", [to_blob(place)]) for place in spellings if place]
    options += [("location BETWEEN ? AND ?", range_under(place)) for place in spellings if place]
    for condition, values in options:
        if db.one(f"SELECT 1 FROM items WHERE {condition} {scope}", values):
            return f"{condition} {scope}", values
    raise MissingItemError(f"no item has the id or path {target!r}, so nothing was changed")


def relocate(db: Database, old: str, new: str) -> int:
    """Rewrite every location at or under `old`, which may also be a source's name."""
    with db.writing():
        sources = read_sources(db)
        named = next((source for source in sources if source.name == old and source.location), None)
        old = named.location or "" if named else locations.resolved(old)
        new = locations.resolved(new)
        if not is_web(new) and not locations.kind_of(new):
            raise SourceError(f"{new} does not exist")
        for table in (source for source in sources if source.kind in ("table", "vectors") and source.location == old):
            table_file = locations.join(new, os.path.basename(old)) if locations.kind_of(new) == "folder" else new
            table.name = table_file if table.name == old else table.name
            table.location = table_file
            save_source(db, table)
            old, new = os.path.dirname(old), os.path.dirname(table_file)
            if table.options.get("root") or old == new:
                return 0
            return _move_items(db, old, new, f"AND source = {table.id}")

        def moved(path: str) -> str:
            return _moved(path, old, new) if is_under(path, old) else path

        affected = [source for source in sources if moved(source.location or "") != (source.location or "")]
        for source in affected:
            place = moved(source.location or "")
            if any(
                other.location == place and other.kind == source.kind and other not in affected for other in sources
            ):
                raise CollectionError(f"{place} is a source already. Drop one with `lookalike remove --source`")
            source.name, source.location = moved(source.name), place
        for source in sources:
            source.drives = [drive for drive in source.drives if moved(drive) == drive]
            source.shards = source.shards and list(map(moved, source.shards))
            for option in ("root", "path_template"):
                if source.options.get(option):
                    source.options[option] = moved(source.options[option])
            save_source(db, source)
        number = _move_items(db, old, new, "")
        followed = moves.relocate(db, moved)
        if not number and not affected and not followed:
            raise CollectionError(f"nothing in the collection is under {old}; `lookalike info` lists its sources")
        return number


def _moved(location: str, old: str, new: str) -> str:
    """On Windows, a disk and a bucket have different separators."""
    inner = location[len(locations.join(old, "")) :]
    return locations.join(new, inner.replace(_separator(old), _separator(new))) if inner else new


def _separator(place: str) -> str:
    return "/" if is_url(place) else os.sep


def _is_there(location: str) -> bool:
    """For a shard's member, whether the shard is."""
    shards = (place for place in locations.upwards(location) if extension(place) == ".tar")
    return any(locations.kind_of(place) == "file" for place in (*shards, location))


def _move_items(db: Database, old: str, new: str, scope: str) -> int:
    bounds = range_under(old)
    sample = db.execute(
        f"SELECT location FROM items WHERE location BETWEEN ? AND ? {scope} ORDER BY digest LIMIT {_SAMPLE}", bounds
    )
    paths = [_moved(to_text(location), old, new) for (location,) in sample]
    if paths and not is_web(new) and not any(map(_is_there, paths)):
        raise SourceError(f"{new} does not hold the pictures of {old}: there is no {paths[0]}. Nothing was changed")

    def rewritten(column: str) -> str:
        return f"iif({column} BETWEEN ?1 AND ?2, moved({column}), {column})"

    db.connection.create_function("moved", 1, lambda blob: to_blob(_moved(to_text(blob), old, new)))

    # An item that is at the new place already stays, and the old one is left for the next `index` to remove.
    return db.execute(
        f"""UPDATE OR IGNORE items SET id = {rewritten("id")}, location = {rewritten("location")}
        {", stamp = ''" if is_web(old) != is_web(new) else ""} WHERE location BETWEEN ?1 AND ?2 {scope}""",
        bounds,
    ).rowcount
