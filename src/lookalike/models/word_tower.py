"""A text tower for one catalogue's own words: embeddings, a GRU, and the maximum over its states."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lookalike.errors import ModelError
from lookalike.filtering.text import fold
from lookalike.models.arrays import Vectors
from lookalike.models.heads import l2_normalise

MAX_WORDS = 64
MAX_VOCABULARY = 30_000
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"  # here a letter stands for a word
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s!-/:-@\[-`{{-~\u2000-\u206f\u3000-\u303f{_UNSPACED}]+")


def split_words(text: str) -> list[str]:
    """Return a text's first words, folded as filters fold them."""
    return _WORD.findall(fold(text[: 100 * MAX_WORDS]))[:MAX_WORDS]


@dataclass(frozen=True)
class Vocabulary:
    """The known words. A word's id is its place in the list, from 1."""

    words: list[str]

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Vocabulary":
        """Collect the most common words of these texts."""
        counts = Counter(word for text in texts for word in split_words(text))
        return cls([word for word, _ in counts.most_common(MAX_VOCABULARY)])

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words, 1)}

    def numbers(self, text: str) -> list[int]:
        """Return the ids of a text's words. An unknown word is 0, and so is a text with none."""
        return [self._ids.get(word, 0) for word in split_words(text)] or [0]


@dataclass(frozen=True)
class WordTower:
    """Embeds texts with numpy, from the weights that training gave."""

    vocabulary: Vocabulary
    tensors: dict[str, Vectors]  # `embedding`, and a one-layer GRU's four under PyTorch's names

    def __call__(self, texts: Iterable[str]) -> Vectors:
        """Return (texts, width), each row of unit length."""
        width = self.tensors["weight_hh_l0"].shape[1]
        vectors = np.array([self._embed(text, width) for text in texts], np.float32)
        return l2_normalise(vectors.reshape(-1, width))

    def require_known(self, text: str) -> None:
        """Raise ModelError unless it knows one of the text's words."""
        if not any(self.vocabulary.numbers(text)):
            raise ModelError(f"the model knows only its catalogue's words, and none of {text[:80]!r}")

    def _embed(self, text: str, width: int) -> Vectors:
        tensors = self.tensors
        embeddings = tensors["embedding"][self.vocabulary.numbers(text)]
        state = np.zeros(width, np.float32)
        states = []
        for from_word in embeddings @ tensors["weight_ih_l0"].T + tensors["bias_ih_l0"]:
            from_state = tensors["weight_hh_l0"] @ state + tensors["bias_hh_l0"]
            word_reset, word_update, word_candidate = from_word.reshape(3, width)
            state_reset, state_update, state_candidate = from_state.reshape(3, width)
            reset = _sigmoid(word_reset + state_reset)
            update = _sigmoid(word_update + state_update)
            candidate = np.tanh(word_candidate + reset * state_candidate)
            state = (1 - update) * candidate + update * state
            states.append(state)
        return np.asarray(np.max(states, axis=0))


def _sigmoid(x: Vectors) -> Vectors:
    return np.asarray(0.5 + 0.5 * np.tanh(x / 2))
