"""Split a text into the words that keyword search compares, the same for items and for queries."""

import re
import unicodedata
from collections.abc import Iterator

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, in which a space does not end each word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
_RUN = re.compile(rf"[{_UNSPACED}]+|\d+|[^\d{_UNSPACED}]+")
_STARTS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_ASCII_RUN = re.compile("[a-z]+|[0-9]+")
_HASH = re.compile("[0-9][a-z]+[0-9]+[a-z]+[0-9]")  # a code whose runs of letters and of digits mean nothing
_POSSESSIVE = re.compile(r"(?<=\w)'s\b")
_LETTER_AND_WORD = re.compile(r"-(?<=[a-z]-)(?<![\w-][a-z]-)(?=[a-z]{3,}(?![\w-]))")  # the hyphen of t-shirt
_DOT_IN_INITIALS = re.compile(r"\.(?<=[a-z]\.)(?<!\w[a-z]\.)(?=[a-z]\b)")  # the first of u.s.
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u0640\u064b-\u065f\u0670\ufe00-\ufe0f\u00ad]")
_PLAIN_CHARACTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th", "’": "'", "‐": "-"}
)
_TRADE_MARKS = re.compile("[™℠]")  # which would otherwise become letters


def text_words(text: str) -> list[str]:
    """Return a text's words, with no case, accents or punctuation. Letters and digits are words apart.

    A script without spaces gives each pair of neighbouring characters, as Lucene's CJK analyser does.
    """
    text = _normalise(text)
    if text.isascii() and not _HASH.search(text):
        return _ASCII_RUN.findall(text)
    letters = (letter if unicodedata.category(letter)[0] in "LMN" else " " for letter in text)
    return [word for chunk in "".join(letters).split() for word in _split_chunk(chunk)]


def is_unspaced(word: str) -> bool:
    """Return whether a word is of a script without spaces."""
    return not word.isascii() and bool(_STARTS_UNSPACED.match(word))


def has_digit(word: str) -> bool:
    """Return whether a word is a number or a code."""
    return not word.isalpha() and any(map(str.isdigit, word))


def _normalise(text: str) -> str:
    if text.isascii():
        text = text.lower()
    else:
        decomposed = unicodedata.normalize("NFKD", _TRADE_MARKS.sub(" ", text)).casefold()
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", decomposed)).translate(_PLAIN_CHARACTERS)
    if "-" in text:
        text = _LETTER_AND_WORD.sub("", text)
    if "." in text:
        text = _DOT_IN_INITIALS.sub("", text)
    return _POSSESSIVE.sub("", text) if "'" in text else text


def _split_chunk(chunk: str) -> Iterator[str]:
    if chunk.isascii() and _HASH.search(chunk):
        yield chunk
        return
    for run in _RUN.findall(chunk):
        if len(run) > 2 and is_unspaced(run):
            yield from (run[start : start + 2] for start in range(len(run) - 1))
        else:
            yield run
