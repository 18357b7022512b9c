"""Edited copies on both sides of a split, found as `duplicates --against` finds them.

This runs unasked, so it compares fewer candidates: a picture's nearest by vector, and any with nearly its signature.
"""

import itertools
from contextlib import closing

import numpy as np

from lookalike.datasets.dataset import Dataset
from lookalike.duplicates import candidates
from lookalike.duplicates.verification import Checker, Picture
from lookalike.evaluation.vectors import Embedded, VectorCache
from lookalike.matching.copies import Kind
from lookalike.metrics import Integers
from lookalike.progress import progress

_SAME_SIGNATURE = 0.9


def edited_copies(data: Dataset, cache: VectorCache, found: Embedded, *splits: Integers, nearest: int = 1) -> Integers:
    """(pairs, 2): a row, and one of an earlier split that is the same photograph in other bytes."""
    splits = tuple(np.array([row for row in rows.tolist() if row in found.digests], np.int64) for rows in splits)
    rows, pairs = np.concatenate(splits), set()
    pictures = [Picture(found.digests[row], data.locations[row], data.boxes[row]) for row in rows.tolist()]
    with closing(Checker(cache.db, lambda one: cache.thumbnail(one.digest, one.box))) as checker, cache.db.errors():
        signatures, vectors = checker.signatures(pictures, are_compared=False), found.vectors[rows]
        for start, end in itertools.pairwise(np.cumsum(list(map(len, splits))).tolist()):
            proposed = [
                *candidates.exactly(
                    signatures[start:end], signatures[:start], candidates.BY_SIGNATURE, _SAME_SIGNATURE
                ),
                *candidates.exactly(vectors[start:end], vectors[:start], nearest),
            ]
            pairs |= {(start + n, m) for n, m in proposed if pictures[start + n].name != pictures[m].name}
        with progress("Looking for leaks", len(pairs), "pairs") as advance:
            verdicts = checker.verdicts([(pictures[n], pictures[m]) for n, m in sorted(pairs)], advance)
    copies = [
        pair for pair, verdict in zip(sorted(pairs), verdicts, strict=True) if verdict and verdict.kind == Kind.COPY
    ]
    return np.asarray(rows[np.array(copies, np.int64).reshape(-1, 2)])
