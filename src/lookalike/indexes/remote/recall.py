"""How hard a database must search to reach the recall that was asked for, measured against the store's vectors."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from lookalike.indexes.local.index import View
from lookalike.indexes.local.vector_file import exact_search
from lookalike.indexes.protocol import Neighbours, Rows
from lookalike.indexes.remote.client import Clauses, Hits
from lookalike.indexes.remote.connection import Link
from lookalike.indexes.remote.records import Record
from lookalike.models.encoder import Vectors
from lookalike.models.heads import unit
from lookalike.progress import log
from lookalike.store import items, spaces
from lookalike.store.database import Database

UNMEASURED_EFFORT = 256
_EFFORTS = (64, 128, 256, 512, 1024, 2048, 4096)
_QUERIES, _QUERIES_A_STEP, _K = 200, 25, 10
_MARGIN = 0.5  # of the misses that the target allows, since other queries fare worse than those tuned on
# An item's own vector is a node of the graph, and finds its neighbours far more surely than a new picture does.
_ASIDE = 1 / 3  # so this much of another item's is added to it
_BATCH = 4096
_QUERIES_AT_ONCE, _HITS_AT_ONCE = 100, 100_000
_LONGEST_WAIT, _PAUSE = 600, 5  # seconds


def ask(link: Link, name: str, queries: Vectors, k: int, where: Clauses, effort: int) -> list[Hits]:
    """In requests whose size every server takes."""
    step, found = max(1, min(_QUERIES_AT_ONCE, _HITS_AT_ONCE // k)), []
    for start in range(0, len(queries), step):
        some = queries[start : start + step]
        found += link.ask(lambda server: server.search(name, some, k, where, max(k, effort)))  # noqa: B023
    return found


def scan(db: Database, view: View, queries: Vectors, k: int, among: Rows | None = None) -> list[Neighbours]:
    """Exact search through the store, in bounded memory. Call it within a transaction."""
    if among is None:
        batches = spaces.read_vectors(db, view.space)
    else:
        parts = (among[start : start + _BATCH].tolist() for start in range(0, len(among), _BATCH))
        batches = ((keys, spaces.item_vectors(db, view.space, keys)) for keys in parts)
    best = [Neighbours.none()] * len(queries)
    for keys, vectors in batches:
        own, found = np.array(keys, np.int64), exact_search(view.head(vectors), queries, k, None)
        best = [
            Neighbours.merge([old, Neighbours(own[rows], scores)], k)
            for old, (rows, scores) in zip(best, found, strict=True)
        ]
    return best


def measure(
    db: Database, link: Link, record: Record, view: View, texts: Callable[[], Vectors | None], target: float
) -> None:
    """Fill in the record. Half of the queries choose the effort, and the other half give the recall."""
    record.measured_size, record.recall = record.size, {}
    if record.size <= 2 * _K:
        return
    end = time.monotonic() + _LONGEST_WAIT
    while not link.write(lambda server: server.settle(record.name)):
        if time.monotonic() > end:
            log.warning("%s is still indexing. Run `lookalike reindex` later to measure its recall", link.title)
            return
        time.sleep(_PAUSE)
    probes = texts()
    with db.reading():
        own = view.head(spaces.item_vectors(db, view.space, items.spread_keys(db, _QUERIES)))
        own = unit(own + _ASIDE * np.roll(own, len(own) // 2, axis=0))
        truth = scan(db, view, own if probes is None else np.vstack([own, probes]), _K + 1)
    for kind, queries, best, skipped in (
        ("pictures", own, truth[: len(own)], 1),
        ("texts", probes, truth[len(own) :], 0),
    ):
        if queries is None or len(queries) < 2:
            continue
        tuning, measuring = (partial(_missed, link, record.name, queries[n::2], best[n::2], skipped) for n in (0, 1))
        allowed = _MARGIN * (1 - target)
        effort = next((one for one in _EFFORTS[:-1] if tuning(one, allowed) <= allowed), _EFFORTS[-1])
        record.efforts[kind], record.recall[kind] = effort, 1 - measuring(effort)


def _missed(
    link: Link, name: str, queries: Vectors, truth: list[Neighbours], skipped: int, effort: int, enough: float = 1
) -> float:
    """The share of true neighbours that is not found. It stops once that is sure to be over `enough`."""
    missed = 0.0
    for start in range(0, len(queries), _QUERIES_A_STEP):
        found = ask(link, name, queries[start : start + _QUERIES_A_STEP], _K + skipped, [], effort)
        missed += sum(1 - _share(hits, exact, skipped) for hits, exact in zip(found, truth[start:], strict=False))
        if missed > enough * len(queries):
            break
    return missed / len(queries)


def _share(hits: Hits, exact: Neighbours, skipped: int) -> float:
    """By score, so that equal vectors count alike. The item that a query was made from is skipped."""
    floor = exact.scores[: _K + skipped][-1] - 1e-5
    return max(0, sum(score >= floor for score in hits[1]) - skipped) / _K
