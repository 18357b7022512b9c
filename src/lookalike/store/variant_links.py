"""Which pictures show which variants, as arrays that take a mask of variants to a mask of items."""

import hashlib
from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lookalike.store.postings import find_rows, load_arrays, save_arrays
from lookalike.store.products import assign_pictures, gallery_stands_for_all
from lookalike.store.variants import ProductOutline

_Numbers: TypeAlias = NDArray[np.int64]
_Mask: TypeAlias = NDArray[np.bool_]

_ELSEWHERE = -1  # the row of a picture that is not among the items


@dataclass(frozen=True)
class VariantLinks:
    """The variants of some items' products, in the order of their keys, and all the pictures of those products.

    Products, pictures and groups of variants are numbered from 0. A link joins a group to a picture that shows it.
    """

    variant_keys: _Numbers
    variant_products: _Numbers
    variant_groups: _Numbers
    link_groups: _Numbers
    link_pictures: _Numbers
    picture_products: _Numbers
    picture_rows: _Numbers  # among the items
    picture_is_owned: _Mask

    @classmethod
    def build(cls, keys: _Numbers, products: Iterable[ProductOutline]) -> Self:
        """Link the products' variants to the items with these sorted keys."""
        columns: dict[str, array[int]] = defaultdict(lambda: array("q"))
        group_count = 0
        for number, product in enumerate(products):
            first_picture = len(columns["picture_keys"])
            variant_groups, group_pictures, owned = assign_pictures(product.item_keys, product.own_pictures)
            columns["variant_keys"].extend(product.variant_keys)
            columns["variant_products"].extend([number] * len(variant_groups))
            columns["variant_groups"].extend([group_count + group for group in variant_groups])
            for pictures in group_pictures:
                columns["link_groups"].extend([group_count] * len(pictures))
                columns["link_pictures"].extend([first_picture + picture for picture in pictures])
                group_count += 1
            columns["picture_keys"].extend(product.item_keys.values())
            columns["picture_products"].extend([number] * len(product.item_keys))
            columns["picture_is_owned"].extend([picture in owned for picture in range(len(product.item_keys))])

        def column(name: str) -> _Numbers:
            return np.array(columns[name], np.int64)

        rows, is_found = find_rows(keys, column("picture_keys"))
        picture_rows = np.full(len(is_found), _ELSEWHERE)
        picture_rows[is_found] = rows
        order = np.argsort(column("variant_keys"))
        return cls(
            variant_keys=column("variant_keys")[order],
            variant_products=column("variant_products")[order],
            variant_groups=column("variant_groups")[order],
            link_groups=column("link_groups"),
            link_pictures=column("link_pictures"),
            picture_products=column("picture_products"),
            picture_rows=picture_rows,
            picture_is_owned=column("picture_is_owned") > 0,
        )

    def __len__(self) -> int:
        return len(self.variant_keys)

    @cached_property
    def digest(self) -> str:
        """What tells these variants from others, so that a column is read only beside those that it was made for."""
        return hashlib.sha256(self.variant_keys.tobytes()).hexdigest()

    def of_products(self, items: _Mask) -> _Mask:
        """Return for each variant whether any of its product's items is in the mask."""
        in_mask = self._here[items[self._rows]]
        return _any_by(self.picture_products[in_mask], self._product_count)[self.variant_products]

    def apply(self, variants: _Mask, items: _Mask) -> _Mask:
        """Change a mask of items, so that it has those with variants if they show one that is in `variants`."""
        pictures, galleries = self._shown(variants)
        pictures |= galleries[self.picture_products] & ~self.picture_is_owned
        items[self._rows] = pictures[self._here]
        return items

    def showing_rows(self, variants: _Mask, items: _Mask) -> _Numbers:
        """Return for each variant in a mask the row of an item in `items` that shows it, and else a negative number."""
        is_wanted = np.zeros(len(self.picture_rows), bool)
        is_wanted[self._here] = items[self._rows]

        _, galleries = self._shown(variants)
        in_gallery = is_wanted & galleries[self.picture_products] & ~self.picture_is_owned
        product_rows = np.full(self._product_count, _ELSEWHERE)
        product_rows[self.picture_products[in_gallery]] = self.picture_rows[in_gallery]

        links = np.flatnonzero(is_wanted[self.link_pictures])
        group_rows = np.full(self._group_count, _ELSEWHERE)
        group_rows[self.link_groups[links]] = self.picture_rows[self.link_pictures[links]]

        rows = group_rows[self.variant_groups]
        rows = np.where(rows == _ELSEWHERE, product_rows[self.variant_products], rows)
        return np.where(variants, rows, _ELSEWHERE)

    def save(self, path: Path, sequence: int) -> None:
        """Write it to a file, if that can be done."""
        save_arrays(path, sequence, {field.name: getattr(self, field.name) for field in fields(self)})

    @classmethod
    def load(cls, path: Path, sequence: int) -> Self | None:
        """Read it from a file, unless that is absent, damaged, or from a later state than the reader's `sequence`."""
        arrays = load_arrays(path, sequence, [field.name for field in fields(cls)])
        return cls(*arrays) if arrays else None

    def _shown(self, variants: _Mask) -> tuple[_Mask, _Mask]:
        """Return which pictures are assigned a variant in the mask, and which products' galleries stand for all."""
        passing = np.flatnonzero(variants)
        groups = _any_by(self.variant_groups[passing], self._group_count)
        pictures = _any_by(self.link_pictures[groups[self.link_groups]], len(self.picture_rows))
        failing = np.bincount(self.picture_products[self.picture_is_owned & ~pictures], minlength=self._product_count)
        counts = np.bincount(self.variant_products[passing], minlength=self._product_count)
        return pictures, gallery_stands_for_all(failing, counts, self._variant_counts)

    @cached_property
    def _here(self) -> _Numbers:
        """The pictures that are among the items."""
        return np.flatnonzero(self.picture_rows != _ELSEWHERE)

    @cached_property
    def _rows(self) -> _Numbers:
        return self.picture_rows[self._here]

    @cached_property
    def _variant_counts(self) -> _Numbers:
        return np.bincount(self.variant_products)

    @property
    def _product_count(self) -> int:
        return len(self._variant_counts)

    @property
    def _group_count(self) -> int:
        return int(self.link_groups[-1]) + 1


def _any_by(numbers: _Numbers, size: int) -> _Mask:
    mask = np.zeros(size, bool)
    mask[numbers] = True
    return mask
