"""Read which product each item belongs to."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from lookalike.store.database import Database
from lookalike.store.encoding import to_json

_MAX_LOOKUPS = 200_000  # up to so many keys are looked up one by one. For more, all ids are scanned


def stored_ids(db: Database, keys: NDArray[np.int64]) -> Iterator[tuple[int, bytes]]:
    """Yield the key and the stored id of these items, and perhaps of others."""
    if len(keys) > _MAX_LOOKUPS:
        return db.execute("SELECT key, id FROM items")
    statement = "SELECT key, id FROM items WHERE key IN (SELECT value FROM json_each(?))"
    return db.execute(statement, (to_json(keys.tolist()),))
