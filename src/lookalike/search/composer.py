"""Composing each query's parts into one vector."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lookalike.embedding.active_model import ModelLoader
from lookalike.embedding.caches import StoreCache
from lookalike.embedding.embedder import Embedder
from lookalike.errors import UsageError
from lookalike.models.arrays import Vectors
from lookalike.models.heads import Heads, l2_normalise
from lookalike.results import Match
from lookalike.search.lookup import missing_item, picture_keys
from lookalike.search.queries import Item, Query, has_text
from lookalike.store.database import Database
from lookalike.store.spaces import Space
from lookalike.store.vectors import item_vectors

_MIN_LENGTH = 1e-4  # of a sum of parts. A shorter one has no direction but that of its rounding errors


class QueryComposer:
    """Makes each query the weighted sum of its parts' unit vectors, made unit again.

    It loads the model only for texts, and for pictures that are not in the collection.
    """

    def __init__(self, db: Database, space: Space, heads: Heads, models: ModelLoader) -> None:
        self._db = db
        self._space = space
        self._heads = heads
        self._embedder = Embedder(lambda: models.for_space(space), StoreCache(db, space))

    def compose(self, queries: Sequence[list[Query]]) -> list[Vectors]:
        """Return a unit vector for each query, which is a list of parts."""
        vectors = iter(self._embed([part for parts in queries for part in parts]))
        return [self._weighted_sum(parts, [next(vectors) for _ in parts]) for parts in queries]

    def _embed(self, parts: list[Query]) -> list[Vectors]:
        """Return each part's vector: the backbone's for a picture or an item, and the head's for the others.

        All texts go through the model together, and so do all pictures, which for many keeps every core busy.
        """
        vectors: dict[int, Vectors] = {}
        texts: dict[int, str] = {}
        pictures: dict[int, Any] = {}
        for position, part in enumerate(parts):
            subject = part.subject
            if part.box is not None and not part.is_picture:
                raise UsageError("a box goes with a picture")
            if isinstance(subject, np.ndarray):
                vectors[position] = _unit_vector(subject, self._heads.pictures.width(self._space.dimensions))
            elif isinstance(subject, Item | Match):
                vectors[position] = self._stored_vectors(subject)
            elif not isinstance(subject, str):
                pictures[position] = subject
            elif subject.strip():
                texts[position] = subject
            else:
                raise UsageError("the query is empty")
        if texts:
            vectors.update(zip(texts, self._embedder.embed_queries(list(texts.values())), strict=True))
        if pictures:
            boxes = [parts[position].region for position in pictures]
            vectors.update(zip(pictures, self._embedder.embed_pictures(list(pictures.values()), boxes), strict=True))
        return [vectors[position] for position in range(len(parts))]

    def _stored_vectors(self, item: Item | Match) -> Vectors:
        vectors = item_vectors(self._db, self._space, picture_keys(self._db, item))  # (pictures, dimensions)
        if not vectors.any():
            raise missing_item(item)
        return vectors

    def _weighted_sum(self, parts: list[Query], vectors: list[Vectors]) -> Vectors:
        by_text = has_text(parts)
        head = self._heads.for_gallery(by_text)
        largest_weight = max(abs(part.weight) for part in parts) or 1  # dividing by it keeps the sum finite
        total: Any = 0
        for part, vector in zip(parts, vectors, strict=True):
            if isinstance(part.subject, np.ndarray) and by_text and self._heads.are_split:
                raise UsageError(
                    "with this tuned model, texts and vectors are in different spaces and cannot be combined"
                )
            if not isinstance(part.subject, str | np.ndarray):
                vector = l2_normalise(head(np.atleast_2d(vector)).sum(axis=0))  # a product is the mean of its pictures
            total = total + part.weight / largest_weight * vector
        length = math.sqrt(total @ total)
        if length < _MIN_LENGTH:
            raise UsageError("the queries cancel each other out")
        return np.asarray(total / length, np.float32)


def _unit_vector(vector: NDArray[Any], dimensions: int) -> Vectors:
    """Check and normalise a vector that the user gave."""
    if vector.shape != (dimensions,) or vector.dtype.kind not in "fiu":
        raise UsageError(f"a query vector here is {dimensions} numbers, not an array of the shape {vector.shape}")
    length = np.linalg.norm(vector.astype(np.float64))
    if not 0 < length < math.inf:
        raise UsageError("the query vector is zero, or holds NaN or infinity")
    return np.asarray(vector / length, np.float32)
