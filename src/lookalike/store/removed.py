"""The pictures that `remove` took out of a folder, which stay out of its scans until they are asked for again."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from lookalike.store.database import Database
from lookalike.store.encoding import range_under, to_blob, to_json, to_text

_AT_OR_UNDER = "(location = ? OR location BETWEEN ? AND ?)"


def folder_locations(db: Database, keys: Sequence[int]) -> list[str]:
    """Return the locations of those of the items that a folder's scan would bring back."""
    statement = """SELECT items.location FROM items CROSS JOIN sources ON sources.id = source
        WHERE key IN (SELECT value FROM json_each(?)) AND kind = 'folder'"""
    return [to_text(location) for (location,) in db.execute(statement, (to_json(keys),))]


def keep_out(db: Database, pictures: Iterable[tuple[str, str]]) -> None:
    """Record pictures' locations, each with the picture or folder that `remove` was given."""
    rows = ((to_blob(location), to_blob(named)) for location, named in pictures)
    db.connection.executemany("INSERT OR REPLACE INTO removed VALUES (?, ?)", rows)


def read_removed(db: Database, path: str) -> Iterator[tuple[str, str]]:
    """Yield the locations at or under a path, each with the picture or folder that `remove` was given."""
    rows = db.execute(f"SELECT location, named FROM removed WHERE {_AT_OR_UNDER}", (to_blob(path), *range_under(path)))
    return ((to_text(location), to_text(named)) for location, named in rows)


def forget(db: Database, locations: Iterable[str]) -> None:
    """Let these pictures be indexed again."""
    db.connection.executemany("DELETE FROM removed WHERE location = ?", [(to_blob(path),) for path in locations])


def rewrite_paths(db: Database, folder: str, rewrite: Callable[[str], str]) -> None:
    """Follow a folder to its new place."""
    pictures = list(read_removed(db, folder))
    forget(db, (location for location, _ in pictures))
    keep_out(db, ((rewrite(location), rewrite(named)) for location, named in pictures))
