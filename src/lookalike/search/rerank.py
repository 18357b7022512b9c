"""Re-ordering a search's top matches by their patches."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from lookalike.errors import PictureError
from lookalike.images.boxes import Box
from lookalike.images.decoding import Decoded, decode, read_picture
from lookalike.matching.patches import CANDIDATES, second_opinion
from lookalike.progress import log
from lookalike.results import Match
from lookalike.search.queries import Query
from lookalike.search.searcher import Options, Searcher
from lookalike.sources.contents import read_content
from lookalike.store import items, spaces
from lookalike.store.database import Database

if TYPE_CHECKING:
    from lookalike.models.model import Model

_ENOUGH_FOR_A_MEAN = 1000


def read_again(path: str, box: Box | None, side: int, thumbnail: Callable[[], bytes | None]) -> Decoded:
    """From the file, or from the stored thumbnail for a URL or a file that is away."""
    try:
        with read_content(path).file as file:
            return decode(file, path, side, box)
    except PictureError as error:
        if stored := thumbnail():
            return read_picture(stored)
        raise PictureError(f"{path}: {error}") from None


def reranked(
    db: Database,
    searcher: Searcher,
    model: "Model",
    query: Query,
    options: Options,
    thumbnail: Callable[[Match], bytes | None],
) -> list[Match]:
    """Scores stay the cosines, so they may not descend."""
    side, view = model.backbone.preprocessor.decode_side, searcher.view()
    [matches], [vector] = searcher.search_with_vectors([[query]], replace(options, k=max(options.k, CANDIDATES)))
    if len(top := matches[:CANDIDATES]) < 2:
        return matches
    try:
        pictures = [read_again(match.path, match.box, side, partial(thumbnail, match)) for match in top]
    except PictureError as error:
        log.warning("Not re-ranked, since a candidate cannot be read: %s", error)
        return matches[: options.k]
    own, others = (
        view.head(spaces.item_vectors(db, view.space, keys))
        for keys in ([match.key for match in top], items.spread_keys(db, _ENOUGH_FOR_A_MEAN))
    )
    patches = model.embed_patches([query.picture(side), *pictures])
    scores = second_opinion(np.vstack([vector, own]), patches, others.mean(axis=0))
    matches[:CANDIDATES] = [top[place] for place in np.argsort(-scores, kind="stable")]
    return matches[: options.k]
