"""What listing any source gives: its entries, and a report."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lookalike.filtering.columns import Column
from lookalike.results import Skipped


class Entry(NamedTuple):
    """One picture, or one box in it, as a source names it."""

    id: str
    location: str  # an absolute path or a URL
    metadata: dict[str, Any]
    box: str = ""
    captions: tuple[str, ...] = ()
    row: int | None = None  # in a table, from 1


@dataclass
class ListingReport:
    """What listing a source shows besides its entries. It is complete once they have all been read."""

    columns: dict[str, Column] = field(default_factory=dict)
    skipped: list[Skipped] = field(default_factory=list)
    skipped_ids: set[str] = field(default_factory=set)  # products that are still listed, in unusable rows
    passed_over: Counter[str] = field(default_factory=Counter)  # files that are not pictures, by extension
    unsure: dict[str, str] = field(default_factory=dict)  # path: why pictures at or under it may still exist
    drives: set[str] = field(default_factory=set)  # folders that are, or last were, mount points

    def add_unreadable(self, location: str, reason: str) -> None:
        """Report a file or folder as skipped, and keep what was indexed there."""
        self.unsure[location] = f"cannot be read ({reason})"
        self.skipped.append(Skipped(location, reason))
