"""Exact search agrees with sorting all scores, however the gallery is cut up."""

import numpy as np
import pytest

from lookalike.indexes import exact

RNG = np.random.default_rng(0)
# Small whole numbers give exact scores, with many ties.
GALLERY = RNG.integers(-2, 3, (500, 6)).astype(np.float32)
QUERIES = RNG.integers(-2, 3, (7, 6)).astype(np.float32)


def by_sorting(query, rows, k):
    return sorted(rows, key=lambda row: (-float(GALLERY[row] @ query), row))[:k]


@pytest.fixture(autouse=True)
def few_queries_at_once(monkeypatch):
    monkeypatch.setattr(exact, "_SCORES_AT_ONCE", 1000)


@pytest.mark.parametrize("share", [0, 0.05, 0.5, 1])
@pytest.mark.parametrize("k", [1, 10, 600])
def test_a_matrix_gives_the_best_allowed_rows_and_ties_go_by_row(share, k):
    allowed = np.random.default_rng(1).random(len(GALLERY)) < share
    for query, found in zip(QUERIES, exact.exact_search(GALLERY, QUERIES, k, allowed), strict=True):
        rows = by_sorting(query, np.flatnonzero(allowed), k)
        assert found.keys.tolist() == rows
        assert found.scores.tolist() == (GALLERY[rows] @ query).tolist()


@pytest.mark.parametrize("block", [1, 64, 500])
@pytest.mark.parametrize("k", [1, 10, 600])
def test_blocks_give_the_best_keys_that_are_not_hidden(block, k):
    keys = 3 * np.arange(len(GALLERY))
    hidden = [np.random.default_rng(number).permutation(1600)[: 200 * number] for number in range(len(QUERIES))]
    blocks = [(keys[start : start + block], GALLERY[start : start + block]) for start in range(0, 501, block)]
    found = exact.exact_search_blocks(blocks, QUERIES, k, hidden)
    for query, own_hidden, neighbours in zip(QUERIES, hidden, found, strict=True):
        rows = by_sorting(query, np.flatnonzero(~np.isin(keys, own_hidden)), k)
        assert neighbours.keys.tolist() == keys[rows].tolist()
        assert neighbours.scores.tolist() == (GALLERY[rows] @ query).tolist()


def test_an_empty_gallery_gives_no_neighbours():
    for found in (exact.exact_search(GALLERY[:0], QUERIES, 3), exact.exact_search_blocks([], QUERIES, 3)):
        assert [len(neighbours.keys) for neighbours in found] == [0] * len(QUERIES)
