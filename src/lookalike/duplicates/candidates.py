"""Which pairs are worth comparing on their pixels.

A model's vectors find crops, but put a grey, turned or framed picture behind many look-alike products.
Signatures are the other way round, so both propose.
"""

import math
from collections.abc import Iterator

from lookalike.indexes.local.vector_file import exact_search
from lookalike.models.encoder import Vectors

BY_VECTOR, BY_SIGNATURE = 10, 2  # candidates for each picture
_LEAST_LIKENESS = 0.7  # of two signatures
_EXACT_PAIRS = 4e8


def by_signature(queries: Vectors, gallery: Vectors, is_among: bool) -> Iterator[tuple[int, int]]:
    """Places among the queries and in the gallery. If the queries are among the gallery, each also finds itself."""
    k = BY_SIGNATURE + is_among
    if len(queries) * len(gallery) <= _EXACT_PAIRS or len(queries) < 1000:
        yield from exactly(queries, gallery, k, _LEAST_LIKENESS)
        return
    import faiss

    lists = min(round(math.sqrt(len(gallery))), len(gallery) // 40 + 1)
    index = faiss.index_factory(gallery.shape[1], f"IVF{lists},SQ8", faiss.METRIC_INNER_PRODUCT)
    index.cp.niter, index.cp.min_points_per_centroid, index.nprobe = 8, 1, 12
    index.train(gallery)
    index.add(gallery)
    for place, (scores, rows) in enumerate(zip(*index.search(queries, k), strict=True)):
        yield from ((place, row) for row in rows[scores > _LEAST_LIKENESS].tolist())


def exactly(queries: Vectors, gallery: Vectors, k: int, least: float = -1) -> Iterator[tuple[int, int]]:
    """The same with no index, and so with no FAISS in a process that may load torch."""
    for place, (rows, scores) in enumerate(exact_search(gallery, queries, k, None) if len(gallery) else ()):
        yield from ((place, row) for row in rows[scores > least].tolist())
