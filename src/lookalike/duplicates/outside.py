"""Read and embed pictures that are checked against a collection without being added to it."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lookalike.duplicates.files import File, Picture, Reference, distinct_files
from lookalike.embedding.caches import StoreCache
from lookalike.embedding.embedder import Embedder
from lookalike.embedding.records import CacheKey, Request, Result
from lookalike.errors import PictureError, SourceError
from lookalike.ingest.standalone import Listing, list_sources
from lookalike.models.arrays import Vectors
from lookalike.results import Skipped
from lookalike.sources.tables.options import TableArguments
from lookalike.sources.tars import member_stamp
from lookalike.store.pictures import picture_facts

if TYPE_CHECKING:
    from lookalike.models.model import Model


@dataclass(frozen=True)
class OutsidePictures:
    """Distinct pictures, in their sources' order."""

    pictures: list[Picture]
    vectors: Vectors  # of the model's backbone, a row for each picture
    files: list[list[File]]  # those that hold each picture
    skipped: list[Skipped]
    cache: StoreCache  # has thumbnails of those at URLs and in shards


@contextmanager
def read_outside(sources: Sequence[Any], model: "Model", table_options: TableArguments) -> Iterator[OutsidePictures]:
    """Embed the whole pictures of any sources that `index` takes. What is kept of them goes when the block ends."""
    with (
        tempfile.TemporaryDirectory(prefix="lookalike-") as folder,
        list_sources(sources, folder, table_options) as listing,
        closing(StoreCache.in_folder(Path(folder, "cache"), model.backbone)) as cache,
    ):
        if listing.ready_vectors:
            name = next(iter(listing.ready_vectors.values())).name
            raise SourceError(f"{name} holds ready vectors, and duplicates are checked on pictures")
        references, skipped = _embed(listing, Embedder(model, cache))
        if skipped and not references:
            raise PictureError(str(skipped[0]))
        vectors = [cache.find_vector(CacheKey(digest, "")) for digest in references]
        yield OutsidePictures(
            pictures=[Picture(digest, found[0].path) for digest, found in references.items()],
            vectors=np.array(vectors, np.float32).reshape(-1, model.backbone.dimensions),
            files=[
                distinct_files(digest, found, picture_facts(cache.db, digest), skipped)
                for digest, found in references.items()
            ],
            skipped=skipped,
            cache=cache,
        )


def _embed(listing: Listing, embedder: Embedder) -> tuple[dict[bytes, list[Reference]], list[Skipped]]:
    """Return the paths that have each digest, and what could not be read."""
    results: dict[int, Result] = {}

    def on_result(result: Result) -> None:
        results[result.request.tag] = result._replace(picture=None)

    def requests() -> Iterator[Request]:
        for number, listed in enumerate(listing):
            stamp = member_stamp(listed.stamp)
            yield Request(listed.entry.location, stamp=stamp, tag=number, allowed_hosts=listed.source.allowed_hosts)

    embedder.embed_stream(requests(), len(listing), on_result)

    references: dict[bytes, list[Reference]] = defaultdict(list)
    skipped = list(listing.skipped)
    for number, listed in enumerate(listing):
        result = results[number]
        if result.error:
            skipped.append(listed.skipped(result.error))
        else:
            references[result.digest].append(Reference(listed.entry.location, result.stamp))
    return references, skipped
