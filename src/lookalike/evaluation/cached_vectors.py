"""A catalogue that has been indexed is not embedded again to be judged or tuned on."""

from contextlib import closing, suppress
from typing import Any

import numpy as np

from lookalike.collection import Collection
from lookalike.datasets.dataset import Dataset
from lookalike.errors import CollectionError, PictureError
from lookalike.evaluation.examples import collection_of
from lookalike.evaluation.vectors import Embedded, VectorCache
from lookalike.metrics import Integers
from lookalike.models.backbone import Backbone
from lookalike.models.encoder import Vectors
from lookalike.sources.contents import read_content
from lookalike.store import spaces
from lookalike.store.database import Database


class BorrowingCache(VectorCache):
    """What it lacks it looks for in the collection that is judged, else in the default one.

    A collection does not know each vector's precision. So none is kept here, and none stands in for `exact`.
    """

    def __init__(self, model: Backbone, source: Any) -> None:
        super().__init__(model)
        self._lender = str((collection_of(source) or Collection()).folder)

    def pictures(self, data: Dataset, rows: Integers) -> Embedded:
        borrowed = self._borrow(data, rows)
        found = super().pictures(data, rows[~np.isin(rows, list(borrowed))])
        for row, (digest, vector) in borrowed.items():
            found.digests[row], found.vectors[row] = digest, vector
        return found

    def share_known(self, data: Dataset, rows: Integers) -> float:
        return super().share_known(data, rows) + float(np.isin(rows, list(self._borrow(data, rows))).mean())

    def _borrow(self, data: Dataset, rows: Integers) -> dict[int, tuple[bytes, Vectors]]:
        borrowed: dict[int, tuple[bytes, Vectors]] = {}
        with suppress(CollectionError), closing(Database(self._lender)) as db, db.errors():
            space, model = spaces.required_space(db), self.model
            if space.fingerprint != model.fingerprint or "exact" in (space.model.speed, model.choice.speed):
                return {}
            for row in rows.tolist():
                with suppress(PictureError), (content := read_content(data.locations[row])).file:
                    vector = spaces.find_vector(db, space, content.digest, data.boxes[row])
                    if vector is not None and not self.has(content.digest, data.boxes[row]):
                        borrowed[row] = content.digest, vector
        return borrowed
