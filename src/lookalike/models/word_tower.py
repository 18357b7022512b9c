"""A text tower for one catalogue's own words: embeddings, a GRU, and the maximum over its states."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lookalike.errors import ModelError
from lookalike.filtering.conditions import fold
from lookalike.models.encoder import Vectors
from lookalike.models.heads import unit

MAX_WORDS = 64
MAX_VOCABULARY = 30_000
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"  # here a letter stands for a word
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s!-/:-@\[-`{{-~\u2000-\u206f\u3000-\u303f{_UNSPACED}]+")


def words_of(text: str) -> list[str]:
    return _WORD.findall(fold(text[: 100 * MAX_WORDS]))[:MAX_WORDS]


@dataclass(frozen=True)
class Vocabulary:
    words: list[str]

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Vocabulary":
        counts = Counter(word for text in texts for word in words_of(text))
        return cls([word for word, _ in counts.most_common(MAX_VOCABULARY)])

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words, 1)}

    def numbers(self, text: str) -> list[int]:
        """Zero for a word that it lacks."""
        return [self._numbers.get(word, 0) for word in words_of(text)] or [0]


@dataclass(frozen=True)
class WordTower:
    vocabulary: Vocabulary
    tensors: dict[str, Vectors]  # `embedding`, and a one-layer GRU's four under PyTorch's names

    def __call__(self, texts: Iterable[str]) -> Vectors:
        width = self.tensors["weight_hh_l0"].shape[1]
        return unit(np.array([self._pooled(text, width) for text in texts], np.float32).reshape(-1, width))

    def require_known(self, text: str) -> None:
        if not any(self.vocabulary.numbers(text)):
            raise ModelError(f"the model knows only its catalogue's words, and none of {text[:80]!r}")

    def _pooled(self, text: str, width: int) -> Vectors:
        own = self.tensors
        states = [np.zeros(width, np.float32)]
        for word in own["embedding"][self.vocabulary.numbers(text)] @ own["weight_ih_l0"].T + own["bias_ih_l0"]:
            memory = own["weight_hh_l0"] @ states[-1] + own["bias_hh_l0"]
            reset, keep = (0.5 + 0.5 * np.tanh((word + memory)[: 2 * width] / 2)).reshape(2, width)
            fresh = np.tanh(word[2 * width :] + reset * memory[2 * width :])
            states.append((1 - keep) * fresh + keep * states[-1])
        return np.asarray(np.max(states[1:], axis=0))
