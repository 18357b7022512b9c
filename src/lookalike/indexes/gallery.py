"""The vectors that one index holds: the store's, as one head gives them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from lookalike.indexes.protocol import Keys
from lookalike.models.arrays import Vectors
from lookalike.models.heads import Head
from lookalike.store.database import Database
from lookalike.store.spaces import Space
from lookalike.store.vectors import item_vectors, read_vectors

_BLOCK = 4096  # vectors


@dataclass(frozen=True)
class Gallery:
    """A space's vectors after a head. Read them within a transaction."""

    space: Space
    head: Head

    @property
    def name(self) -> str:
        """The name under which its index is stored."""
        return f"{self.space.id} {self.head.digest}"

    @property
    def dimensions(self) -> int:
        """The width of its vectors, after the head."""
        return self.head.width(self.space.dimensions)

    def read_blocks(self, db: Database, since: int = 0) -> Iterator[tuple[Keys, Vectors]]:
        """Yield the keys and vectors of the items written after the sequence number `since`, by rising key."""
        for keys, vectors in read_vectors(db, self.space, since):
            yield np.array(keys, np.int64), self.head(vectors)

    def read_blocks_of(self, db: Database, keys: Keys) -> Iterator[tuple[Keys, Vectors]]:
        """Yield the given keys with their vectors, in blocks."""
        for start in range(0, len(keys), _BLOCK):
            block = keys[start : start + _BLOCK]
            yield block, self.read_vectors(db, block)

    def read_vectors(self, db: Database, keys: Keys) -> Vectors:
        """Return the vectors of the given items."""
        return self.head(item_vectors(db, self.space, keys.tolist()))


# Embeds text queries to calibrate a gallery's index on, or returns None if no text will search that gallery.
ProbeTexts: TypeAlias = Callable[[Gallery], Vectors | None]
