"""Grouping the nearest items into matches: one for each product, or for each value of a column."""

from dataclasses import dataclass
from typing import NamedTuple

from lookalike.filtering.columns import ID, PATH, SOURCE, Field, Value
from lookalike.filtering.text import group_key
from lookalike.filtering.tree import Filter, GroupIn, Not
from lookalike.indexes.protocol import Index, Neighbours
from lookalike.models.arrays import Vectors
from lookalike.results import Match
from lookalike.store.database import Database
from lookalike.store.items import StoredItem, read_items

_GROWTH = 4  # times as many neighbours are asked for, when too few groups are among them
_EXCLUSION_DEPTH = 16  # times k neighbours without k groups: the groups are large, and are then filtered out


def search_groups(
    db: Database,
    index: Index,
    queries: Vectors,
    *,
    k: int,
    where: Filter,
    group_by: Field,
    min_score: float | None,
    by_text: bool,
) -> list[list[Match]]:
    """Return each query's k best groups, each shown by its best item. Call it within a transaction."""
    search = _GroupedSearch(db, index, k, where, group_by, min_score, by_text)
    nearest = index.search(queries, k, where, by_text)
    return [search.complete(query, neighbours) for query, neighbours in zip(queries, nearest, strict=True)]


class _Group(NamedTuple):
    value: Value
    is_fallback: bool = False  # an item with no value in the column stands with its product alone


@dataclass(frozen=True)
class _GroupedSearch:
    db: Database
    index: Index
    k: int
    where: Filter
    group_by: Field
    min_score: float | None
    by_text: bool

    def complete(self, query: Vectors, neighbours: Neighbours) -> list[Match]:
        """Start from a query's k nearest items, and ask for more until they hold k groups or there are no more."""
        best: dict[_Group, Match] = {}
        items: dict[int, StoredItem] = {}
        depth = self.k
        where = self.where
        while True:
            known_groups = len(best)
            self._keep_best(neighbours, best, items)
            if len(best) >= self.k or self._is_exhausted(neighbours, depth):
                return sorted(best.values(), key=lambda match: (-match.score, match.key))[: self.k]
            has_more_to_exclude = len(best) > known_groups or where is self.where
            if depth >= _EXCLUSION_DEPTH * self.k and has_more_to_exclude:
                found = tuple(group.value for group in best if not group.is_fallback)
                where = self.where.narrowed(Not(GroupIn(self.group_by, found)))
            else:
                depth *= _GROWTH
            [neighbours] = self.index.search(query[None], depth, where, self.by_text)

    def _keep_best(self, neighbours: Neighbours, best: dict[_Group, Match], items: dict[int, StoredItem]) -> None:
        """Update each group's best match. `items` holds those that have been read."""
        keys = neighbours.keys.tolist()
        scores = neighbours.scores.clip(-1, 1).tolist()
        items |= read_items(self.db, [key for key in keys if key not in items])
        min_score = -1 if self.min_score is None else self.min_score
        for key, score in zip(keys, scores, strict=True):
            if score < min_score:
                break
            group = _group_of(items[key], self.group_by)
            if group not in best or score > best[group].score:
                best[group] = items[key].as_match(score)

    def _is_exhausted(self, neighbours: Neighbours, depth: int) -> bool:
        if len(neighbours.keys) < depth:
            return True
        return self.min_score is not None and min(float(neighbours.scores[-1]), 1) < self.min_score


def _group_of(item: StoredItem, field: Field) -> _Group:
    if field is ID:
        return _Group(item.id)
    if field is SOURCE:
        return _Group(item.source)
    if field is PATH and item.location:
        return _Group(item.location)
    for name in field.spellings:
        if name in item.metadata:
            return _Group(group_key(item.metadata[name]))
    return _Group(item.id, is_fallback=True)
