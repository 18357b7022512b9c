"""Embed a dataset's rows with one model, reusing the user's cache and a collection's vectors."""

from typing import Self

from lookalike.collection import Collection
from lookalike.embedding.embedder import Embedder, Embeddings
from lookalike.embedding.records import CacheKey
from lookalike.embedding.user_cache import UserCache
from lookalike.evaluation.loading import LoadedDataset
from lookalike.metrics import Integers
from lookalike.models.arrays import Vectors
from lookalike.models.model import Model
from lookalike.results import Skipped


class DatasetEmbedder:
    """An `Embedder` for one dataset. Use it in a `with` block, which closes its cache.

    What the cache lacks is looked for in the collection that is the dataset, or else in the default one.
    """

    def __init__(self, dataset: LoadedDataset, model: Model) -> None:
        self._dataset = dataset
        self.model = model
        collection = dataset.collection or Collection(device=model.backbone.device)
        is_collections_own_speed = dataset.stored is not None and dataset.stored.speed == model.choice.speed
        self.cache = UserCache(model.backbone, collection.folder, any_precision=is_collections_own_speed)
        self.embedder = Embedder(model, self.cache)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cache.close()

    def embed_pictures(self, rows: Integers) -> Embeddings:
        """Return the backbone's vectors for these rows. A collection's items are read only if they have none."""
        data = self._dataset.data
        known_digests = self._dataset.known_digests(rows)
        embeddings = self.embedder.embed_rows(
            data.locations.tolist(), data.boxes.tolist(), rows, known_digests, self._dataset.allowed_hosts
        )
        self._dataset.add_thumbnails(self.cache.thumbnail, embeddings.digests)
        return embeddings

    def embed_captions(self, captions: list[str]) -> Vectors:
        """Return the model's own vectors, after its text head, for these captions."""
        return self.model.text_vectors(captions, self.embedder.embed_texts)

    def skipped(self, embeddings: Embeddings) -> list[Skipped]:
        """Return the pictures that could not be read, in the dataset's order."""
        data = self._dataset.data
        return [
            Skipped(data.locations[row], reason, table=data.name if data.rows[row] else None, row=data.rows[row])
            for row, reason in sorted(embeddings.errors.items())
        ]

    def cached_share(self, rows: Integers) -> float:
        """Return the share of these rows that need no model. Nothing is fetched."""
        boxes = self._dataset.data.boxes
        digests = self._dataset.read_digests(rows.tolist())
        return sum(self.cache.has_vector(CacheKey(digest, boxes[row])) for row, digest in digests.items()) / len(rows)
