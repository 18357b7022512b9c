"""From words, pictures and vectors, with their weights, to one query vector."""

import io
import math
import numbers
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import IO, TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lookalike.datasets.contents import digest_of
from lookalike.encoders.protocol import Vectors
from lookalike.errors import PictureError, UsageError
from lookalike.images.boxes import Box
from lookalike.images.decoding import open_file, read_picture
from lookalike.images.formats import is_picture_name
from lookalike.progress import log
from lookalike.store.database import Database
from lookalike.store.spaces import Space, find_vector

if TYPE_CHECKING:
    from lookalike.encoders.model import Model

Subject: TypeAlias = str | os.PathLike[str] | bytes | Image.Image | NDArray[Any]

UNLIKE_WEIGHT = 0.5  # at 1, "shoes" unlike "red shoes" would leave little of shoes
MAX_PARTS = 100


@dataclass(frozen=True)
class Query:
    """One part of a search: text (a str), a picture (a Path, bytes or a PIL image) or a vector."""

    subject: Subject
    weight: float = 1.0
    box: Sequence[float] | None = None  # x_1, y_1, x_2, y_2: use only this part of the picture

    @property
    def region(self) -> Box | None:
        return None if self.box is None else Box.of(self.box)


Queries: TypeAlias = Subject | Query | Sequence[Subject | Query | tuple[Subject, float]]


def parts_of(like: Queries, unlike: Queries | None, box: Sequence[float] | None) -> list[Query]:
    parts = _listed(like)
    if not parts:
        raise UsageError("a search needs a query")
    if box is not None:
        pictures = [n for n, part in enumerate(parts) if not isinstance(part.subject, str | np.ndarray)]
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


def query_vector(db: Database, space: Space, model: Callable[[], "Model"], parts: list[Query]) -> Vectors:
    """The weighted sum of the parts' unit vectors, made unit again."""
    largest = max(abs(part.weight) for part in parts) or 1
    total = sum(part.weight / largest * _vector(db, space, model, part) for part in parts)
    length = np.linalg.norm(total)
    if length < 1e-4:
        raise UsageError("the queries cancel each other out")
    return np.asarray(total / length, np.float32)


def _vector(db: Database, space: Space, model: Callable[[], "Model"], part: Query) -> Vectors:
    subject = part.subject
    if isinstance(subject, str | np.ndarray) and part.box is not None:
        raise UsageError("a box goes with a picture")
    if isinstance(subject, np.ndarray):
        return _unit(subject, space.dimensions)
    if isinstance(subject, str):
        if not subject.strip():
            raise UsageError("the query is empty")
        return model().embed_texts([subject])[0]  # type: ignore[no-any-return]
    box = part.region
    if isinstance(subject, bytes | os.PathLike):
        # An indexed picture needs no model. If the file cannot be read, decoding it says why.
        opener: Callable[[Any], IO[bytes]] = io.BytesIO if isinstance(subject, bytes) else open_file
        with suppress(PictureError, OSError), opener(subject) as file:
            if (stored := find_vector(db, space, digest_of(file), str(box or ""))) is not None:
                return stored
    image = read_picture(subject, model().preprocessor.decode_side, box)
    return model().embed_images([image])[0]  # type: ignore[no-any-return]


def _unit(vector: NDArray[Any], dimensions: int) -> Vectors:
    if vector.shape != (dimensions,) or vector.dtype.kind not in "fiu":
        raise UsageError(f"a query vector here is {dimensions} numbers, not an array of the shape {vector.shape}")
    length = np.linalg.norm(vector.astype(np.float64))
    if not 0 < length < math.inf:
        raise UsageError("the query vector is zero, or holds NaN or infinity")
    return np.asarray(vector / length, np.float32)
