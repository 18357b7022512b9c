"""A retrieval task as plain arrays: its queries, its gallery, and which pairs of them are correct."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lookalike.metrics import Integers

IMAGE_TO_IMAGE = "image-to-image"
TEXT_TO_IMAGE = "text-to-image"
IMAGE_TO_TEXT = "image-to-text"
TASKS = (IMAGE_TO_IMAGE, TEXT_TO_IMAGE, IMAGE_TO_TEXT)


def encode_labels(values: Iterable[Hashable]) -> Integers:
    """Number the distinct values from 0, in the order in which they appear. The empty text gets -1."""
    numbers: dict[Hashable, int] = {"": -1}
    return np.fromiter((numbers.setdefault(value, len(numbers) - 1) for value in values), np.int64)


class Pairs(NamedTuple):
    """Pairs of a query and a gallery item, as two arrays of equal length."""

    queries: Integers  # positions among the queries that were asked about
    items: Integers  # positions in the gallery


@dataclass(frozen=True)
class Relation:
    """Links each query to the gallery items of its group, without listing the pairs."""

    query_groups: Integers  # (queries,), or -1 for none
    items: Integers  # positions in the gallery, sorted by their groups
    item_groups: Integers

    @classmethod
    def of(cls, query_groups: Integers, item_groups: Integers, items: Integers | None = None) -> "Relation":
        """Link by equal group numbers. Where an item is in several groups, `items` says which each number is for."""
        order = np.argsort(item_groups, kind="stable")
        order = order[item_groups[order] >= 0]
        return cls(query_groups, order if items is None else items[order], item_groups[order])

    def sizes(self, queries: Integers) -> Integers:
        """Return how many items each of these queries is linked to."""
        groups = self.query_groups[queries]
        return self.item_groups.searchsorted(groups, "right") - self.item_groups.searchsorted(groups)

    def pairs(self, queries: Integers) -> Pairs:
        """List the links of these queries, query after query."""
        sizes = self.sizes(queries)
        starts = self.item_groups.searchsorted(self.query_groups[queries])
        return Pairs(np.repeat(np.arange(len(queries)), sizes), self.items[_concatenate_ranges(starts, sizes)])


@dataclass(frozen=True)
class Task:
    """Queries to rank a gallery for. Its methods take positions in `queries`, and give positions in `gallery`."""

    name: str
    description: str
    label: str | None  # the column that says what is correct, or None where captions do
    queries: Integers  # rows of the query side's vectors
    gallery: Integers  # rows of the gallery side's vectors
    pictures: Integers  # for each query, the dataset's row that it comes from
    correct: Relation
    ignored: tuple[Relation, ...] = ()  # left out of a query's ranking

    def ignored_pairs(self, queries: Integers) -> Pairs:
        """List the pairs that are left out of these queries' rankings. A pair may come more than once."""
        none = Pairs(np.zeros(0, np.int64), np.zeros(0, np.int64))
        listed = [none, *(relation.pairs(queries) for relation in self.ignored)]
        return Pairs(
            queries=np.concatenate([pairs.queries for pairs in listed]),
            items=np.concatenate([pairs.items for pairs in listed]),
        )

    def correct_pairs(self, queries: Integers) -> Pairs:
        """List these queries' correct matches that are not ignored, query after query."""
        correct = self.correct.pairs(queries)
        is_ignored = np.isin(self._flatten(correct), self._flatten(self.ignored_pairs(queries)), kind="sort")
        return Pairs(correct.queries[~is_ignored], correct.items[~is_ignored])

    def correct_items(self, query: int) -> Integers:
        """Return one query's correct matches."""
        return self.correct_pairs(np.array([query])).items

    def _flatten(self, pairs: Pairs) -> Integers:
        """Return each pair's position in a flattened (queries, gallery) matrix."""
        return pairs.queries * len(self.gallery) + pairs.items


def _concatenate_ranges(starts: Integers, lengths: Integers) -> Integers:
    """Return the ranges from each start, one after the other. Starts 5 and 0 with lengths 2 and 1 give 5, 6, 0."""
    offsets = np.cumsum(lengths) - lengths
    return np.asarray(np.repeat(starts - offsets, lengths) + np.arange(lengths.sum()))
