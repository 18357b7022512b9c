"""Score the items by the words of one text.

An item's coverage is the share of the words that it has, each weighted by its inverse document frequency (IDF).
Its score is the square of that, so that one word of several counts for little.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lookalike.indexes.protocol import Mask
from lookalike.search.keyword_hits import TermHit
from lookalike.search.keyword_index import VisibleIndex
from lookalike.search.spelling import STOP_WORDS, one_edit_away, other_numbers
from lookalike.store.keyword_terms import ID, is_number, without_extension
from lookalike.store.words import has_digit, is_unspaced, text_words

MAX_WORDS = 32  # of a text. The rest count only as part of the whole
_MAX_CHARACTERS = 1000

# How much a word counts for, by what stands in its place.
_OTHER_NUMBER = 0.95
_CORRECTED = 0.9  # a typo, or the start of a word
_ORDINARY_PREFIX = 0.45  # "cat" may be the start of "Catwalk", but is more likely a cat
# And by where it stands. In a name, a word counts for more the less that the model can make of it.
_IN_LONG_TEXT = 0.55
_ORDINARY_IN_NAME = 0.4
_UNUSUAL_IN_NAME = 0.55

_INCOMPLETE = 0.5  # on the score of an item that lacks a word
_WHOLE_VALUE = 1  # is added to the score where the text is all of a value
_WHOLE_ID = 2

_MIN_PREFIX = 3  # letters or digits
_MIN_CODE_PREFIX = 4
_MIN_CORRECTED = 3  # letters, beside other words that vouch for the correction
_MIN_CORRECTED_ALONE = 4
_MAX_CORRECTED = 30
_MAX_CORRECTIONS = 2  # words of one text
_MAX_ORDINARY_DIGITS = 2  # as in "2 dogs"


class TextScores(NamedTuple):
    """What one text found. The arrays have a place for each item."""

    scores: NDArray[np.float32]
    complete: Mask
    terms: list[TermHit]


@dataclass
class _Word:
    """One word of the text, and what was found for it."""

    text: str
    is_ordinary: bool
    hits: list[TermHit]
    is_expanded: bool = False  # whether the hits are of longer words, or of a correction

    @property
    def is_guess(self) -> bool:
        """Whether its hits are too unsure to make an item complete."""
        return self.is_expanded and self.is_ordinary

    @property
    def weight_in_name(self) -> float:
        if self.is_ordinary:
            return _ORDINARY_IN_NAME
        return 1 if has_digit(self.text) else _UNUSUAL_IN_NAME

    def weight(self, hit: TermHit) -> float:
        """Return how much of the word a hit counts for."""
        if self.is_expanded:
            spelling = _ORDINARY_PREFIX if self.is_ordinary else _CORRECTED
        else:
            spelling = 1 if hit.word == self.text else _OTHER_NUMBER
        if hit.is_in_name:
            return spelling * self.weight_in_name
        return spelling * (_IN_LONG_TEXT if hit.field.kind == "long text" else 1)


def score_text(index: VisibleIndex, text: str, is_known: Callable[[str], bool]) -> TextScores | None:
    """Return the items' scores, or None if nothing matched. `is_known` tells the words of a language from others."""
    text = without_extension(text[:_MAX_CHARACTERS].strip())
    all_words = text_words(text)
    if not all_words:
        return None
    words = _find_words(index, all_words, _ordinary_words(text, all_words, is_known))
    wholes = _find_wholes(index, text, "".join(all_words))
    terms = [hit for word in words for hit in word.hits] + wholes
    if not terms:
        return None
    scores, complete = _coverage_scores(index, words)
    for hit in wholes:
        complete[hit.rows] = True
    _add_wholes(scores, wholes)
    return TextScores(scores, complete, terms)


def _ordinary_words(text: str, words: list[str], is_known: Callable[[str], bool]) -> set[str]:
    """Return those of a text's words that the model knows, with their accents or without, and its small numbers."""
    ordinary = {
        word
        for word in words[:MAX_WORDS]
        if (len(word) <= _MAX_ORDINARY_DIGITS if has_digit(word) else is_unspaced(word) or is_known(word))
    }
    for written in re.findall(r"\w+", text)[:MAX_WORDS]:
        if not written.isascii() and is_known(written):
            ordinary.update(text_words(written))
    return ordinary


def _find_words(index: VisibleIndex, all_words: list[str], ordinary: set[str]) -> list[_Word]:
    """Look each word up as it is; failing that, as the start of a word; and failing that, as a typo."""
    texts = _join_letters(index, all_words[:MAX_WORDS])
    texts = [text for text in texts if text not in STOP_WORDS] or texts
    words = [_Word(text, text in ordinary, index.find_words({text, *other_numbers(text)})) for text in texts]
    words = list({word.text: word for word in _without_straddling_pairs(words)}.values())
    for word in words:
        if not word.hits and len(word.text) >= _MIN_PREFIX:
            word.hits = index.find_prefix(word.text)
            word.is_expanded = True
    _correct_typos(index, words)
    return words


