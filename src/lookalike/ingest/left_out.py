"""What a folder's scan leaves out at the user's wish: what `--exclude` matches, and what `remove` took out."""

from collections.abc import Iterable

from lookalike.ingest.planning import Scan
from lookalike.sources import folders, locations
from lookalike.sources.exclusions import Exclusions
from lookalike.store import items, lookup, removed
from lookalike.store.database import Database


def find_removed(db: Database, scan: Scan) -> None:
    """Tell a folder's scan which pictures stay out of it, and which it asks for again.

    Naming a picture asks for it again. So does naming the folder that was given to `remove`, or one inside that.
    """
    if not isinstance(scan.target, str):
        scan.asked_again = set(scan.target)
        return
    for location, named in removed.read_removed(db, scan.target):
        is_asked_for = scan.is_named and folders.is_under(scan.target, named)
        (scan.asked_again if is_asked_for else scan.removed).add(location)


def apply_wishes(db: Database, scans: Iterable[Scan]) -> int:
    """Remove the items that patterns now exclude, however many, and return their number.

    Forget the removal of the pictures that were asked for again, and of those whose files are gone.
    """
    number = 0
    for scan in scans:
        if scan.source.kind != "folder":
            continue
        removed.forget(db, scan.asked_again)
        if scan.is_complete:
            removed.forget(db, (path for path in scan.removed - scan.report.removed if _was_looked_for(scan, path)))
        if scan.has_new_patterns:
            exclusions = Exclusions(scan.source.location or "", scan.source.exclude)
            stored = lookup.item_locations(db, scan.source.id)
            number += items.remove_items(db, [key for key, location in stored if exclusions.covers(location)])
    return number


def _was_looked_for(scan: Scan, path: str) -> bool:
    is_reached = folders.walk_reaches(scan.source.location or "", path, scan.source.exclude)
    unseen = (scan.report.unsure, scan.report.passed_over_folders)
    return is_reached and not any(step in paths for step in locations.self_and_parents(path) for paths in unseen)
