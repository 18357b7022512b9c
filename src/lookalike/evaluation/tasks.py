"""A retrieval task as plain arrays: which rows ask, which may answer, and which answers are correct."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np

from lookalike.metrics import Integers

TASKS = ("image-to-image", "text-to-image", "image-to-text")


def codes(values: Iterable[Hashable]) -> Integers:
    """A number for each distinct value, and -1 for the empty text."""
    numbers: dict[Hashable, int] = {"": -1}
    return np.fromiter((numbers.setdefault(value, len(numbers) - 1) for value in values), np.int64)


def spans(starts: Integers, lengths: Integers) -> Integers:
    """The ranges from each start, one after the other."""
    return np.asarray(np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum()))


@dataclass(frozen=True)
class Relation:
    """Links each query to the gallery items of its group, without listing the pairs."""

    groups: Integers  # (queries,), or -1 for none
    members: Integers  # places in the gallery, sorted by their groups
    member_groups: Integers

    @classmethod
    def of(cls, groups: Integers, member_groups: Integers, members: Integers | None = None) -> "Relation":
        order = np.argsort(member_groups, kind="stable")
        order = order[member_groups[order] >= 0]
        return cls(groups, order if members is None else members[order], member_groups[order])

    def sizes(self, queries: Integers) -> Integers:
        groups = self.groups[queries]
        return self.member_groups.searchsorted(groups, "right") - self.member_groups.searchsorted(groups)

    def pairs(self, queries: Integers) -> tuple[Integers, Integers]:
        """Places among `queries`, and places in the gallery."""
        sizes = self.sizes(queries)
        starts = self.member_groups.searchsorted(self.groups[queries])
        return np.repeat(np.arange(len(queries)), sizes), self.members[spans(starts, sizes)]


@dataclass(frozen=True)
class Task:
    name: str
    description: str
    label: str | None  # the column that says what is correct
    queries: Integers  # rows of the query side's vectors
    gallery: Integers  # rows of the gallery side's vectors
    pictures: Integers  # for each query, the dataset's row that it comes from
    correct: Relation
    ignored: tuple[Relation, ...] = ()  # left out of a query's ranking

    def pairs(self, queries: Integers) -> tuple[Integers, Integers]:
        """The correct and the ignored pairs, each as query place * gallery size + gallery place."""

        def keys(relation: Relation) -> Integers:
            places, members = relation.pairs(queries)
            return places * len(self.gallery) + members

        ignored = np.concatenate([np.zeros(0, np.int64), *map(keys, self.ignored)])
        correct = keys(self.correct)
        return correct[~np.isin(correct, ignored, kind="sort")], ignored
