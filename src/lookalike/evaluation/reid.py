"""Identities and cameras for person re-identification, by the conventions of Market-1501."""

import os
import re
from collections.abc import Sequence

import numpy as np

from lookalike.datasets.columns import Texts
from lookalike.datasets.dataset import Dataset
from lookalike.errors import SourceError

JUNK = "-1"  # an identity that is ignored
DISTRACTOR = "0000"  # an identity that stays in the gallery, and is never a query

_MARKET_NAME = re.compile(r"(?P<identity>-?\d+)_c(?P<camera>\d+)", re.IGNORECASE)


def with_identities_and_cameras(data: Dataset, label_column: str) -> Dataset:
    """Return the dataset with `label` and `camera`, from its own columns or names like 0002_c1s1_000451_03.jpg."""
    paths = (str(location or item_id) for location, item_id in zip(data.locations, data.ids, strict=True))
    names = [_MARKET_NAME.match(os.path.basename(path)) for path in paths]

    def read(columns: Sequence[str], part_of_name: str) -> Texts:
        for column in columns:
            values = data.column(column)
            if values is not None:
                return values
        if not any(names):
            raise SourceError(
                f"{data.name}: the protocol reid needs the column {columns[0]}, or file names "
                f"like 0002_c1s1_000451_03.jpg, which {data.describe_row(0)} is not"
            )
        return np.array([_standard_number(name[part_of_name]) if name else "" for name in names], object)

    # A folder's label is its subfolders, which are not identities if its files' names are.
    is_market_folder = os.path.isdir(data.name) and any(names)
    identity_columns = ["pid"] if is_market_folder else [label_column, "pid", "identity"]
    identities = read(identity_columns, "identity")
    cameras = read(["camera", "camid", "cam"], "camera")
    return data.with_columns(label=identities, camera=cameras)


def _standard_number(digits: str) -> str:
    return JUNK if digits.startswith("-") else digits.zfill(4)
