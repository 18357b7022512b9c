"""From nearest items to matches: one for each product, or for each value of a column."""

from collections.abc import Hashable

from lookalike.encoders.protocol import Vectors
from lookalike.filters import Filter, fold
from lookalike.indexes.protocol import Index
from lookalike.results import Match
from lookalike.store.database import Database
from lookalike.store.items import Item, read_items
from lookalike.store.selections import find_column
from lookalike.store.sources import read_sources


def rank(
    db: Database, index: Index, query: Vectors, k: int, where: Filter, group_by: str | None, min_score: float | None
) -> list[Match]:
    """Ask for more and more neighbours until they hold k groups. Call it within a transaction."""
    column = fold(find_column(read_sources(db), group_by)[0]) if group_by else "id"
    best: dict[Hashable, Match] = {}
    seen, wanted = 0, 2 * k
    while True:
        keys, scores = (part.tolist() for part in index.search(query[None], wanted, where)[0])
        items = read_items(db, keys[seen:])
        for key, score in zip(keys[seen:], scores[seen:], strict=True):
            if len(best) == k or (min_score is not None and score < min_score):
                return list(best.values())
            best.setdefault(_group(items[key], column), items[key].as_match(score))
        if len(best) == k or len(keys) < wanted:
            return list(best.values())
        seen, wanted = wanted, 8 * wanted


def _group(item: Item, column: str) -> Hashable:
    """An item with no value in the column stands with its product alone."""
    values = {"path": item.path, "source": item.source} | {fold(name): v for name, v in item.metadata.items()}
    value = values.get(column) if column != "id" else None
    return ("id", item.id) if value is None else ("value", fold(str(value)))
