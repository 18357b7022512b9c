"""What follows a backbone: a few small layers, applied to its stored vectors."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lookalike.models.encoder import Vectors

_NOTHING = np.zeros(0, np.float32)


class Layer(NamedTuple):
    kind: str  # linear, norm, or one of ACTIVATIONS
    weight: Vectors = _NOTHING  # (inputs, outputs), or a norm's gain
    bias: Vectors = _NOTHING


def _gelu(x: Vectors) -> Any:
    from scipy.special import ndtr

    return x * ndtr(x)


ACTIVATIONS: dict[str, Callable[[Vectors], Any]] = {"relu": lambda x: np.maximum(x, 0), "gelu": _gelu, "tanh": np.tanh}
NORM_EPSILON = 1e-5


def unit(vectors: Any) -> Vectors:
    lengths = np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None]
    return np.asarray(vectors / np.maximum(lengths, 1e-20), np.float32)


@dataclass(frozen=True, eq=False)
class Head:
    """Takes and gives vectors of unit length. With no layers it changes nothing, and is false."""

    layers: tuple[Layer, ...] = ()

    @classmethod
    def linear(cls, weight: Any, bias: Any) -> "Head":
        return cls((Layer("linear", *(np.ascontiguousarray(part, np.float32) for part in (weight, bias))),))

    def __bool__(self) -> bool:
        return bool(self.layers)

    def __call__(self, vectors: Vectors) -> Vectors:
        x = vectors
        for kind, weight, bias in self.layers:
            if kind == "linear":
                x = x @ weight + bias
            elif kind == "norm":
                x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + NORM_EPSILON) * weight + bias
            else:
                x = ACTIVATIONS[kind](x)
        return unit(x) if self.layers else x

    def width(self, given: int) -> int:
        """Of its output, for an input of the `given` width."""
        return next((len(layer.bias) for layer in reversed(self.layers) if len(layer.bias)), given)

    @cached_property
    def digest(self) -> str:
        parts = (part for kind, *arrays in self.layers for part in (kind.encode(), *map(np.ndarray.tobytes, arrays)))
        return hashlib.sha256(b"".join(parts)).hexdigest()[:16] if self.layers else ""


@dataclass(frozen=True)
class Heads:
    """A head that helps pictures find pictures may harm text search, so text has a pair of its own."""

    pictures: Head = Head()  # for queries by picture, and for what they search
    described: Head = Head()  # for the pictures that a text searches
    texts: Head = Head()

    @property
    def are_split(self) -> bool:
        return self.pictures.digest != self.described.digest

    def for_gallery(self, by_text: bool) -> Head:
        return self.described if by_text else self.pictures
