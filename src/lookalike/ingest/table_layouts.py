"""Keep a table's layout with its source, and let its items follow when their ids are found in another way."""

from lookalike.filtering.money import same_currency
from lookalike.filtering.text import fold
from lookalike.ingest.planning import Scan
from lookalike.progress import count, log
from lookalike.store import items
from lookalike.store.database import Database
from lookalike.store.renaming import rename_items
from lookalike.store.sources import read_sources


def adopt_layout(db: Database, scan: Scan) -> None:
    """Give a scan's source the layout and the roles of its table. It goes before the source gets the table's columns.

    A delta leaves those of a known source as they are, and renames only items whose ids are their paths.
    """
    source = scan.source
    report = scan.report
    if report.layout is None:
        return
    _warn_of_other_currencies(db, scan)
    may_have_path_ids = "id" not in source.roles
    if report.has_new_ids and items.has_items(db) and (scan.is_complete or may_have_path_ids):
        renamed = rename_items(db, source.id, only_path_ids=not scan.is_complete)
        if renamed:
            message = "%s: the ids now come from the column %s, which changes those of %s. Nothing is embedded again"
            log.warning(message, source.name, report.roles["id"], count(renamed, "item"))
    if scan.is_complete or not (source.layout or source.columns):
        source.layout = report.layout
        source.roles = report.roles


def _warn_of_other_currencies(db: Database, scan: Scan) -> None:
    """Warn if another source has a column of this table's prices in another currency."""
    currencies = {fold(name): column.currency for name, column in scan.report.columns.items() if column.currency}
    for other in read_sources(db) if currencies else ():
        for name, column in other.columns.items():
            currency = currencies.get(fold(name))
            if other.id != scan.source.id and currency and not same_currency(currency, column.currency or currency):
                message = (
                    "%s: %s is in %s, and in %s in %s. They are compared as plain numbers, so filter by source too"
                )
                log.warning(message, scan.source.name, name, currency, column.currency, other.name)
