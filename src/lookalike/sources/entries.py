"""The common form of every source."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lookalike.filtering.conditions import Column
from lookalike.results import Skipped


class Entry(NamedTuple):
    """One picture, or one box in it, as a source names it."""

    id: str
    location: str  # an absolute path or a URL
    metadata: dict[str, Any]
    box: str = ""
    captions: tuple[str, ...] = ()
    row: int | None = None


@dataclass
class Findings:
    """What a reader learns besides the entries. It is complete once they have all been read."""

    columns: dict[str, Column] = field(default_factory=dict)
    skipped: list[Skipped] = field(default_factory=list)
    skipped_ids: set[str] = field(default_factory=set)  # products that are still listed, in unusable rows
    passed_over: Counter[str] = field(default_factory=Counter)
    unsure: dict[str, str] = field(default_factory=dict)  # path: why pictures at or under it may still exist
    drives: set[str] = field(default_factory=set)  # folders that are, or last were, another drive's top

    def unreadable(self, place: str, reason: str) -> None:
        """Report it, and keep what was indexed there."""
        self.unsure[place] = f"cannot be read ({reason})"
        self.skipped.append(Skipped(place, reason))
