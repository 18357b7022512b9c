"""Where a collection's items come from."""

import json
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from lookalike.errors import CollectionError, suggestion
from lookalike.filtering.conditions import Column, fold
from lookalike.sources.locations import resolved
from lookalike.store.database import Database, to_blob, to_json, to_text
from lookalike.store.items import remove_items


@dataclass
class Source:
    id: int
    name: str  # the user's, else the location
    kind: str  # folder, table, files (pictures named one by one), records (from Python), shards or vectors
    location: str | None
    options: dict[str, Any] = field(default_factory=dict)
    columns: dict[str, Column] = field(default_factory=dict)
    drives: list[str] = field(default_factory=list)
    appended_to: str | None = None  # the stamp of the table's file when a delta came on top of it
    fingerprint: str | None = None  # of the model that the user named for a file of ready vectors
    shards: list[str] | None = None  # those that were named one by one; None for all in the folder


def read_sources(db: Database) -> list[Source]:
    sources = []
    for number, name, kind, location, text in db.execute("SELECT * FROM sources ORDER BY id"):
        settings = json.loads(text)
        settings["columns"] = {name: Column(**column) for name, column in settings["columns"].items()}
        sources.append(Source(number, to_text(name), kind, location and to_text(location), **settings))
    return sources


def save_source(db: Database, source: Source) -> None:
    settings = asdict(source)
    number, name, kind, location = (settings.pop(key) for key in ("id", "name", "kind", "location"))
    values = (number, to_blob(name), kind, location and to_blob(location), to_json(settings))
    db.execute("INSERT OR REPLACE INTO sources VALUES (?, ?, ?, ?, ?)", values)


def find_source(db: Database, name: str) -> Source:
    """By its name, or by its location as spelt from the current folder."""
    sources = read_sources(db)
    by_name = (source for source in sources if source.name == name)
    by_place = (source for source in sources if source.location == resolved(name))
    if source := next(by_name, None) or next(by_place, None):
        return source
    names = [source.name for source in sources]
    raise CollectionError(f"there is no source {name!r}; `lookalike info` lists them.{suggestion(name, names)}")


def listings_folder(folder: str, source: int) -> Path:
    """Where the contents of a source's shards are noted. They can always be listed again."""
    return Path(folder, "shards", str(source))


def drop_source(db: Database, source: int) -> int:
    """With its items. Returns how many those were."""
    removed = remove_items(db, "source = ?", (source,))
    db.execute("DELETE FROM sources WHERE id = ?", (source,))
    shutil.rmtree(listings_folder(db.folder, source), ignore_errors=True)
    return removed


def merged_columns(sources: list[Source]) -> dict[str, Column]:
    """All sources' columns. One that they give different types is text."""
    spellings: dict[str, str] = {}
    merged: dict[str, Column] = {}
    for source in sources:
        for name, column in source.columns.items():
            name = spellings.setdefault(fold(name), name)
            first = merged.setdefault(name, column)
            if first.type != column.type:
                reason = f"it is {column.type} in {source.name} and {first.type} in another source"
                merged[name] = Column("text", why_text=column.why_text or first.why_text or reason)
    return merged
