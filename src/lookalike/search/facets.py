"""Facets: the values that a column has, with their counts, or its range."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lookalike.filtering.columns import Field, Value
from lookalike.filtering.text import fold
from lookalike.results import Facet
from lookalike.store.database import Database
from lookalike.store.items import StoredItem, read_items
from lookalike.store.postings import ColumnPart

MAX_CHOICES = 300  # a column with more distinct values than this is no use as a list to pick from


class _Histogram(NamedTuple):
    """The values that a part's living rows have, in order."""

    places: NDArray[np.int64]  # among the part's values
    counts: NDArray[np.int64]
    example_keys: NDArray[np.int64]  # of an item that has each


def build_facet(db: Database, field: Field, parts: Iterable[ColumnPart]) -> Facet:
    """Return the range of a number or date column, or else the commonest values. Call it within a transaction."""
    if field.column.type in ("number", "date"):
        ends = [value for part in parts for value in _extremes(part, field)]
        return Facet(field.name, field.column.type, [], min(ends, default=None), max(ends, default=None))
    return Facet(field.name, field.column.type, _count_values(db, field, parts), None, None)


def _extremes(part: ColumnPart, field: Field) -> list[Value]:
    start, end = part.postings.dates if field.column.type == "date" else part.postings.numbers
    places = _histogram(part).places
    places = places[(start <= places) & (places < end)]
    return [part.values[places[0]], part.values[places[-1]]] if len(places) else []


def _count_values(db: Database, field: Field, parts: Iterable[ColumnPart]) -> list[tuple[str, int]]:
    counts: Counter[Value] = Counter()
    example_keys: dict[Value, int] = {}
    for part in parts:
        histogram = _histogram(part)
        if len(histogram.places) > MAX_CHOICES:
            return []
        for place, count, key in zip(*histogram, strict=True):
            counts[part.values[place]] += int(count)
            example_keys[part.values[place]] = int(key)
    examples = read_items(db, list(example_keys.values()))
    return [(_as_written(value, examples[example_keys[value]], field), count) for value, count in counts.most_common()]


def _histogram(part: ColumnPart) -> _Histogram:
    rows = part.postings.rows
    starts = part.postings.starts
    if part.alive is not None:
        living = np.flatnonzero(part.alive[rows])
        rows = rows[living]
        starts = living.searchsorted(starts)
    counts = np.diff(starts)
    places = np.flatnonzero(counts)
    return _Histogram(places, counts[places], part.keys[rows[starts[places]]])


def _as_written(value: Value, item: StoredItem, field: Field) -> str:
    """Postings have the values folded, and an item has them as they were written."""
    for name in field.spellings:
        cell = item.metadata.get(name)
        for written in cell if isinstance(cell, list) else [cell]:
            if isinstance(written, str) and fold(written) == value:
                return written
    return str(value)
