"""A dataset's columns, which are arrays of Python texts."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lookalike.sources.tables.cells import as_cell, as_text

Texts = NDArray[np.object_]


def object_array(values: Iterable[Any], size: int) -> Texts:
    """Return the values as an array of one dimension, even if they are tuples."""
    return np.fromiter(values, object, size)


def label_text(value: Any) -> str:
    """Return a value of metadata as a dataset compares it: as text, in which spacing tells no two labels apart."""
    return " ".join(as_text(as_cell(value)).replace("\0", " ").split())
