"""A collection as one transaction of the store sees it."""

from dataclasses import dataclass

from lookalike.filtering.binding import bind_filter
from lookalike.filtering.columns import Schema
from lookalike.filtering.parsing import Where
from lookalike.filtering.tree import Filter
from lookalike.indexes.gallery import Gallery
from lookalike.indexes.protocol import Index
from lookalike.store.database import Database


@dataclass(frozen=True)
class Snapshot:
    """The store, its columns, and one gallery with its index. Use it only within its transaction."""

    db: Database
    schema: Schema
    gallery: Gallery
    index: Index
    by_text: bool  # whether the gallery is searched by queries that have words in them

    def bind(self, where: Where | None) -> Filter:
        """Give a user's filter its meaning among these columns."""
        return bind_filter(where, self.schema, self.index.columns)
