"""What a query's words found: a keyword score for each item, and the terms that matched."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lookalike.indexes.protocol import Keys, Mask
from lookalike.store.keyword_terms import KeywordField, value_words
from lookalike.store.postings import find_rows

LEVELS = 32  # steps from a score of 0 to 1. Few distinct scores make few tiers to search


class TermHit(NamedTuple):
    """The items that have one of a query's words, or a word that stands for it, in one column."""

    field: KeywordField
    word: str
    is_prefix: bool
    is_whole: bool  # the word is all the words of a value, joined
    rows: NDArray[np.int64]  # sorted places in `KeywordHits.keys`

    @property
    def is_in_name(self) -> bool:
        """Whether the column holds the names of files, folders or the like."""
        return self.field.kind in ("path", "name")

    def is_in(self, cell: Any) -> bool:
        """Return whether a value of the column has the word."""
        if isinstance(cell, list):
            return any(map(self.is_in, cell))
        words, whole = value_words(str(cell))
        if self.is_whole:
            words = [whole]
        return any(word.startswith(self.word) if self.is_prefix else word == self.word for word in words)


class Tier(NamedTuple):
    """Items that the words alone cannot tell apart."""

    score: float
    is_complete: bool = False
    is_contradicted: bool = False


@dataclass(frozen=True)
class KeywordHits:
    """The keyword scores of all items, of which those that the filter leaves out have 0.

    A score is 1 for all the query's words in a title or the like, and 2 where they are all of it.
    """

    keys: Keys  # of all items, sorted
    levels: NDArray[np.uint8]  # each one's score, times LEVELS
    complete: Mask  # whether it has all the query's words
    contradicted: Mask  # whether it lacks one that is required, such as a colour
    passing: Mask | None  # whether it passes the filter, if there is one
    terms: Sequence[TermHit]
    sample: Keys  # some of the items that pass the filter, evenly spaced

    def complete_keys(self) -> Keys:
        """Return the sorted keys of the items that pass the filter and have all the query's words."""
        return self.keys.compress(self.complete)

    def scores(self, keys: Keys) -> NDArray[np.float64]:
        """Return the keyword scores of items."""
        return self.levels[self.keys.searchsorted(keys)] / LEVELS

    def are_complete(self, keys: Keys) -> Mask:
        """Return for each item whether it has all the query's words."""
        return self.complete[self.keys.searchsorted(keys)]

    def are_contradicted(self, keys: Keys) -> Mask:
        """Return for each item whether its columns say that it is not what was asked for, as a grey cap's do."""
        return self.contradicted[self.keys.searchsorted(keys)]

    def tiers(self) -> Iterator[Tier]:
        """Yield the tiers that may have items, the best first.

        Items with a score of 0 are left to their cosines, unless contradicted ones may have taken their places.
        """
        has_complete = bool(self.complete.any())
        has_contradicted = bool(self.contradicted.any())
        level = int(self.levels.max())
        while level:
            if has_complete:
                yield Tier(level / LEVELS, is_complete=True)
            yield Tier(level / LEVELS)
            if has_contradicted:
                yield Tier(level / LEVELS, is_contradicted=True)
            level = int((self.levels * (self.levels < level)).max())
        if has_contradicted:
            yield Tier(0)

    def keys_in(self, tier: Tier) -> Keys:
        """Return the sorted keys of a tier's items."""
        in_tier = self.levels == round(tier.score * LEVELS)
        in_tier &= self.complete == tier.is_complete
        in_tier &= self.contradicted == tier.is_contradicted
        if self.passing is not None:
            in_tier &= self.passing
        return self.keys.compress(in_tier)

    def matched_columns(self, keys: Keys) -> list[list[str]]:
        """Return for each item the columns whose words matched, in alphabetical order."""
        rows = self.keys.searchsorted(keys)
        columns: list[set[str]] = [set() for _ in keys]
        for term in self.terms:
            _, has_term = find_rows(term.rows, rows)
            for place in np.flatnonzero(has_term):
                columns[place].add(term.field.name)
        return [sorted(names) for names in columns]

    def best_variant(self, variants: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
        """Return the first of the variants that has the most of the query's words, if there is any variant."""
        terms = [term for term in self.terms if term.field.of_variants]

        def count(variant: dict[str, Any]) -> int:
            return sum(term.is_in(variant[term.field.name]) for term in terms if term.field.name in variant)

        return max(variants, key=count, default=None)
