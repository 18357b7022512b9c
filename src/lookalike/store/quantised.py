"""Vectors of unit length in a quarter of the room: each is a scale and int8 codes. A cosine changes by about 0.001."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lookalike.models.arrays import Vectors

Quantised: TypeAlias = NDArray[Any]  # of `quantised_type`, with one element for each vector

_MAX_CODE = 127
_BLOCK = 256  # vectors, which as floats stay in a core's cache


def quantised_type(dimensions: int) -> np.dtype[Any]:
    """Return the type of one quantised vector, as it is stored."""
    return np.dtype([("scale", "<f4"), ("codes", "i1", (dimensions,))])


def quantise(vectors: Vectors) -> Quantised:
    """Quantise along the last axis. The scale brings the codes to unit length."""
    peaks = np.abs(vectors).max(axis=-1, keepdims=True)
    codes = np.round(_MAX_CODE * vectors / np.maximum(peaks, 1e-20))
    quantised = np.empty(vectors.shape[:-1], quantised_type(vectors.shape[-1]))
    quantised["codes"] = codes
    quantised["scale"] = 1 / np.maximum(np.linalg.norm(codes, axis=-1), 1)
    return quantised


def dequantise(quantised: Quantised) -> Vectors:
    """Return the vectors as floats, with one more axis."""
    return np.asarray(quantised["codes"] * quantised["scale"][..., None], np.float32)


def inner_products(queries: Vectors, quantised: Quantised) -> Vectors:
    """Return (queries, *quantised.shape), with no more than a block of the vectors as floats at a time."""
    rows = quantised.reshape(-1)
    products = np.empty((len(rows), len(queries)), np.float32)
    for start in range(0, len(rows), _BLOCK):
        block = slice(start, start + _BLOCK)
        products[block] = rows["codes"][block].astype(np.float32) @ queries.T
    products *= rows["scale"][:, None]
    return products.T.reshape(len(queries), *quantised.shape)
