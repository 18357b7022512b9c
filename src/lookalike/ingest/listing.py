"""The entries of a scan, whatever its kind, each with the stamp of its file."""

import functools
import os
from collections.abc import Iterable, Iterator
from typing import Any

from lookalike.images.formats import is_object, is_url
from lookalike.ingest.planning import Scan
from lookalike.sources import buckets, folders, locations, shards
from lookalike.sources.contents import stamp_of
from lookalike.sources.entries import Entry, Findings
from lookalike.sources.tables.cells import picture_file
from lookalike.sources.tables.entries import read_table
from lookalike.sources.tables.options import TableOptions
from lookalike.store.database import Database, to_text
from lookalike.store.items import keep_picture
from lookalike.store.schema import KEPT_PICTURES
from lookalike.store.sources import listings_folder
from lookalike.store.staging import URL_STAMP


def stamped_entries(db: Database, scan: Scan) -> Iterator[tuple[Entry, str | None]]:
    kept = os.path.join(db.folder, KEPT_PICTURES, "")
    if scan.source.kind == "files" and scan.target is None:
        stored = db.execute("SELECT location FROM items WHERE source = ?", (scan.source.id,)).fetchall()
        scan.target = _still_there((to_text(location) for (location,) in stored), scan.findings)
    for entry, stamp in list_scan(scan, db.folder):
        if entry.location.startswith(kept):  # stored as seen from the collection, which may be moved
            name, location = (text.replace(kept, f"{KEPT_PICTURES}/") for text in entry[:2])
            entry = entry._replace(id=name, location=location)
        yield entry, stamp


def list_scan(scan: Scan, folder: str) -> Iterator[tuple[Entry, str | None]]:
    answering: set[str] = set()
    for entry, listed in _entries(folder, scan):
        if not listed and is_object(entry.location) and (store := entry.location.partition(":")[0]) not in answering:
            buckets.check_store(entry.location)  # one that is down fails its source now, before anything changes
            answering.add(store)
        yield entry, listed or (URL_STAMP if is_url(entry.location) else stamp_of(entry.location))


def _entries(folder: str, scan: Scan) -> Iterator[tuple[Entry, str | None]]:
    """With the stamps that listing them gives for free."""
    source, findings = scan.source, scan.findings
    if source.kind == "shards":
        return _shard_entries(folder, scan)
    if source.kind in ("table", "records"):

        def keep(picture: Any) -> str:
            return keep_picture(folder, *picture_file(picture))

        options = TableOptions(**source.options)
        rows = read_table(scan.target, options, findings, keep, source.columns, not scan.is_complete)
        return ((entry, None) for entry in rows)
    findings.columns |= folders.COLUMNS
    if isinstance(scan.target, str):
        found = folders.files(scan.target, source.location or "", findings, source.drives, leave_out=folder)
        return ((folders.entry(path, source.location), stamp) for files in found for path, stamp in files)
    return ((folders.entry(path, source.location), None) for path in scan.target)


def _shard_entries(folder: str, scan: Scan) -> Iterator[tuple[Entry, str | None]]:
    source, findings = scan.source, scan.findings
    if isinstance(scan.target, str):
        found = shards.find(scan.target, source.location or "", findings, source.drives)
    else:
        named = scan.target or _still_there(source.shards or (), findings)
        found = {shard: locations.current_stamp(shard) or "" for shard in named}
    listings, options = shards.Listings(listings_folder(folder, source.id)), TableOptions(**source.options)
    is_whole = scan.is_complete and not scan.parts
    yield from shards.read_shards(source.name, found, listings, options, findings, source.columns, not is_whole)
    if is_whole and found:
        listings.keep_only(found)


def _still_there(paths: Iterable[str], findings: Findings) -> Iterator[str]:
    """Of the files that were named one by one. One is gone only if its folder shows other things."""
    shows_something = functools.cache(folders.shows_something)
    for path in paths:
        if locations.kind_of(path):
            yield path
        elif not shows_something(os.path.dirname(path)):
            findings.unsure[os.path.dirname(path)] = "is empty or cannot be read"
