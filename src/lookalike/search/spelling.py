"""Other spellings of a query's word: its plural or singular, and the words that are one typo away."""

import string
import unicodedata

# English words that tell nothing about an item. A query need not find them.
STOP_WORDS = frozenset(
    "a an and are as at by for from image images in is my of on or photo photos picture pictures "  # noqa: SIM905
    "some that the this to with".split()
)

_MIN_STEM = 3  # letters
_BLOCK = 128  # code points, which hold the letters of an alphabet such as Greek or Cyrillic


def other_numbers(word: str) -> set[str]:
    """Return what the word's plural and singular may be, by the regular rules of English."""
    if len(word) < _MIN_STEM or not (word.isascii() and word.isalpha()):
        return set()
    forms = {word + "es" if word.endswith(("s", "x", "ch", "sh", "o")) else word + "s"}
    if word.endswith("o"):
        forms.add(word + "s")
    if word.endswith("y"):
        forms.add(word[:-1] + "ies")
    if word.endswith("s") and not word.endswith("ss"):
        forms.add(word[:-1])
    if word.endswith(("ses", "xes", "ches", "shes", "oes")):
        forms.add(word[:-2])
    if word.endswith("ies"):
        forms.add(word[:-3] + "y")
    return {form for form in forms if len(form) >= _MIN_STEM}


def one_edit_away(word: str) -> set[str]:
    """Return the texts that differ from a word by one letter more, less or other, or by two that change places."""
    alphabet = _alphabet(word)
    edits = set()
    for place in range(len(word) + 1):
        start, end = word[:place], word[place:]
        edits.add(start + end[1:])
        edits.add(start + end[1:2] + end[:1] + end[2:])
        edits.update(start + letter + end for letter in alphabet)
        edits.update(start + letter + end[1:] for letter in alphabet)
    return edits - {word}


def _alphabet(word: str) -> str:
    if word.isascii():
        return string.ascii_lowercase
    first = ord(max(word)) // _BLOCK * _BLOCK
    block = map(chr, range(first, first + _BLOCK))
    return "".join(letter for letter in block if unicodedata.category(letter) in ("Ll", "Lo", "Mn", "Mc"))
