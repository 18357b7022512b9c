"""The entries of a scan, whatever its kind, each with the stamp of its file."""

import os
from collections.abc import Iterator
from typing import Any

from lookalike.collection.scans import Scan
from lookalike.datasets import folders
from lookalike.datasets.cells import picture_file
from lookalike.datasets.contents import stamp_of
from lookalike.datasets.entries import Entry
from lookalike.datasets.options import TableOptions
from lookalike.datasets.tables import read_table
from lookalike.images.formats import is_url
from lookalike.store.database import Database, to_text
from lookalike.store.items import keep_picture
from lookalike.store.schema import KEPT_PICTURES
from lookalike.store.staging import URL_STAMP


def stamped_entries(db: Database, scan: Scan) -> Iterator[tuple[Entry, str | None]]:
    kept = os.path.join(db.folder, KEPT_PICTURES, "")
    for entry in _entries(db, scan):
        stamp = URL_STAMP if is_url(entry.location) else stamp_of(entry.location)
        if entry.location.startswith(kept):  # stored as seen from the collection, which may be moved
            name, location = (text.replace(kept, f"{KEPT_PICTURES}/") for text in entry[:2])
            entry = entry._replace(id=name, location=location)
        yield entry, stamp


def _entries(db: Database, scan: Scan) -> Iterator[Entry]:
    source, findings = scan.source, scan.findings
    if source.kind in ("table", "records"):
        options = TableOptions(**source.options)

        def keep(picture: Any) -> str:
            return keep_picture(db.folder, *picture_file(picture))

        return read_table(scan.target, options, findings, keep, source.columns, not scan.is_complete)
    if isinstance(scan.target, str):
        return folders.walk(scan.target, source.location or "", findings, source.drives, leave_out=db.folder)
    findings.columns |= folders.COLUMNS
    paths = _files_still_there(db, scan) if scan.target is None else scan.target
    return (folders.entry(path, source.location) for path in paths)


def _files_still_there(db: Database, scan: Scan) -> Iterator[str]:
    """Of the pictures that were named one by one. One is gone only if its folder shows other things."""
    for (location,) in db.execute("SELECT location FROM items WHERE source = ?", (scan.source.id,)).fetchall():
        path = to_text(location)
        if os.path.lexists(path):
            yield path
        elif not folders.shows_something(os.path.dirname(path)):
            scan.findings.unsure[os.path.dirname(path)] = "is empty or cannot be read"
