"""The lowest cosine at which an item fits a query, from the query's best cosines.

Cosines mean something else with every model, so there is a rule only for those that have been measured.
The benchmark `relevance-settings` chooses their numbers, and `relevance` measures them on other pictures.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from lookalike.embedding.active_model import ModelLoader
from lookalike.indexes.protocol import Scores
from lookalike.search.queries import Query, has_text
from lookalike.store.spaces import Space

NEIGHBOURS = 3  # the most whose cosines a rule reads
_ROUNDING = 1e-5  # by which two ways to compute one cosine may differ


@dataclass(frozen=True)
class CutoffRule:
    """Nothing fits unless the best cosine reaches `floor`. Else the cut-off is linear in the cosine at one rank."""

    floor: float
    intercept: float
    slope: float
    rank: int = 1
    lowest: float = -math.inf
    highest: float = math.inf

    def cutoff(self, cosines: Scores) -> float:
        """Return the cut-off for a query with these best cosines, which fall."""
        if not len(cosines) or cosines[0] < self.floor:
            return self.floor
        linear = self.intercept + self.slope * float(cosines[: self.rank][-1])
        return min(max(linear, self.lowest), self.highest, float(cosines[0]) - _ROUNDING)


_TEXT_RULES = {
    "siglip2": CutoffRule(floor=0.105, intercept=0.009, slope=0.7),
    "siglip": CutoffRule(floor=0.068, intercept=-0.001, slope=0.7),  # the same logits, by each model's scale and bias
}
# A picture's best match may be a copy of it, so the third says better how alike the things of its kind are.
_PICTURE_RULES = {
    "siglip2": CutoffRule(floor=0.75, intercept=-0.515, slope=1.5, rank=3, lowest=0.68, highest=0.9),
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
