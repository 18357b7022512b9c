"""Follow a folder, a table or a named source to its new place, without embedding anything."""

import os
from dataclasses import dataclass

from lookalike.errors import CollectionError, SourceError
from lookalike.images.formats import extension, is_url, is_web
from lookalike.sources import locations
from lookalike.sources.folders import is_under
from lookalike.store import items, moves, removed
from lookalike.store.database import Database
from lookalike.store.sources import Source, read_sources, save_source

_SAMPLE_SIZE = 200  # of the pictures, to check that a new place is the right one


@dataclass(frozen=True)
class _Relocation:
    old: str
    new: str

    def rewrite(self, location: str) -> str:
        """Return a location at its new place, or as it is if it is not at or under the old one."""
        if not is_under(location, self.old):
            return location
        relative = location[len(locations.join(self.old, "")) :]
        if not relative:
            return self.new
        # On Windows, a disk and a bucket have different separators.
        return locations.join(self.new, relative.replace(_separator(self.old), _separator(self.new)))


def relocate(db: Database, old: str, new: str) -> int:
    """Rewrite every location at or under `old`, which may also be a source's name. Return how many items followed."""
    with db.writing():
        sources = read_sources(db)
        locations_by_name = {source.name: source.location for source in sources}
        relocation = _Relocation(locations_by_name.get(old) or locations.resolve(old), locations.resolve(new))
        if not is_web(relocation.new) and not locations.kind_of(relocation.new):
            raise SourceError(f"{relocation.new} does not exist")

        for source in sources:
            if source.kind in ("table", "vectors") and source.location == relocation.old:
                return _relocate_table(db, source, relocation)

        source_count = _relocate_sources(db, sources, relocation)
        item_count = _relocate_items(db, relocation)
        move_count = moves.rewrite_paths(db, relocation.rewrite)
        removed.rewrite_paths(db, relocation.old, relocation.rewrite)
        if not (source_count or item_count or move_count):
            raise CollectionError(
                f"nothing in the collection is under {relocation.old}; `lookalike info` lists its sources"
            )
        return item_count


def _relocate_table(db: Database, table: Source, relocation: _Relocation) -> int:
    """Follow a table's file, and the pictures in its folder unless it has a root of its own."""
    new_file = relocation.new
    if locations.kind_of(new_file) == "folder":
        new_file = locations.join(new_file, os.path.basename(relocation.old))
    if table.name == relocation.old:
        table.name = new_file
    table.location = new_file
    save_source(db, table)
    of_folder = _Relocation(os.path.dirname(relocation.old), os.path.dirname(new_file))
    if table.options.get("root") or of_folder.old == of_folder.new:
        return 0
    return _relocate_items(db, of_folder, source=table.id)


def _relocate_sources(db: Database, sources: list[Source], relocation: _Relocation) -> int:
    """Rewrite the paths in all sources, and return how many of the sources themselves have moved."""
    rewrite = relocation.rewrite
    moving = [source for source in sources if source.location and rewrite(source.location) != source.location]
    taken = {(source.kind, source.location) for source in sources if source not in moving}
    for source in moving:
        source.name = rewrite(source.name)
        source.location = rewrite(source.location or "")
        if (source.kind, source.location) in taken:
            raise CollectionError(f"{source.location} is a source already. Drop one with `lookalike remove --source`")
    for source in sources:
        source.drives = [drive for drive in source.drives if rewrite(drive) == drive]
        if source.shards:
            source.shards = [rewrite(shard) for shard in source.shards]
        for option in ("root", "path_template"):
            if source.options.get(option):
                source.options[option] = rewrite(source.options[option])
        save_source(db, source)
    return len(moving)


def _relocate_items(db: Database, relocation: _Relocation, source: int | None = None) -> int:
    """Rewrite the items' locations, if a sample of their pictures is found at the new place."""
    sample = items.sample_locations(db, relocation.old, _SAMPLE_SIZE, source=source)
    expected = [relocation.rewrite(location) for location in sample]
    if expected and not is_web(relocation.new) and not any(map(_exists, expected)):
        raise SourceError(
            f"{relocation.new} does not hold the pictures of {relocation.old}: there is no {expected[0]}. "
            "Nothing was changed"
        )
    changes_kind_of_stamp = is_web(relocation.old) != is_web(relocation.new)
    return items.rewrite_locations(
        db, relocation.old, relocation.rewrite, source=source, clear_stamps=changes_kind_of_stamp
    )


def _exists(location: str) -> bool:
    """Return whether a file is there, or for a shard's member, whether the shard is."""
    shards = [path for path in locations.self_and_parents(location) if extension(path) == ".tar"]
    return any(locations.kind_of(path) == "file" for path in (*shards, location))


def _separator(location: str) -> str:
    return "/" if is_url(location) else os.sep
