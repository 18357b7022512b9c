"""Which model a collection uses. Vectors of two spaces never meet."""

import os
from typing import TYPE_CHECKING

from lookalike.encoders.choices import ModelChoice
from lookalike.errors import CollectionError
from lookalike.store import spaces
from lookalike.store.database import Database
from lookalike.store.items import count_items
from lookalike.store.spaces import Space

if TYPE_CHECKING:
    from lookalike.encoders.model import Model


class Models:
    """Loads a model when it is first needed, and keeps the last one."""

    def __init__(self) -> None:
        self._last: Model | None = None

    def load(self, choice: ModelChoice) -> "Model":
        from lookalike.encoders.model import Model

        model = self._last
        if model is None or model.choice != choice:
            model = self._last = Model(choice)
        return model

    def of(self, space: Space) -> "Model":
        model = self.load(space.model)
        if model.fingerprint != space.fingerprint:
            raise CollectionError(
                f"the model {space.model.name} has changed since this collection was indexed. "
                "Restore it, or run `lookalike reindex` to embed the pictures with it as it is now"
            )
        return model

    def space_to_index_in(self, db: Database, wanted: ModelChoice) -> Space:
        """The active space, if `wanted` belongs to it. An empty collection takes any model."""
        active = spaces.active_space(db)
        if active and active.model == wanted:
            return active
        is_bound = active is not None and count_items(db) > 0
        # Another hub name is refused unseen, which spares its download.
        may_fit = active is not None and (wanted.name == active.model.name or os.path.isabs(wanted.name))
        if active and is_bound and not (may_fit and self.load(wanted).fingerprint == active.fingerprint):
            raise CollectionError(
                f"{db.folder} was indexed with {active.model}, whose vectors do not compare with those of "
                f"{wanted}. Switch it with `lookalike reindex --model {wanted}`, or name another --collection"
            )
        model = self.load(wanted)
        with db.writing():
            space = spaces.save_space(db, model.fingerprint, model.choice, model.dimensions)
            if not is_bound:
                spaces.activate(db, space)
        return space
