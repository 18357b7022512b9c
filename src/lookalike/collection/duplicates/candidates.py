"""Which pairs are worth comparing on their pixels.

A model's vectors find crops and screenshots, but put a grey or turned picture behind many look-alike products.
Signatures are the other way round, so both propose.
"""

import math
from collections.abc import Iterator

import numpy as np

from lookalike.encoders.protocol import Vectors
from lookalike.indexes.vectors import exact_search

BY_VECTOR, BY_SIGNATURE = 10, 2  # candidates for each picture
_LEAST_LIKENESS = 0.7  # of two signatures
_EXACT_PAIRS = 4e8


def by_signature(
    queries: Vectors, gallery: Vectors, is_among: bool, is_exact: bool = False
) -> Iterator[tuple[int, int]]:
    """Places among the queries and in the gallery. If the queries are among the gallery, each also finds itself.

    `is_exact` keeps FAISS out of a process that may load torch.
    """
    k = min(len(gallery), BY_SIGNATURE + is_among)
    if is_exact or len(queries) * len(gallery) <= _EXACT_PAIRS or len(queries) < 1000:
        found = list(exact_search(gallery, queries, k, None)) if len(queries) and k else []
    else:
        import faiss

        lists = min(round(math.sqrt(len(gallery))), len(gallery) // 40 + 1)
        index = faiss.index_factory(gallery.shape[1], f"IVF{lists},SQ8", faiss.METRIC_INNER_PRODUCT)
        index.cp.niter, index.cp.min_points_per_centroid, index.nprobe = 8, 1, 12
        index.train(gallery)
        index.add(gallery)
        found = list(zip(*index.search(queries, k)[::-1], strict=True))
    for place, (rows, scores) in enumerate(found):
        yield from ((place, row) for row in rows[scores > _LEAST_LIKENESS].tolist())


def by_vector(queries: Vectors, gallery: Vectors, k: int) -> Iterator[tuple[int, int]]:
    """For pictures that are in no collection."""
    for place, (rows, _) in enumerate(exact_search(gallery, queries, k, None) if len(queries) and len(gallery) else ()):
        yield from ((place, row) for row in np.asarray(rows).tolist())
