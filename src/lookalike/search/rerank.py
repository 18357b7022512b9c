"""Re-ranking a search's top matches by their patches."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from lookalike.errors import PictureError
from lookalike.matching.patches import CANDIDATES, rerank_by_patches
from lookalike.progress import log
from lookalike.results import Match
from lookalike.search.browsing import read_item_picture, thumbnail
from lookalike.search.queries import Query
from lookalike.search.searcher import Options, Searcher
from lookalike.store.database import Database
from lookalike.store.items import evenly_spaced_keys
from lookalike.store.vectors import item_vectors

if TYPE_CHECKING:
    from lookalike.models.model import Model

_MEAN_SAMPLE = 1000  # items, whose vectors stand for the gallery's mean


def search_and_rerank(db: Database, searcher: Searcher, model: "Model", query: Query, options: Options) -> list[Match]:
    """Search by one picture, and re-order the top matches. Scores stay the cosines, so they may not descend."""
    view = searcher.view()
    deep_enough = replace(options, k=max(options.k, CANDIDATES))
    [matches], [query_vector] = searcher.search_with_vectors([[query]], deep_enough)
    candidates = matches[:CANDIDATES]
    if len(candidates) < 2:
        return matches

    side = model.backbone.preprocessor.decode_side
    try:
        pictures = [
            read_item_picture(match.path, match.box, side, partial(thumbnail, db, match)) for match in candidates
        ]
    except PictureError as error:
        log.warning("Not re-ranked, since a candidate cannot be read: %s", error)
        return matches[: options.k]

    candidate_vectors = view.head(item_vectors(db, view.space, [match.key for match in candidates]))
    gallery_sample = view.head(item_vectors(db, view.space, evenly_spaced_keys(db, _MEAN_SAMPLE)))
    patches = model.embed_patches([query.picture(side), *pictures])
    scores = rerank_by_patches(np.vstack([query_vector, candidate_vectors]), patches, gallery_sample.mean(axis=0))
    reranked = [candidates[place] for place in np.argsort(-scores, kind="stable")]
    return [*reranked, *matches[CANDIDATES:]][: options.k]
