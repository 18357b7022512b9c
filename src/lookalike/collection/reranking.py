"""Re-ordering a search's top matches by their patches."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from lookalike.collection.queries import Query
from lookalike.datasets.contents import read_content
from lookalike.errors import PictureError
from lookalike.images.boxes import Box
from lookalike.images.decoding import Decoded, decode, read_picture
from lookalike.indexes.local import View
from lookalike.matching.patches import second_opinion
from lookalike.progress import log
from lookalike.results import Match
from lookalike.store import items, spaces
from lookalike.store.database import Database

if TYPE_CHECKING:
    from lookalike.encoders.model import Model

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


def reorder(
    db: Database,
    view: View,
    model: "Model",
    query: Query,
    matches: list[Match],
    thumbnail: Callable[[Match], bytes | None],
) -> list[Match]:
    """Scores stay the cosines, so they may not descend."""
    side = model.backbone.preprocessor.decode_side
    try:
        pictures = [read_again(match.path, match.box, side, partial(thumbnail, match)) for match in matches]
    except PictureError as error:
        log.warning("Not re-ranked, since a candidate cannot be read: %s", error)
        return matches
    own, others = (
        view.head(spaces.item_vectors(db, view.space, keys))
        for keys in ([match.key for match in matches], items.spread_keys(db, _ENOUGH_FOR_A_MEAN))
    )
    vectors = np.vstack([model.embed_images([picture := query.picture(side)]), own])
    scores = second_opinion(vectors, model.embed_patches([picture, *pictures]), others.mean(axis=0))
    return [matches[place] for place in np.argsort(-scores, kind="stable")]
