"""From nearest items to matches: one for each product, or for each value of a column."""

from dataclasses import dataclass

from lookalike.filtering.conditions import NOT_IN_GROUPS, Condition, Filter, fold
from lookalike.indexes.protocol import Index, Neighbours
from lookalike.models.encoder import Vectors
from lookalike.results import Match
from lookalike.store.database import Database
from lookalike.store.filters import group_of
from lookalike.store.items import Item, read_items

_DEEP = 16  # times k neighbours without k groups among them: the groups are large, and are then filtered out


@dataclass(frozen=True)
class Ranking:
    """Call it within a transaction."""

    db: Database
    index: Index
    k: int
    where: Filter
    group_by: str  # a column
    min_score: float | None
    by_text: bool

    def __call__(self, queries: Vectors) -> list[list[Match]]:
        found = self.index.search(queries, self.k, self.where, self.by_text)
        return [self._grouped(query, neighbours) for query, neighbours in zip(queries, found, strict=True)]

    def _grouped(self, query: Vectors, neighbours: Neighbours) -> list[Match]:
        """Ask for more and more neighbours until they hold k groups."""
        best: dict[tuple[str, str], Match] = {}
        items: dict[int, Item] = {}
        wanted, where, column = self.k, self.where, fold(self.group_by)
        while True:
            keys, scores, had = neighbours.keys.tolist(), neighbours.scores.clip(-1, 1).tolist(), len(best)
            items |= read_items(self.db, [key for key in keys if key not in items])
            for key, score in zip(keys, scores, strict=True):
                group = _group(items[key], column)
                if score >= (-1 if self.min_score is None else self.min_score) and (
                    group not in best or score > best[group].score
                ):
                    best[group] = items[key].as_match(score)
            if (
                len(best) >= self.k
                or len(keys) < wanted
                or (self.min_score is not None and scores[-1] < self.min_score)
            ):
                return sorted(best.values(), key=lambda match: (-match.score, match.key))[: self.k]
            if wanted >= _DEEP * self.k and (len(best) > had or where is self.where):
                where = (*self.where, Condition(self.group_by, NOT_IN_GROUPS, tuple(v for c, v in best if c == column)))
            else:
                wanted *= 4
            neighbours = self.index.search(query[None], wanted, where, self.by_text)[0]


def _group(item: Item, column: str) -> tuple[str, str]:
    """An item with no value in the column stands with its product alone."""
    if column != "id":
        for name, value in item.metadata.items():
            if fold(name) == column:
                return column, group_of(value)
        if built_in := {"path": item.location, "source": str(item.source)}.get(column):
            return column, built_in
    return "id", item.id
