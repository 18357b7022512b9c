"""What listing any source gives: its entries, and a report."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lookalike.filtering.columns import Column
from lookalike.results import Skipped


class Variant(NamedTuple):
    """One of the forms in which a product is sold, such as a size in a colour."""

    sku: str  # empty if it has none
    metadata: dict[str, Any]
    locations: tuple[str, ...] = ()  # of its own pictures, which are among its product's entries


class Entry(NamedTuple):
    """One picture, or one box in it, as a source names it."""

    id: str
    location: str  # an absolute path or a URL
    metadata: dict[str, Any]
    box: str = ""
    captions: tuple[str, ...] = ()
    row: int | None = None  # in a table, from 1
    variants: tuple[Variant, ...] = ()  # all of its product's, on one of the product's entries
    sku: str = ""  # of the variant that its row stands for, if the table has a column for that beside the id
    has_picture: bool = True  # without one, its row is one more variant, or a delta's change


@dataclass
class ListingReport:
    """What listing a source shows besides its entries. It is complete once they have all been read."""

    columns: dict[str, Column] = field(default_factory=dict)
    skipped: list[Skipped] = field(default_factory=list)
    skipped_ids: set[str] = field(default_factory=set)  # products that are still listed, in unusable rows
    passed_over: Counter[str] = field(default_factory=Counter)  # files that are not pictures, by extension
    passed_over_folders: dict[str, None] = field(default_factory=dict)  # an ordered set
    excluded: int = 0  # files and folders that the source's patterns match
    removed: set[str] = field(default_factory=set)  # pictures that were found, and stay out since `remove`
    unsure: dict[str, str] = field(default_factory=dict)  # path: why pictures at or under it may still exist
    drives: set[str] = field(default_factory=set)  # folders that are, or last were, mount points
    layout: str | None = None  # of a table, by its name: "plain", "shopify"
    roles: dict[str, str] = field(default_factory=dict)  # the names of the columns with the id, title, price and so on
    odd_cells: list[Skipped] = field(default_factory=list)  # they do not fit their columns' types, and have no value
    has_new_ids: bool = False  # whether the ids are found in another way than those of the source's stored items

    def add_unreadable(self, location: str, reason: str) -> None:
        """Report a file or folder as skipped, and keep what was indexed there."""
        self.unsure[location] = f"cannot be read ({reason})"
        self.skipped.append(Skipped(location, reason))
