"""Match a query's words against ids, columns, captions and the names of files and folders."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from lookalike.embedding.active_model import ModelLoader
from lookalike.filtering.tree import NO_FILTER, Filter
from lookalike.indexes.protocol import Mask
from lookalike.search.keyword_hits import LEVELS, KeywordHits
from lookalike.search.keyword_index import Passing, PostingsCache, VisibleIndex
from lookalike.search.keyword_scores import TextScores, score_text
from lookalike.search.queries import Query
from lookalike.search.snapshot import Snapshot
from lookalike.store.spaces import Space

_BESIDE_PICTURE = 0.25  # on the scores of words that go with a picture, which they steer and must not outweigh
_SAMPLE = 48  # items


class KeywordMatcher:
    """Finds the keyword hits of queries, and remembers where the common words are. Threads share it."""

    def __init__(self, models: ModelLoader) -> None:
        self._models = models
        self._cache: PostingsCache | None = None

    def find(
        self,
        snapshot: Snapshot,
        parts: Sequence[Query],
        where: Filter,
        *,
        visible: Filter = NO_FILTER,
        columns: Sequence[str] | None = None,
    ) -> KeywordHits | None:
        """Return what a query's texts find among the items that pass `where`, or None if no item has their words.

        `visible` and `columns` are all that the caller may see. Nothing else affects the hits, not even a word's IDF.
        """
        wanted = [part for part in parts if part.weight > 0]
        texts = [(part.subject, part.weight) for part in wanted if isinstance(part.subject, str)]
        if not texts:
            return None
        self._cache = cache = PostingsCache.current(snapshot, self._cache)
        index = VisibleIndex(snapshot, cache, visible, columns)
        passing = Passing(snapshot, cache, where)
        is_known = partial(self._is_known_word, snapshot.gallery.space)
        found = [(scores, weight) for text, weight in texts if (scores := score_text(index, passing, text, is_known))]
        if not found:
            return None
        levels, complete, contradicted = _combine(found, wanted)
        terms = [hit for text, _ in found for hit in text.terms]
        return KeywordHits(index.keys, levels, complete, contradicted, passing.mask, terms, passing.sample(_SAMPLE))

    def takes_text(self, space: Space) -> bool:
        """Return whether the model embeds texts. If it does not, a text can find items only by its words."""
        return bool(space.model.name) and self._models.for_space(space).takes_text

    def _is_known_word(self, space: Space, word: str) -> bool:
        """Return whether the model has one token for a word, as it has for the common words of its languages."""
        if not self.takes_text(space):
            return False
        model = self._models.for_space(space)
        # After another word, since a text's first has other tokens. With one token, all the others stay in place.
        ids = model.tokenize(f"a {word[:30]}")
        return sum(one != other for one, other in zip(ids, model.tokenize("a a"), strict=False)) <= 1


def _combine(found: list[tuple[TextScores, float]], wanted: list[Query]) -> tuple[NDArray[np.uint8], Mask, Mask]:
    """Add the texts' scores up by their weights. Only a query of nothing but texts is matched or contradicted."""
    largest = max(part.weight for part in wanted)  # dividing by it keeps the sum finite
    total = sum(part.weight / largest for part in wanted)
    has_picture = not all(isinstance(part.subject, str) for part in wanted)
    size = len(found[0][0].scores)
    levels = np.zeros(size, np.float32)
    complete = np.full(size, len(found) == len(wanted))
    contradicted = np.zeros(size, bool)
    for text, weight in found:
        scores = _BESIDE_PICTURE * text.scores.clip(max=1) if has_picture else text.scores
        levels += scores * np.float32(LEVELS * (weight / largest) / total)
        complete &= text.complete
        if not has_picture:
            contradicted |= text.contradicted
    return np.maximum(np.rint(levels).astype(np.uint8), complete), complete, contradicted
