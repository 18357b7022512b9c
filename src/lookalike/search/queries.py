"""From words, pictures and vectors, with their weights, to one query vector."""

import io
import itertools
import math
import numbers
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lookalike.embedding.active_model import Models
from lookalike.errors import MissingItemError, PictureError, UsageError
from lookalike.images.boxes import Box
from lookalike.images.decoding import Decoded, open_file, read_picture
from lookalike.images.formats import is_picture_name
from lookalike.models.encoder import Vectors
from lookalike.models.heads import Heads, unit
from lookalike.progress import log
from lookalike.results import Match
from lookalike.sources.contents import digest_of
from lookalike.store.database import Database
from lookalike.store.items import keys_of
from lookalike.store.spaces import Space, find_vector, item_vectors

UNLIKE_WEIGHT = 0.5  # at 1, "shoes" unlike "red shoes" would leave little of shoes
MAX_PARTS = 100


@dataclass(frozen=True)
class Item:
    """Something in the collection, as a query: a product by its id, or one of its pictures by its key."""

    id: str = ""
    key: int | None = None


Subject: TypeAlias = str | os.PathLike[str] | bytes | Image.Image | NDArray[Any] | Item | Match


@dataclass(frozen=True)
class Query:
    """One part of a search: text (a str), a picture (a Path, bytes or a PIL image), a vector, an Item or a Match."""

    subject: Subject
    weight: float = 1.0
    box: Sequence[float] | None = None  # x_1, y_1, x_2, y_2: use only this part of the picture

    @property
    def region(self) -> Box | None:
        return None if self.box is None else Box.of(self.box)

    @property
    def is_picture(self) -> bool:
        return not isinstance(self.subject, str | np.ndarray | Item | Match)

    def picture(self, side: int) -> Decoded:
        return read_picture(self.subject, side, self.region)  # type: ignore[arg-type]


Queries: TypeAlias = Subject | Query | Sequence[Subject | Query | tuple[Subject, float]]


def parts_of(like: Queries, unlike: Queries | None, box: Sequence[float] | None) -> list[Query]:
    parts = _listed(like)
    if not parts:
        raise UsageError("a search needs a query")
    if box is not None:
        pictures = [n for n, part in enumerate(parts) if part.is_picture]
        if len(pictures) != 1:
            raise UsageError("a box goes with exactly one picture in the query")
        parts[pictures[0]] = replace(parts[pictures[0]], box=box)
    for text in (like, unlike):
        if isinstance(text, str) and is_picture_name(text):
            log.warning("Searching for the words %r. To search by that picture, pass it as a Path", text[:200])
    parts += [replace(part, weight=-UNLIKE_WEIGHT * part.weight) for part in _listed(unlike)]
    if len(parts) > MAX_PARTS:
        raise UsageError(f"a search is over the limit of {MAX_PARTS} queries")
    return parts


def _listed(queries: Any) -> list[Query]:
    def is_weighted(one: Any) -> bool:
        return isinstance(one, tuple) and len(one) == 2 and isinstance(one[1], numbers.Real)

    if queries is None:
        return []
    if isinstance(queries, list | tuple) and queries and all(isinstance(x, numbers.Real) for x in queries):
        queries = np.array(queries)
    several = isinstance(queries, list | tuple) and not is_weighted(queries)
    parts = [
        one if isinstance(one, Query) else Query(*one) if is_weighted(one) else Query(one)
        for one in (queries if several else [queries])
    ]
    for part in parts:
        if not isinstance(part.weight, numbers.Real) or not math.isfinite(part.weight):
            raise UsageError(f"a query's weight is a number, not {part.weight!r}")
    return parts


def is_by_text(parts: list[Query]) -> bool:
    return any(isinstance(part.subject, str) for part in parts)


class Embedder:
    """Makes each query the weighted sum of its parts' unit vectors, made unit again."""

    def __init__(self, db: Database, space: Space, heads: Heads, models: Models) -> None:
        self._db, self._space, self._heads, self._models = db, space, heads, models

    def __call__(self, queries: Sequence[list[Query]]) -> list[Vectors]:
        """Texts and new pictures go through the model together, which for many keeps every core busy."""
        parts = [part for query in queries for part in query]
        known = list(map(self._without_model, parts))
        unknown = [place for place, vector in enumerate(known) if vector is None]
        if texts := [place for place in unknown if isinstance(parts[place].subject, str)]:
            embedded = self._models.of(self._space).embed_queries([str(parts[place].subject) for place in texts])
            for place, vector in zip(texts, embedded, strict=True):
                known[place] = vector
        if pictures := [place for place in unknown if known[place] is None]:
            backbone = self._models.of(self._space).backbone
            decoded = (parts[place].picture(backbone.preprocessor.decode_side) for place in pictures)
            for place, vector in zip(pictures, backbone.embed_images(decoded), strict=True):
                known[place] = vector
        vectors = iter(known)
        return [self._sum(query, list(itertools.islice(vectors, len(query)))) for query in queries]

    def _sum(self, parts: list[Query], vectors: list[Any]) -> Vectors:
        by_text = is_by_text(parts)
        head, largest = self._heads.for_gallery(by_text), max(abs(part.weight) for part in parts) or 1
        total: Any = 0
        for part, vector in zip(parts, vectors, strict=True):
            if isinstance(part.subject, np.ndarray) and by_text and self._heads.are_split:
                raise UsageError(
                    "with this tuned model, texts and vectors are in different spaces and cannot be combined"
                )
            if not isinstance(part.subject, str | np.ndarray):
                vector = unit(head(np.atleast_2d(vector)).sum(axis=0))
            total = total + part.weight / largest * vector
        length = math.sqrt(total @ total)
        if length < 1e-4:
            raise UsageError("the queries cancel each other out")
        return np.asarray(total / length, np.float32)

    def _without_model(self, part: Query) -> Vectors | None:
        """A picture's or an item's are the backbone's, and a vector is taken as the head's."""
        db, space, subject = self._db, self._space, part.subject
        if not part.is_picture and part.box is not None:
            raise UsageError("a box goes with a picture")
        if isinstance(subject, np.ndarray):
            return _unit(subject, self._heads.pictures.width(space.dimensions))
        if isinstance(subject, Item | Match):
            keys = [subject.key] if subject.key else keys_of(db, subject.id) or keys_of(db, os.path.abspath(subject.id))
            if not (vectors := item_vectors(db, space, keys)).any():
                raise MissingItemError(
                    f"no item has the {f'key {subject.key}' if subject.key else f'id {subject.id!r}'}"
                )
            return vectors
        if isinstance(subject, str) and not subject.strip():
            raise UsageError("the query is empty")
        if isinstance(subject, bytes | os.PathLike):
            # An indexed picture needs no model. If the file cannot be read, decoding it says why.
            opener: Callable[[Any], IO[bytes]] = io.BytesIO if isinstance(subject, bytes) else open_file
            with suppress(PictureError, OSError), opener(subject) as file:
                return find_vector(db, space, digest_of(file), str(part.region or ""))
        return None


def _unit(vector: NDArray[Any], dimensions: int) -> Vectors:
    if vector.shape != (dimensions,) or vector.dtype.kind not in "fiu":
        raise UsageError(f"a query vector here is {dimensions} numbers, not an array of the shape {vector.shape}")
    length = np.linalg.norm(vector.astype(np.float64))
    if not 0 < length < math.inf:
        raise UsageError("the query vector is zero, or holds NaN or infinity")
    return np.asarray(vector / length, np.float32)
