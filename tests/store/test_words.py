"""Splitting texts into the words that keyword search compares."""

import random
import unicodedata

import pytest

from lookalike.store.words import text_words


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Levi's MEN’S T-Shirt", ["levi", "men", "tshirt"]),
        ("NL-4471-NV IMG_2041 x-4", ["nl", "4471", "nv", "img", "2041", "x", "4"]),
        ("NL4471NV a-b-cde", ["nl", "4471", "nv", "a", "b", "cde"]),
        ("U.S.A. s.Oliver end.A", ["usa", "s", "oliver", "end", "a"]),
        ("693b08cb0e 12ab", ["693b08cb0e", "12", "ab"]),
        ("Crème Straße Łódź İzmir Gore™ ＡＢ１", ["creme", "strasse", "lodz", "izmir", "gore", "ab", "1"]),
        ("Ёлка ΚΑΦΈΣ", ["елка", "καφεσ"]),
        ("红色衬衫XL", ["红色", "色衬", "衬衫", "xl"]),
        ("ﾊﾞｯｸﾞ", ["バッ", "ッグ"]),
        ("लाल साड़ी", ["लाल", "साड़ी"]),
        ('"* - \0 \udc80 🙂', []),
    ],
)
def test_words(text, words):
    assert text_words(text) == words


def test_any_text_gives_words_that_fts5_takes_as_one_token_each_in_any_unicode_form():
    rng = random.Random(0)
    for _ in range(500):
        text = "".join(chr(rng.randrange(rng.choice([128, 0x600, 0xD7FF]))) for _ in range(12))
        words = text_words(text)
        assert all(word and all(letter.isalnum() or not letter.isascii() for letter in word) for word in words)
        assert text_words(unicodedata.normalize("NFD", text)) == words
