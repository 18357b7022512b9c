"""Edited copies on both sides of a split, found as `duplicates --against` finds them."""

import numpy as np

from lookalike.collection.duplicates import candidates
from lookalike.collection.duplicates.checking import Checker, Picture, in_walking_order
from lookalike.datasets.labelled import Dataset
from lookalike.evaluation.vectors import Embedded, VectorCache
from lookalike.matching.copies import Kind
from lookalike.metrics import Integers
from lookalike.progress import progress

_BY_VECTOR = 3  # fewer than `duplicates` takes, since this runs unasked


def edited_copies(data: Dataset, cache: VectorCache, found: Embedded, held: Integers, others: Integers) -> Integers:
    """(pairs, 2): a row that is held out, and one of the others that is the same photograph in other bytes."""
    held, others = (
        np.array([row for row in rows.tolist() if row in found.digests], np.int64) for rows in (held, others)
    )
    pictures = {row: Picture(found.digests[row], data.locations[row], data.boxes[row]) for row in (*held, *others)}
    checker = Checker(cache.db, lambda picture: cache.thumbnail(picture.digest, picture.box))
    with cache.db.errors():
        signatures = np.split(checker.signatures([pictures[row] for row in (*held, *others)]), [len(held)])
        proposed = [
            *candidates.by_signature(signatures[0], signatures[1], is_among=False),
            *candidates.by_vector(found.vectors[held], found.vectors[others], _BY_VECTOR),
        ]
        rows = ((int(held[n]), int(others[m])) for n, m in proposed)
        pairs = in_walking_order((pair for pair in rows if pictures[pair[0]].name != pictures[pair[1]].name), len(data))
        with progress("Looking for leaks", len(pairs), "pairs") as advance:
            verdicts = checker.verdicts([(pictures[first], pictures[second]) for first, second in pairs], advance)
    copies = [pair for pair, verdict in zip(pairs, verdicts, strict=True) if verdict and verdict.kind == Kind.COPY]
    is_held = set(held.tolist())
    return np.array([pair if pair[0] in is_held else pair[::-1] for pair in copies], np.int64).reshape(-1, 2)
