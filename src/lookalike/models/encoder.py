"""What the rest of the product asks of a backbone."""

from collections.abc import Callable, Iterable
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lookalike.images.decoding import Decoded

Pixels: TypeAlias = NDArray[np.uint8]
Vectors: TypeAlias = NDArray[np.float32]


class Preprocessor(Protocol):
    """Holds no weights and pickles, so it can run in another process."""

    @property
    def height(self) -> int: ...

    @property
    def width(self) -> int: ...

    @property
    def decode_side(self) -> int:
        """A picture may be shrunk to this shorter side while it is decoded."""

    def __call__(self, picture: Decoded) -> Pixels:
        """A picture as the model's input: (height, width, 3)."""


class Encoder(Protocol):
    """Gives vectors of unit length, which depend on their own input alone. Safe to call from many threads."""

    @property
    def fingerprint(self) -> str:
        """Names the space: vectors may be compared only if their fingerprints are equal."""

    @property
    def dimensions(self) -> int: ...

    @property
    def preprocessor(self) -> Preprocessor: ...

    @property
    def device(self) -> str:
        """As it was asked for, so it may be auto."""

    @property
    def gpu(self) -> str | None:
        """The device for a large job, unless that is the CPU."""

    def portable(self) -> "Callable[[str], Encoder]":
        """Makes the same encoder on a device. It pickles, for another process or machine."""

    def embed_pixels(self, pixels: Pixels) -> Vectors:
        """(pictures, height, width, 3) to (pictures, dimensions), on the calling thread."""

    def embed_texts(self, texts: Iterable[str]) -> Vectors:
        """(texts, dimensions). A picture-only model raises ModelError."""
