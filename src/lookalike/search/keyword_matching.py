"""Find each word of a text among the items' words: as it is, as the start of a word, or as a typo."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lookalike.indexes.protocol import Mask
from lookalike.search.keyword_hits import TermHit
from lookalike.search.keyword_index import VisibleIndex
from lookalike.search.spelling import STOP_WORDS, one_edit_away, other_numbers
from lookalike.store.keyword_terms import is_number
from lookalike.store.words import has_digit, is_unspaced, text_words

MAX_WORDS = 32  # of a text. The rest count only as part of the whole

_MIN_PREFIX = 3  # letters or digits
_MIN_CODE_PREFIX = 4
_SHORTEST = 3  # letters, of a word that is corrected and of its correction
_LONGEST = 30
_MAX_CORRECTIONS = 2  # words of one text
_MANY_COMPLETE = 10  # items
_MAX_ORDINARY_DIGITS = 2  # as in "2 dogs"


@dataclass
class FoundWord:
    """One word of a text, and what was found for it."""

    text: str
    is_ordinary: bool  # whether the model knows it, and so can look for it in the pictures
    hits: list[TermHit]
    is_expanded: bool = False  # whether the hits are of longer words, or of a correction
    is_required: bool = False  # whether an item that lacks it cannot fit

    @property
    def is_guess(self) -> bool:
        """Whether its hits are too unsure to count as the word. "cat" starts "Catwalk", but more likely is a cat."""
        return self.is_expanded and self.is_ordinary


def find_words(index: VisibleIndex, text: str, is_known: Callable[[str], bool]) -> list[FoundWord]:
    """Look each word up as it is; failing that, as the start of a word; and failing that, as a typo.

    `is_known` tells the words of a language from other runs of letters.
    """
    texts = _join_letters(index, text_words(text)[:MAX_WORDS])
    texts = [word for word in texts if word not in STOP_WORDS] or texts
    ordinary = _ordinary_words(text, texts, is_known)
    words = [FoundWord(word, word in ordinary, index.find_words({word, *other_numbers(word)})) for word in texts]
    words = list({word.text: word for word in _without_straddling_pairs(words)}.values())
    for word in words:
        if not word.hits and len(word.text) >= _MIN_PREFIX:
            word.hits = index.find_prefix(word.text)
            word.is_expanded = True
    _correct_typos(index, words)
    _mark_required(index, words)
    return words


def find_wholes(index: VisibleIndex, text: str) -> list[TermHit]:
    """Return the hits of the values that the text is all of, or for a code, the start of."""
    joined = "".join(text_words(text))
    if not joined:
        return []
    is_code = has_digit(joined)
    hits = index.find_whole(joined)
    if is_number(text):
        hits += index.find_number_id(text)
    elif not hits and is_code and len(joined) >= _MIN_CODE_PREFIX and " " not in text:
        hits = index.find_whole(joined, is_prefix=True)
    return [hit for hit in hits if is_code or not hit.is_in_name]  # a file called "beach" is no surer than its folder


def _ordinary_words(text: str, words: list[str], is_known: Callable[[str], bool]) -> set[str]:
    """Return those of a text's words that the model knows, with their accents or without, and its small numbers."""
    ordinary = {
        word
        for word in words
        if (len(word) <= _MAX_ORDINARY_DIGITS if has_digit(word) else is_unspaced(word) or is_known(word))
    }
    for written in re.findall(r"\w+", text)[:MAX_WORDS]:
        if not written.isascii() and is_known(written):
            ordinary.update(text_words(written))
    return ordinary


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


def _without_straddling_pairs(words: list[FoundWord]) -> list[FoundWord]:
    """Drop each pair of characters that no item has, between two that are found. It spans the end of a word."""
    straddling = {
        place
        for place, (before, word, after) in enumerate(zip(words, words[1:], words[2:], strict=False), start=1)
        if is_unspaced(word.text) and not word.hits and before.hits and after.hits
        if word.text == before.text[-1] + after.text[0]
    }
    return [word for place, word in enumerate(words) if place not in straddling]


def _correct_typos(index: VisibleIndex, words: list[FoundWord]) -> None:
    """Give the words that were not found the hits of their likeliest corrections, if an item then has all the words.

    A text with other words that no item has is more likely in another language than mistyped.
    """
    missing = [word for word in words if not word.hits]
    if not 0 < len(missing) <= _MAX_CORRECTIONS:
        return
    candidates = [_corrections(index, word, has_context=len(words) > len(missing)) for word in missing]
    if not all(candidates):
        return
    context = _having_all(index, [word for word in words if word.hits])
    chosen = []
    for corrections in candidates:
        best = max(corrections, key=lambda hits: int(np.count_nonzero(context & _mask(index, hits))))
        context &= _mask(index, best)
        chosen.append(best)
    if context.any():
        for word, hits in zip(missing, chosen, strict=True):
            word.hits = hits
            word.is_expanded = True


def _corrections(index: VisibleIndex, word: FoundWord, *, has_context: bool) -> list[list[TermHit]]:
    """Return the hits of each word that it may be a typo for, in alphabetical order.

    Unless other words of the text were found, and vouch for the correction, a typo is less readily assumed.
    """
    text = word.text
    if has_digit(text) or is_unspaced(text) or not _SHORTEST <= len(text) <= _LONGEST:
        return []
    if word.is_ordinary:
        # It may still have lost a letter, as "harbor" has. A model has tokens for most runs of three letters.
        if not has_context:
            return []
        longer = {edit for edit in one_edit_away(text) if len(edit) > len(text)}
        edits = {edit for edit in longer if edit[0] == text[0] or len(text) == _SHORTEST}
    elif has_context:
        edits = one_edit_away(text)
    elif len(text) > _SHORTEST:
        edits = {edit for edit in one_edit_away(text) if edit[0] == text[0] or edit[:2] == text[1::-1]}
    else:
        return []
    by_word: dict[str, list[TermHit]] = {}
    for hit in index.find_words(edit for edit in edits if len(edit) >= _SHORTEST):
        by_word.setdefault(hit.word, []).append(hit)
    return list(by_word.values())


def _mark_required(index: VisibleIndex, words: list[FoundWord]) -> None:
    """Note the words without which an item does not fit, however close its picture is.

    Those are the values of columns, if an item has all the words. If none has, a "dress shirt" need be no dress.
    If many have, the catalogue says what was asked for in the same words, and so all of them are required.
    """
    if len(words) < 2 or not all(word.hits and not word.is_guess for word in words):
        return
    complete = np.count_nonzero(_having_all(index, words))
    are_attributes = [complete > 0 and any(map(index.is_attribute, word.hits)) for word in words]
    for word, is_attribute in zip(words, are_attributes, strict=True):
        word.is_required = bool(is_attribute or (any(are_attributes) and complete >= _MANY_COMPLETE))


def _having_all(index: VisibleIndex, words: list[FoundWord]) -> Mask:
    mask = np.ones(len(index.keys), bool)
    for word in words:
        mask &= _mask(index, word.hits)
    return mask


def _mask(index: VisibleIndex, hits: list[TermHit]) -> Mask:
    mask = np.zeros(len(index.keys), bool)
    for hit in hits:
        mask[hit.rows] = True
    return mask
