"""Looking through a collection with no query: its items in order, and the values that its columns have."""

from typing import Any

import numpy as np

from lookalike.filtering.conditions import Column, fold
from lookalike.indexes.listings import Listing
from lookalike.results import Facet
from lookalike.store.database import Database
from lookalike.store.items import read_items

MAX_CHOICES = 300  # a column with more distinct values than this is no use as a list to pick from


def facet(db: Database, listing: Listing, name: str, column: Column) -> Facet:
    counts: dict[Any, int] = {}
    examples: dict[Any, int] = {}
    is_range, is_listed = column.type in ("number", "date"), True
    for postings, keys, alive in listing.columns(name):
        is_alive = np.ones(len(postings.rows), bool) if alive is None else alive[postings.rows]
        living = np.flatnonzero(is_alive)
        starts = living.searchsorted(postings.starts)
        places = np.flatnonzero(np.diff(starts))
        is_listed &= is_range or len(places) <= MAX_CHOICES
        for place in places[[0, -1]] if is_range and len(places) else places[: MAX_CHOICES * is_listed]:
            value = postings.values[place]
            counts[value] = counts.get(value, 0) + int(starts[place + 1] - starts[place])
            examples[value] = int(keys[postings.rows[living[starts[place]]]])
    if is_range:
        return Facet(name, column.type, [], min(counts, default=None), max(counts, default=None))
    found = read_items(db, list(examples.values())) if is_listed else {}

    def spelling(value: Any) -> str:
        """The index has the values in lower case, and an item has them as they were written."""
        own = next(cell for title, cell in found[examples[value]].metadata.items() if fold(title) == fold(name))
        return next(
            (one for one in (own if isinstance(own, list) else [own]) if isinstance(one, str) and fold(one) == value),
            str(value),
        )

    commonest = sorted(counts, key=lambda value: -counts[value]) if is_listed else []
    return Facet(name, column.type, [(spelling(value), counts[value]) for value in commonest], None, None)
