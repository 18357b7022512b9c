"""Score the items by the words of one text.

An item's score is the share of the words that it has, times the same share with each word weighted by its inverse
document frequency (IDF). So one word of several counts for little, and a common one for less.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lookalike.indexes.protocol import Mask
from lookalike.search.keyword_hits import TermHit
from lookalike.search.keyword_index import Passing, VisibleIndex
from lookalike.search.keyword_matching import FoundWord, find_wholes, find_words
from lookalike.store.keyword_terms import ID, without_extension
from lookalike.store.words import has_digit

_MAX_CHARACTERS = 1000  # of a text

# How much a word counts for, by what stands in its place.
_OTHER_NUMBER = 0.97
_ONLY_OTHER_NUMBER = 0.35  # of an ordinary word: where no item says "trainers", "Trainer Socks" are something else
_EXPANDED = 0.9
_GUESSED = 0.5
# And by where it stands. In a name, a word counts for more the less that the model can make of it.
_OUTSIDE_TITLE = 0.85  # of an ordinary word, which a category has for more items than it fits
_IN_DESCRIPTION = 0.55
_ORDINARY_IN_NAME = 0.4
_UNUSUAL_IN_NAME = 0.5

_INCOMPLETE = 0.35  # on the score of an item that lacks a word
_WHOLE_VALUE = 1  # is added to the score where the text is all of a value
_WHOLE_ID = 2


class TextScores(NamedTuple):
    """What one text found. The arrays have a place for each item."""

    scores: NDArray[np.float32]
    complete: Mask
    contradicted: Mask
    terms: list[TermHit]


def score_text(index: VisibleIndex, passing: Passing, text: str, is_known: Callable[[str], bool]) -> TextScores | None:
    """Return the scores of the items that pass, and 0 for the rest; or None if no visible item has any of the words.

    So a search's own filter does not make "shirt" a typo for "skirt".
    """
    text = without_extension(text[:_MAX_CHARACTERS].strip())
    words = find_words(index, text, is_known)
    for word in words:
        word.hits = list(map(passing.narrow, word.hits))
    wholes = list(map(passing.narrow, find_wholes(index, text)))
    terms = [hit for word in words for hit in word.hits] + wholes
    if not terms:
        return None
    scores, complete, contradicted = _score_words(index, words, passing.count())
    raised = [(hit.rows, scores[hit.rows] + _whole_bonus(hit)) for hit in sorted(wholes, key=_whole_bonus)]
    for rows, values in raised:  # so an item is raised once, for the best of its values
        scores[rows] = values
        complete[rows] = True
        contradicted[rows] = False
    return TextScores(scores, complete, contradicted, terms)


def _score_words(
    index: VisibleIndex, words: list[FoundWord], item_count: int
) -> tuple[NDArray[np.float32], Mask, Mask]:
    size = len(index.keys)
    plain = np.zeros(size, np.uint16)  # sums of percents
    weighted = np.zeros(size, np.float32)
    complete = np.full(size, all(word.hits and not word.is_guess for word in words))
    lacks_required = np.zeros(size, bool)
    total_idf = 0.0
    for word in words:
        weigh = partial(_weight, index, word)
        percents = np.zeros(size, np.uint8)  # of the word that each item has
        for hit in sorted(word.hits, key=weigh):
            percents[hit.rows] = round(100 * weigh(hit))
        frequency = int(np.count_nonzero(percents))
        idf = math.log(1 + (item_count - frequency + 0.5) / (frequency + 0.5))  # as in BM25
        total_idf += idf
        complete &= percents > 0
        if word.is_required:
            lacks_required |= percents == 0
        if frequency:
            plain += percents
            weighted += percents * np.float32(idf)
    weighted *= plain
    weighted *= _INCOMPLETE / (100 * total_idf * 100 * len(words))
    weighted[np.flatnonzero(complete)] /= _INCOMPLETE
    return weighted, complete, lacks_required if index.is_one_catalogue else lacks_required & (plain > 0)


def _weight(index: VisibleIndex, word: FoundWord, hit: TermHit) -> float:
    """Return how much of a word a hit counts for."""
    return _spelling_weight(word, hit) * _field_weight(index, word, hit)


def _spelling_weight(word: FoundWord, hit: TermHit) -> float:
    if word.is_expanded:
        return _GUESSED if word.is_guess else _EXPANDED
    if hit.word == word.text:
        return 1
    is_only_form = all(other.word != word.text for other in word.hits)
    return _ONLY_OTHER_NUMBER if word.is_ordinary and is_only_form else _OTHER_NUMBER


def _field_weight(index: VisibleIndex, word: FoundWord, hit: TermHit) -> float:
    if hit.is_in_name:
        if word.is_ordinary:
            return _ORDINARY_IN_NAME
        return 1 if has_digit(word.text) else _UNUSUAL_IN_NAME
    if hit.field.name == index.title:
        return 1
    if hit.field.kind == "long text" or hit.field.name == index.description:
        return _IN_DESCRIPTION
    return _OUTSIDE_TITLE if word.is_ordinary else 1


def _whole_bonus(hit: TermHit) -> float:
    if hit.is_prefix:
        return _EXPANDED
    return _WHOLE_ID if hit.field == ID else _WHOLE_VALUE
