"""The lowest cosine at which an item fits a query, from the query's best cosines.

Cosines mean something else with every model, so there is a rule only for those that have been measured.
The benchmark `relevance-settings` chooses their numbers, and `relevance` measures them on other pictures.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lookalike.embedding.active_model import ModelLoader
from lookalike.indexes.protocol import Scores
from lookalike.search.queries import Query, has_text
from lookalike.store.spaces import Space

NEIGHBOURS = 100  # whose cosines a rule reads
_ROUNDING = 1e-5  # by which two ways to compute one cosine may differ


@dataclass(frozen=True)
class CutoffRule:
    """Nothing fits unless the best cosine reaches `floor`. Else the cut-off is linear in the mean of those that fit.

    So it stays high under a match that is one of a kind, and falls where many good ones follow the best.
    """

    floor: float
    intercept: float
    slope: float
    lowest: float = -math.inf
    highest: float = math.inf

    def cutoff(self, cosines: Scores) -> float:
        """Return the cut-off for a query with these best cosines, which fall. They are taken in until one fails it."""
        if not len(cosines) or cosines[0] < self.floor:
            return self.floor
        cosines = cosines[:NEIGHBOURS]
        means = np.cumsum(cosines, dtype=np.float64) / np.arange(1, len(cosines) + 1)
        cutoffs = np.clip(self.intercept + self.slope * means, self.lowest, self.highest)
        next_fails = np.append(cosines[1:] < cutoffs[:-1], True)
        return min(float(cutoffs[next_fails.argmax()]), float(cosines[0]) - _ROUNDING)


_TEXT_RULES = {
    "siglip2": CutoffRule(floor=0.105, intercept=0.021, slope=0.7),
    "siglip": CutoffRule(floor=0.068, intercept=0.01, slope=0.7),  # the same logits, by each model's scale and bias
}
_PICTURE_RULES = {
    "siglip2": CutoffRule(floor=0.75, intercept=-0.495, slope=1.5, lowest=0.68, highest=0.9),
}


def rule_for(models: ModelLoader, space: Space, like: Sequence[Query], by_text: bool) -> CutoffRule | None:
    """Return the rule for a query's positive parts, or None if there is no evidence for one.

    There is none for ready vectors, for words together with a picture, and where tuning has changed the cosines.
    """
    if not like or any(part.is_vector for part in like):
        return None
    name = _untuned_name(models, space, by_text)
    if all(isinstance(part.subject, str) for part in like):
        return _TEXT_RULES.get(name)
    return None if has_text(like) else _PICTURE_RULES.get(name)


def _untuned_name(models: ModelLoader, space: Space, by_text: bool) -> str:
    """Return the name of the pretrained model whose cosines a gallery has, or nothing if tuning has changed them."""
    tuning = models.own_tuning(space.model)
    if tuning is None:
        return space.model.name
    heads = tuning.heads
    changes_texts = by_text and (heads.texts or tuning.words)
    return "" if tuning.blocks or heads.for_gallery(by_text) or changes_texts else tuning.backbone.name
