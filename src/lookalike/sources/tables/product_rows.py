"""Bring together the rows of each product, wherever they stand in the table.

Memory holds a few numbers for each row, which are the hashes of the names by which rows refer to each other.
"""

import itertools
from array import array
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from lookalike.sources.tables.cells import Cell, Row, as_text
from lookalike.sources.tables.column_map import ColumnMap
from lookalike.sources.tables.rows import first_value, split_pairs


def child_options(cell: Cell) -> dict[str, dict[str, str]]:
    """Return the options of each variant in a cell like `sku=A,color=White|sku=B,color=Black`, by its SKU."""
    children = [split_pairs(text) for text in as_text(cell).split("|")] if cell != "" else []
    return {options.pop("sku"): options for options in children if options.get("sku")}


class ProductRows:
    """Groups rows by a key: their product's id, or their parent's name. A parent claims the keys of its variants."""

    def __init__(self, columns: ColumnMap) -> None:
        layout = columns.layout
        self._ids = [position for pattern in layout.ids for position in columns.find(pattern)] or columns.ids
        self._parent = columns.find(layout.parent)
        self._children = columns.find(layout.children)
        self._id = columns.find("id")
        self._sku = columns.find("sku")
        self._keys = array("q")
        self._claimed_keys = array("q")
        self._claimants = array("q")

    def add(self, rows: Iterable[Row]) -> None:
        """Note the next rows of the table."""
        for number, cells in rows:
            parent = as_text(first_value(cells, self._parent))
            name = parent or self._own_name(cells)
            key = hash(name) if name else number
            self._keys.append(key)
            if self._children or (self._parent and not parent):
                for claimed in self._claims(cells):
                    self._claimed_keys.append(hash(claimed))
                    self._claimants.append(key)

    def _own_name(self, cells: Sequence[Cell]) -> str:
        if self._parent and first_value(cells, self._id) != "":
            return f"id:{first_value(cells, self._id)}"
        return as_text(first_value(cells, self._ids))

    def _claims(self, cells: Sequence[Cell]) -> Iterable[str]:
        if self._children:
            return child_options(first_value(cells, self._children))
        return filter(None, [as_text(first_value(cells, self._sku))])

    def __iter__(self) -> Iterator[list[int]]:
        """Yield the indices of each product's rows, with the products in the order of their first rows."""
        keys = np.array(self._keys, np.int64)
        claims = np.unique(np.array([self._claimed_keys, self._claimants], np.int64).T, axis=0)  # (claims, 2)
        first_claims = np.searchsorted(claims[:, 0], keys, "left")
        claim_counts = np.searchsorted(claims[:, 0], keys, "right") - first_claims

        # A row is in the product of each row that claims it, and else in that of its own key.
        copies = np.maximum(claim_counts, 1)
        rows = np.repeat(np.arange(len(keys)), copies)
        products = keys[rows]
        is_claimed = claim_counts[rows] > 0
        copy_numbers = np.arange(len(rows)) - np.repeat(np.cumsum(copies) - copies, copies)
        products[is_claimed] = claims[(first_claims[rows] + copy_numbers)[is_claimed], 1]

        _, first_places, product_numbers = np.unique(products, return_index=True, return_inverse=True)
        places = first_places[product_numbers]
        order = np.argsort(places, kind="stable")
        rows = rows[order]
        starts = np.flatnonzero(np.diff(places[order], prepend=-1, append=-1))
        for start, stop in itertools.pairwise(starts):
            yield rows[start:stop].tolist()