def _join_letters(index: VisibleIndex, texts: list[str]) -> list[str]:
    """Read "t shirt" as "tshirt", if the items have that word."""
    joined: list[str] = []
    for text in texts:
        follows_letter = joined and len(joined[-1]) == 1 and joined[-1] not in STOP_WORDS
        compound = joined[-1] + text if follows_letter else ""
        if compound.isalpha() and len(text) >= _MIN_PREFIX and index.find_words({compound, *other_numbers(compound)}):
            joined[-1] = compound
        else:
            joined.append(text)
    return joined


def _without_straddling_pairs(words: list[_Word]) -> list[_Word]:
    """Drop each pair of characters that no item has, between two that are found. It spans the end of a word."""
    straddling = {
        place
        for place, (before, word, after) in enumerate(zip(words, words[1:], words[2:], strict=False), start=1)
        if is_unspaced(word.text) and not word.hits and before.hits and after.hits
        if word.text == before.text[-1] + after.text[0]
    }
    return [word for place, word in enumerate(words) if place not in straddling]


def _correct_typos(index: VisibleIndex, words: list[_Word]) -> None:
    """Give the words that were not found the hits of their likeliest corrections.

    No ordinary word is corrected. Nor is any other, unless some item then has all the words:
    a text with more words that no item has is more likely in another language than mistyped.
    """
    missing = [word for word in words if not word.hits]
    is_alone = len(words) == 1
    if not 0 < len(missing) <= _MAX_CORRECTIONS or not all(_may_be_typo(word, is_alone) for word in missing):
        return
    candidates = [_corrections(index, word.text, keeps_first_letter=is_alone) for word in missing]
    if not all(candidates):
        return
    context = np.ones(len(index.keys), bool)  # the items that have all the other words
    for word in words:
        if word.hits:
            context &= _mask(index, word.hits)
    chosen = []
    for corrections in candidates:
        best = max(corrections, key=lambda hits: int(np.count_nonzero(context & _mask(index, hits))))
        context &= _mask(index, best)
        chosen.append(best)
    if context.any():
        for word, hits in zip(missing, chosen, strict=True):
            word.hits = hits
            word.is_expanded = True


def _may_be_typo(word: _Word, is_alone: bool) -> bool:
    shortest = _MIN_CORRECTED_ALONE if is_alone else _MIN_CORRECTED
    return not word.is_ordinary and not has_digit(word.text) and shortest <= len(word.text) <= _MAX_CORRECTED


def _corrections(index: VisibleIndex, text: str, *, keeps_first_letter: bool) -> list[list[TermHit]]:
    """Return the hits of each word that is one typo away, in alphabetical order."""
    edits = [edit for edit in one_edit_away(text) if len(edit) >= _MIN_CORRECTED]
    if keeps_first_letter:
        edits = [edit for edit in edits if edit[0] == text[0] or len(text) > _MIN_CORRECTED_ALONE + 1]
    by_word: dict[str, list[TermHit]] = {}
    for hit in index.find_words(edits):
        by_word.setdefault(hit.word, []).append(hit)
    return list(by_word.values())


def _find_wholes(index: VisibleIndex, text: str, joined: str) -> list[TermHit]:
    """Return the hits of the values that the text is all of, or for a code, the start of."""
    is_code = has_digit(joined)
    hits = index.find_whole(joined)
    if is_number(text):
        hits += index.find_number_id(text)
    elif not hits and is_code and len(joined) >= _MIN_CODE_PREFIX and " " not in text:
        hits = index.find_whole(joined, is_prefix=True)
    return [hit for hit in hits if is_code or not hit.is_in_name]  # a file called "beach" is no surer than its folder


def _coverage_scores(index: VisibleIndex, words: list[_Word]) -> tuple[NDArray[np.float32], Mask]:
    size = len(index.keys)
    item_count = len(index.passing)
    coverage = np.zeros(size, np.float32)
    complete = np.full(size, all(word.hits and not word.is_guess for word in words))
    total_idf = 0.0
    for word in words:
        percents = np.zeros(size, np.uint8)  # of the word that each item has
        for hit in sorted(word.hits, key=word.weight):
            percents[hit.rows] = round(100 * word.weight(hit))
        frequency = int(np.count_nonzero(percents))
        idf = math.log(1 + (item_count - frequency + 0.5) / (frequency + 0.5))
        total_idf += idf
        if frequency:
            coverage += percents * np.float32(idf)
            complete &= percents > 0
    coverage /= 100 * total_idf
    coverage *= coverage
    coverage *= np.float32(_INCOMPLETE) + np.float32(1 - _INCOMPLETE) * complete
    return coverage, complete


def _add_wholes(scores: NDArray[np.float32], wholes: list[TermHit]) -> None:
    """Raise each item's score once, for the best of its values that the text is all of."""

    def bonus(hit: TermHit) -> float:
        if hit.is_prefix:
            return _CORRECTED
        return _WHOLE_ID if hit.field == ID else _WHOLE_VALUE

    raised = [(hit.rows, scores[hit.rows] + bonus(hit)) for hit in sorted(wholes, key=bonus)]
    for rows, values in raised:
        scores[rows] = values


def _mask(index: VisibleIndex, hits: list[TermHit]) -> Mask:
    mask = np.zeros(len(index.keys), bool)
    for hit in hits:
        mask[hit.rows] = True
    return mask
