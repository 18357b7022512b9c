"""The embedder, from which indexing, queries, uploads, `embed`, `evaluate`, `map` and `tune` all get their vectors."""

import hashlib
import io
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from lookalike.embedding.caches import Cache, NoCache
from lookalike.embedding.records import CacheKey, EmbeddedPicture, Request, Result
from lookalike.errors import PictureError
from lookalike.images.boxes import Box
from lookalike.images.decoding import Decoded, PictureLike, open_file, read_picture
from lookalike.models.arrays import Vectors
from lookalike.parallel import batched, cores
from lookalike.progress import progress
from lookalike.sources.contents import digest_of
from lookalike.store.encoding import to_blob

if TYPE_CHECKING:
    from lookalike.models.backbone import Backbone
    from lookalike.models.model import Model

_TEXT_BOX = "text"  # stands in the place of a box in a text's cache key
_VECTORS_PER_COMMIT = 128


@dataclass(frozen=True)
class Embeddings:
    """The vectors of some rows of a table of pictures."""

    vectors: Vectors  # (all the table's rows, dimensions), zero where not embedded
    digests: dict[int, bytes] = field(default_factory=dict)  # of the rows that were embedded
    errors: dict[int, str] = field(default_factory=dict)  # why each of the others could not be read


class Embedder:
    """Turns pictures and texts into a model's vectors, and reuses those that its cache holds.

    It gives the backbone's vectors, which is what caches hold, and the caller applies the model's heads. Only
    `embed_queries` applies them itself. Making an embedder costs nothing.

    `model` is a model, which knows its device, or a function that loads one when the cache first falls short.
    `ray` is the address of a cluster for bulk jobs, which has passed `check_ray_address`.
    """

    def __init__(
        self, model: "Model | Callable[[], Model]", cache: Cache | None = None, *, ray: str | None = None
    ) -> None:
        self._model = model
        self._ray = ray
        self.cache: Cache = cache or NoCache()
        self.embedded = 0  # how many vectors it has added to the cache

    @cached_property
    def model(self) -> "Model":
        """The model, which is loaded now if it has not been."""
        return self._model() if callable(self._model) else self._model

    @property
    def backbone(self) -> "Backbone":
        """The model's backbone."""
        return self.model.backbone

    # Bulk jobs. They run on threads, a GPU or a cluster, and fill the cache as they go, so a stopped one resumes.

    def embed_stream(
        self,
        requests: Iterable[Request],
        total: int,
        on_result: Callable[[Result], None],
        periodically: Callable[[], None] | None = None,
    ) -> None:
        """Embed any number of pictures by location, in flat memory.

        `on_result` is called for each request, in no fixed order, on this thread, and within the transaction that
        caches its vector. `periodically` is called every few minutes, outside any transaction.
        """
        from lookalike.embedding.pipeline import Pipeline  # a query needs none of its readers

        pipeline = Pipeline(self.cache, lambda: self.backbone, self._ray, periodically)
        pipeline.run(requests, total, on_result)
        self.embedded += pipeline.embedded

    def embed_rows(
        self,
        locations: Sequence[str],
        boxes: Sequence[str],
        rows: Iterable[int],
        known_digests: Mapping[int, bytes] | None = None,
        allowed_hosts: Sequence[str] = (),
    ) -> Embeddings:
        """Embed some rows of a table of pictures, into one array.

        A row whose digest is known and whose vector is cached is not read, so its file need not be there.
        """
        found = Embeddings(np.zeros((len(locations), self.backbone.dimensions), np.float32))
        known_digests = known_digests or {}

        def take(row: int, key: CacheKey, vector: Vectors | None = None) -> bool:
            """Fill a row with its cached vector, or else the given one. Return whether there was either."""
            cached = self.cache.find_vector(key)
            vector = vector if cached is None else cached
            if vector is None:
                return False
            found.vectors[row] = vector
            found.digests[row] = key.digest
            return True

        def on_result(result: Result) -> None:
            row = result.request.tag
            if result.error:
                found.errors[row] = result.error
            elif not take(row, result.key, result.picture.vector if result.picture else None):
                found.errors[row] = "its vector left the cache during this run. Run the command again"

        unread = []
        for row in map(int, rows):
            if row not in known_digests or not take(row, CacheKey(known_digests[row], boxes[row])):
                unread.append(row)
        requests = (Request(locations[row], boxes[row], tag=row, allowed_hosts=allowed_hosts) for row in unread)
        self.embed_stream(requests, len(unread), on_result)
        return found

    def embed_texts(self, texts: Sequence[str]) -> Vectors:
        """Embed and cache a dataset's captions: (texts, dimensions)."""
        keys = [CacheKey(hashlib.sha256(to_blob(text)).digest(), _TEXT_BOX) for text in texts]
        return self._embed_uncached(
            keys, lambda positions: self.backbone.embed_texts(texts[n] for n in positions), "texts"
        )

    def embed_derived(self, keys: Sequence[CacheKey], read: Callable[[int, int], Decoded], unit: str) -> Vectors:
        """Embed and cache pictures that are no files, such as augmented views: (keys, dimensions).

        `read(position, side)` makes the picture of an uncached key, on any thread. `unit` is for the progress bar.
        """
        side = self.backbone.preprocessor.decode_side

        def embed(positions: list[int]) -> Vectors:
            with ThreadPoolExecutor(cores()) as pool:
                return self.backbone.embed_images(pool.map(lambda position: read(position, side), positions))

        return self._embed_uncached(keys, embed, unit)

    def save_vectors(self, vectors: Iterable[tuple[CacheKey, Vectors]]) -> None:
        """Cache vectors that the backbone gave in the course of other work."""
        with self.cache.writing():
            self.embedded += sum(self.cache.save_vector(key, vector) for key, vector in vectors)

    # Queries and uploads. They run in this process, and write nothing.

    def embed_pictures(self, pictures: Sequence[PictureLike], boxes: Sequence[Box | None]) -> list[Vectors]:
        """Embed paths, files' bytes or PIL images, each cut to its box. If all are cached, no model is loaded."""
        vectors: dict[int, Vectors] = {}
        uncached = []
        for position, (picture, box) in enumerate(zip(pictures, boxes, strict=True)):
            vector = self._find_picture(picture, box)
            if vector is None:
                uncached.append(position)
            else:
                vectors[position] = vector
        if uncached:
            side = self.backbone.preprocessor.decode_side
            decoded = (read_picture(pictures[position], side, boxes[position]) for position in uncached)
            embedded = self.backbone.embed_query_pictures(decoded, len(uncached))
            vectors.update(zip(uncached, embedded, strict=True))
        return [vectors[position] for position in range(len(pictures))]

    def embed_queries(self, texts: Sequence[str]) -> Vectors:
        """Embed texts that a user searches by, with the model's text head: (texts, dimensions)."""
        return self.model.embed_queries(texts)

    def embed_upload(self, content: bytes) -> EmbeddedPicture:
        """Return a file's facts, thumbnail and vectors, for `cache.save_picture` in the caller's own transaction."""
        decoded = read_picture(content, self.backbone.preprocessor.decode_side)
        picture = EmbeddedPicture(decoded.facts, decoded.thumbnail(), None)
        if not self.cache.keeps_regions:
            return picture._replace(vector=self.backbone.embed_images([decoded])[0])
        from lookalike.embedding.threads import PictureEncoder  # a query needs none of its readers

        [output] = self.backbone.embed_pixels_with_regions(self.backbone.preprocessor(decoded)[None])
        return PictureEncoder.of(self.backbone, with_regions=True).with_output(picture, "", output)

    def _embed_uncached(self, keys: Sequence[CacheKey], embed: Callable[[list[int]], Vectors], unit: str) -> Vectors:
        """Return a vector for each key. `embed` is given the positions of a batch of those that are not cached."""
        vectors = np.empty((len(keys), self.backbone.dimensions), np.float32)
        uncached = []
        for position, key in enumerate(keys):
            vector = self.cache.find_vector(key)
            if vector is None:
                uncached.append(position)
            else:
                vectors[position] = vector
        with progress("Embedding", len(uncached), unit) as advance:
            for batch in batched(uncached, _VECTORS_PER_COMMIT):
                vectors[batch] = embed(batch)
                self.save_vectors((keys[position], vectors[position]) for position in batch)
                advance(len(batch))
        return vectors

    def _find_picture(self, picture: PictureLike, box: Box | None) -> Vectors | None:
        if not isinstance(picture, bytes | str | os.PathLike):
            return None
        with suppress(PictureError, OSError):  # if the file cannot be read, decoding it says why
            with io.BytesIO(picture) if isinstance(picture, bytes) else open_file(picture) as file:
                digest = digest_of(file)
            return self.cache.find_vector(CacheKey(digest, str(box or "")))
        return None
