"""Re-ranking a search's top matches by their patches."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from lookalike.errors import PictureError
from lookalike.indexes.gallery import Gallery
from lookalike.matching.patches import CANDIDATES, rerank_by_patches
from lookalike.models.arrays import Vectors
from lookalike.progress import log
from lookalike.results import Match
from lookalike.search.browsing import read_item_picture, thumbnail
from lookalike.search.queries import Query
from lookalike.store.database import Database
from lookalike.store.items import evenly_spaced_keys
from lookalike.store.vectors import item_vectors

if TYPE_CHECKING:
    from lookalike.models.model import Model

_MEAN_SAMPLE = 1000  # items, whose vectors stand for the gallery's mean


def rerank_matches(
    db: Database, view: Gallery, model: "Model", query: Query, query_vector: Vectors, matches: list[Match]
) -> list[Match]:
    """Re-order the top matches of one picture. Scores stay the cosines, so they may not descend."""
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
        return matches

    candidate_vectors = view.head(item_vectors(db, view.space, [match.key for match in candidates]))
    gallery_sample = view.head(item_vectors(db, view.space, evenly_spaced_keys(db, _MEAN_SAMPLE)))
    patches = model.embed_patches([query.picture(side), *pictures])
    scores = rerank_by_patches(np.vstack([query_vector, candidate_vectors]), patches, gallery_sample.mean(axis=0))
    reranked = [candidates[place] for place in np.argsort(-scores, kind="stable")]
    return [*reranked, *matches[CANDIDATES:]]
