"""Ordering a selection by a column, with one item for each product or group."""

import heapq
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from lookalike.filtering.columns import Field
from lookalike.indexes.protocol import Rows
from lookalike.search.cells import Cells, read_cells
from lookalike.search.products import Labels
from lookalike.search.selection import Selection
from lookalike.search.snapshot import Snapshot


def sorted_rows(snapshot: Snapshot, selection: Selection, field: Field | None, descending: bool) -> Iterator[int]:
    """Yield the selection's rows by their values, once for each value, and then all of them again.

    So an item first comes at its lowest value, or at its highest, and after all others if it has none.
    Among equal values the best match comes first.
    """
    best_first = selection.best_first()
    if field:
        ranks = np.empty_like(best_first)
        ranks[best_first] = np.arange(len(best_first))
        direction = -1 if descending else 1
        parts = read_cells(snapshot, field, selection)
        merged = heapq.merge(*(_in_order(cells, ranks, direction) for cells in parts), reverse=descending)
        yield from (best_first[direction * rank] for *_, rank in merged)
    yield from best_first


def first_of_each(rows: Iterable[int], labels: Labels, count: int) -> list[int]:
    """Return the first row of each label, for so many labels."""

    def firsts() -> Iterator[int]:
        seen = set()
        for row in rows:
            if labels[row] not in seen:
                seen.add(labels[row])
                yield row

    return list(itertools.islice(firsts(), count))


def _in_order(cells: Cells, ranks: Rows, direction: int) -> Iterator[tuple[bool, Any, int]]:
    """Yield for each cell what it is ordered by: whether its value is a text, that value, and its item's rank."""
    size = len(ranks)
    for packed in np.sort(direction * cells.places * size + ranks[cells.rows]):
        place, rank = divmod(int(packed), size)
        value = cells.values[direction * place]
        yield isinstance(value, str), value, direction * rank
