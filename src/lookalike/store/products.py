"""A product as its pictures and its variants, and the rule for which picture shows which variant.

A product is all the items with one id in one source. A column is its pictures' or its variants', never both's.
"""

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple, Self, TypeAlias

from lookalike.filtering.variants import common_columns, pool, varying_columns
from lookalike.sources.entries import Variant
from lookalike.store.encoding import to_blob, to_json, to_text

Picture: TypeAlias = tuple[str, str]  # an item's location and box
Metadata: TypeAlias = dict[str, Any]

NO_PICTURES = "[]"


class ProductName(NamedTuple):
    """What the items of one product share."""

    id: bytes
    source: int


@dataclass(frozen=True)
class ShownVariants:
    """The variants that one picture shows, among those that pass a filter."""

    variants: list[Metadata]

    @cached_property
    def pooled(self) -> Metadata:
        """Their columns, with a list wherever their values differ."""
        return pool(self.variants)

    @cached_property
    def varying(self) -> set[str]:
        """The columns in which they differ."""
        return varying_columns(self.variants)


class StoredVariant(NamedTuple):
    """A variant as the store keeps it. With all its product's columns too, it is a row of a table."""

    sku: str
    metadata: Metadata
    pictures: tuple[Picture, ...]  # its own

    def as_listed(self) -> Variant:
        """Return it as a source gives it."""
        return Variant(self.sku, self.metadata, tuple(location for location, _ in self.pictures))

    def encode(self) -> tuple[bytes, str, str]:
        """Return its SKU, pictures and metadata as they are stored."""
        return to_blob(self.sku), encode_pictures(self.pictures), to_json(self.metadata)


@dataclass
class Product:
    """The metadata of each of a product's pictures, and its variants."""

    pictures: dict[Picture, Metadata]
    variants: list[StoredVariant]

    @classmethod
    def decode(cls, pictures: Iterable[tuple[bytes, str, str]], variants: Iterable[tuple[bytes, str, str]]) -> Self:
        """Make it from the store's rows of location, box and metadata, and of SKU, metadata and own pictures."""
        return cls(
            {(to_text(location), box): json.loads(metadata) for location, box, metadata in pictures},
            [
                StoredVariant(to_text(sku), json.loads(metadata), decode_pictures(own))
                for sku, metadata, own in variants
            ],
        )

    @classmethod
    def from_rows(
        cls,
        rows: Sequence[StoredVariant],
        variant_columns: Collection[str] = (),
        *,
        has_variants: bool = False,
        is_whole: bool = False,
    ) -> Self:
        """Make a product of rows that differ. They are variants if it `has_variants`, or if they share pictures.

        The product gets the columns that all rows agree on, but for `variant_columns`. If the rows are the whole
        product and each names all its pictures, those are its gallery and no variant's own.
        """
        named = [picture for row in rows for picture in row.pictures]
        distinct = dict.fromkeys(named)
        if len(distinct) == len(named) and all(row.pictures for row in rows) and not has_variants:
            return cls({picture: row.metadata for row in rows for picture in row.pictures}, [])
        common = common_columns([row.metadata for row in rows])
        for name in variant_columns:
            common.pop(name, None)
        is_gallery = is_whole and len(named) == len(distinct) * len(rows)
        variants = [
            StoredVariant(sku, without(metadata, common), () if is_gallery else pictures)
            for sku, metadata, pictures in rows
        ]
        return cls(dict.fromkeys(distinct, common), variants)

    @property
    def variant_columns(self) -> set[str]:
        """The columns in which any variant has a value."""
        return set().union(*(variant.metadata for variant in self.variants))


def without(metadata: Metadata, names: Collection[str]) -> Metadata:
    """Return the metadata less some columns."""
    return {name: value for name, value in metadata.items() if name not in names}


def encode_pictures(pictures: Sequence[Picture]) -> str:
    """Return a variant's own pictures as they are stored."""
    return to_json(pictures) if pictures else NO_PICTURES


def decode_pictures(stored: str) -> tuple[Picture, ...]:
    """Read what `encode_pictures` gave."""
    return () if stored == NO_PICTURES else tuple((location, box) for location, box in json.loads(stored))


class PictureAssignment(NamedTuple):
    """Which of a product's pictures show which of its variants. Pictures are numbered by their order.

    Variants that are shown by the same pictures form a group, so nothing here grows with pictures times variants.
    """

    variant_groups: list[int]
    group_pictures: list[tuple[int, ...]]
    owned: set[int]  # the pictures that are some variant's own. The others are the product's gallery


def assign_pictures(pictures: Iterable[Picture], own_pictures: Sequence[str]) -> PictureAssignment:
    """Assign a product's pictures to its variants, whose own are given as they are stored.

    A variant is shown by its own pictures. With none that is indexed it is shown by the gallery, or else by the first
    picture, so the pictures must be in the order in which they were listed.
    """
    numbers = {picture: number for number, picture in enumerate(pictures)}
    indexed = {
        stored: tuple(numbers[picture] for picture in decode_pictures(stored) if picture in numbers)
        for stored in dict.fromkeys(own_pictures)
    }
    owned: set[int] = set().union(*indexed.values())
    gallery = tuple(number for number in numbers.values() if number not in owned) or tuple(numbers.values())[:1]
    groups: dict[tuple[int, ...], int] = {}
    group_of = {stored: groups.setdefault(own or gallery, len(groups)) for stored, own in indexed.items()}
    return PictureAssignment([group_of[stored] for stored in own_pictures], list(groups), owned)


def shown_variants(
    pictures: Collection[Picture], own_pictures: Sequence[str], variants: Sequence[Metadata], passing: list[int]
) -> Callable[[int], ShownVariants]:
    """Return a function from a picture's number to those that it shows of the variants numbered in `passing`."""
    variant_groups, group_pictures, owned = assign_pictures(pictures, own_pictures)
    members: dict[int, list[int]] = {}
    for number in passing:
        members.setdefault(variant_groups[number], []).append(number)
    picture_groups: list[list[int]] = [[] for _ in pictures]
    for group in members:
        for picture in group_pictures[group]:
            picture_groups[picture].append(group)
    failing = sum(not picture_groups[picture] for picture in owned)
    gallery_shows_all = gallery_stands_for_all(failing, len(passing), len(variants))

    @cache  # so that pictures which show the same variants share one result
    def of_groups(groups: tuple[int, ...], and_all_others: bool) -> ShownVariants:
        numbers = sorted(number for group in groups for number in members[group])
        chosen = [variants[number] for number in dict.fromkeys(numbers + passing if and_all_others else numbers)]
        return ShownVariants(chosen)

    return lambda picture: of_groups(tuple(picture_groups[picture]), gallery_shows_all and picture not in owned)


def gallery_stands_for_all(failing_own_pictures: Any, passing_variants: Any, variants: Any) -> Any:
    """Return whether a product's gallery shows its passing variants that have pictures of their own, too.

    It does not under a filter that rules out one of those pictures, since the gallery may show the same thing, nor
    under one that singles out a variant. The arguments are counts, or arrays of counts.
    """
    return (failing_own_pictures == 0) & ((passing_variants > 1) | (passing_variants == variants))
