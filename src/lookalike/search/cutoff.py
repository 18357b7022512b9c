"""The lowest cosine at which an item fits a query, from the query's best cosines.

Cosines mean something else with every model, so there is a rule only for those that have been measured.
`python -m benchmarks.relevance` measures them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from lookalike.embedding.active_model import ModelLoader
from lookalike.indexes.protocol import Scores
from lookalike.search.queries import Query, has_text
from lookalike.store.spaces import Space

NEIGHBOURS = 3  # whose cosines a rule reads
_ROUNDING = 1e-5  # by which two ways to compute one cosine may differ


@dataclass(frozen=True)
class CutoffRule:
    """Nothing fits unless the best cosine reaches `floor`. Else the cut-off is linear in the best and the third."""

    floor: float
    intercept: float
    of_best: float
    of_third: float
    lowest: float = -math.inf
    highest: float = math.inf

    def cutoff(self, cosines: Scores) -> float:
        """Return the cut-off for a query with these best cosines, which fall."""
        if not len(cosines) or cosines[0] < self.floor:
            return self.floor
        best = float(cosines[0])
        third = float(cosines[:NEIGHBOURS][-1])
        linear = self.intercept + self.of_best * best + self.of_third * third
        return min(max(linear, self.lowest), self.highest, best - _ROUNDING)


# A text's best match that stands far above the third is one of a kind, and raises the cut-off. A picture's best match
# may be a copy of it, so there the third says how alike the things of its kind are.
_TEXT_RULES = {
    "siglip2": CutoffRule(floor=0.105, intercept=0.0315, of_best=0.75, of_third=-0.25),
}
_PICTURE_RULES = {
    "siglip2": CutoffRule(floor=0.75, intercept=-0.555, of_best=0, of_third=1.5, lowest=0.68, highest=0.9),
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
