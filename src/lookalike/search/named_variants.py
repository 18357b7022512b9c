"""Narrowing a selection to the variants that a query's words name.

"Black caps, cheapest first" must go by a cap's black variant, though its grey one is cheaper.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lookalike.filtering.columns import Field, Value
from lookalike.filtering.tree import ValueIn
from lookalike.search.cells import read_cells
from lookalike.search.keyword_hits import KeywordHits, TermHit
from lookalike.search.products import ProductLabels, distinct
from lookalike.search.selection import Selection, Subset
from lookalike.search.snapshot import Snapshot

_MAX_COLUMNS = 4  # each may double the number of subsets
_MAX_VALUES = 5000  # of a column within the selection. With more, it holds codes, not colours or sizes


def with_named_variants(
    snapshot: Snapshot, products: ProductLabels, selection: Selection, hits: KeywordHits | None
) -> Selection:
    """Return the selection with only the named variants of each product that has any. No product is lost."""
    terms_by_column: dict[str, list[TermHit]] = {}
    for term in hits.terms if hits else ():
        if term.field.of_variants:
            terms_by_column.setdefault(term.field.name, []).append(term)
    if not terms_by_column or not len(selection.keys):
        return selection
    subsets = selection.subsets
    for name, terms in list(terms_by_column.items())[:_MAX_COLUMNS]:
        field = snapshot.schema.field(name)
        if values := _named_values(snapshot, field, selection, terms):
            named = ValueIn(field, values)
            subsets = [part for subset in subsets for part in _split(snapshot, products, subset, named)]
    kept = np.concatenate([subset.keys for subset in subsets])
    return replace(selection.without(~np.isin(selection.keys, kept)), narrowed=subsets)


def _named_values(
    snapshot: Snapshot, field: Field, selection: Selection, terms: Sequence[TermHit]
) -> tuple[Value, ...]:
    """Return the selection's values that have the most of the words, so "navy blue" does not name "Light Blue"."""
    values: set[Value] = set()
    for cells in read_cells(snapshot, field, selection):
        places = distinct(cells.places)
        if len(places) > _MAX_VALUES:
            return ()
        values.update(cells.values[place] for place in places.tolist())
    counts = {value: sum(term.is_in(value) for term in terms) for value in values}
    most = max(counts.values(), default=0)
    return tuple(value for value, count in counts.items() if count == most > 0)


def _split(snapshot: Snapshot, products: ProductLabels, subset: Subset, named: ValueIn) -> list[Subset]:
    """Return the pictures that show a named variant, and apart from them those of the products that have none."""
    where = subset.where.narrowed(named)
    shows_one = np.isin(subset.keys, snapshot.index.keys(where))
    labels = products.of(subset.keys)
    has_none = ~np.isin(labels, labels[shows_one])
    parts = [Subset(subset.keys[shows_one], where), Subset(subset.keys[has_none], subset.where)]
    return [part for part in parts if len(part.keys)]
