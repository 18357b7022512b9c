"""Answering a user's search, or many at once."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from lookalike.embedding.active_model import ModelLoader
from lookalike.errors import UsageError
from lookalike.filtering.parsing import split_filter
from lookalike.parallel import batched
from lookalike.results import Results
from lookalike.search.browsing import as_results
from lookalike.search.queries import Queries, parse_query
from lookalike.search.rerank import search_and_rerank
from lookalike.search.searcher import Options, Searcher
from lookalike.store.database import Database
from lookalike.store.spaces import required_space

_BATCH = 1000  # queries


def search(
    db: Database,
    searcher: Searcher,
    models: ModelLoader,
    query: Queries,
    options: Options,
    *,
    unlike: Queries | None = None,
    box: Sequence[float] | None = None,
    rerank: bool = False,
) -> Results:
    """Return the best matches of one query."""
    parts = parse_query(query, unlike, box)
    if rerank and (len(parts) > 1 or not parts[0].is_picture):
        raise UsageError("re-ranking compares pictures, so its query is one picture")
    options = _reusable(options)
    with db.errors():
        if rerank:
            matches = search_and_rerank(db, searcher, models.for_space(required_space(db)), parts[0], options)
        else:
            [matches] = searcher.search([parts], options)
    return as_results(db, matches)


def search_many(
    db: Database, searcher: Searcher, queries: Iterable[Queries], options: Options, *, unlike: Queries | None = None
) -> list[Results]:
    """Return the best matches of each query, which may be the rows of an array."""
    if isinstance(queries, str | bytes) or not isinstance(queries, Iterable) or getattr(queries, "ndim", 2) != 2:
        raise UsageError("search_many takes a list of queries, or an array with one in each row")
    options = _reusable(options)
    results = []
    with db.errors():
        for batch in batched((parse_query(query, unlike) for query in queries), _BATCH):
            results += [as_results(db, matches) for matches in searcher.search(batch, options)]
    return results


def _reusable(options: Options) -> Options:
    """A filter is read again for each batch and each transaction, which would use up an iterator."""
    return options if options.where is None else replace(options, where=split_filter(options.where))
