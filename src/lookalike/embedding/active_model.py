"""Load a collection's model, and keep its own copies of tuned ones."""

import os
import shutil
import threading
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from lookalike.errors import CollectionError, ModelError
from lookalike.models.adapters import Tuning, is_tuned, read_tuning, write_tuning
from lookalike.models.arguments import AnyModel, LoadedModel
from lookalike.models.choices import ModelChoice
from lookalike.models.heads import Heads
from lookalike.store import spaces
from lookalike.store.database import Database
from lookalike.store.schema import KEPT_MODELS
from lookalike.store.spaces import Space

if TYPE_CHECKING:
    from lookalike.models.model import Model


class ModelLoader:
    """Loads a collection's model when it is first needed, and keeps the last one. Threads may share it.

    A tuned model comes from the collection's own copy, so the folder that the user named may change or go.
    """

    def __init__(self, db: Database, device: str) -> None:
        self._db = db
        self._device = device
        self._copies = Path(db.folder, KEPT_MODELS)  # a folder for each tuning, named by its digest
        self._lock = threading.Lock()
        self._last_model: Model | None = None
        self._last_copy: Tuning | None = None
        self._given_tuning: Tuning | None = None

    def accept(self, model: AnyModel | None) -> None:
        """Note the `model` argument of a job. A loaded tuned model is taken as it is, not from its folder."""
        self._given_tuning = model.tuning if isinstance(model, LoadedModel) else None

    def load(self, choice: ModelChoice) -> "Model":
        """Return the model for a choice, on the collection's device."""
        from lookalike.models.model import Model

        with self._lock:
            if self._last_model is None or self._last_model.choice != choice:
                tuning = self._given_tuning
                if tuning is None or tuning.digest != choice.revision:
                    tuning = self.own_tuning(choice)
                self._last_model = Model(choice, tuning, self._device)
            return self._last_model

    def unload(self) -> None:
        """Forget the last model, so that the next is read from its files."""
        self._last_model = None

    def for_space(self, space: Space) -> "Model":
        """Return the model that made a space's vectors, or raise if it is unknown or has changed since."""
        if not space.model.name:
            raise CollectionError(
                f"{self._db.folder} holds ready vectors of no known model, so it takes only vectors and its own items. "
                "If you know their model, index them again with --model"
            )
        model = self.load(space.model)
        if model.backbone.fingerprint != space.fingerprint:
            raise CollectionError(
                f"the model {space.model.name} has changed since this collection was indexed. "
                "Restore it, or run `lookalike reindex` to embed the pictures with it as it is now"
            )
        if model.backbone.dimensions != space.dimensions:
            raise ModelError(f"the vectors here are {space.dimensions} wide, so they are not as {model!r} made them")
        return model

    def heads(self, space: Space) -> Heads:
        """Return the heads of a space's model, without loading its backbone."""
        tuning = self.own_tuning(space.model)
        return tuning.heads if tuning else Heads()

    def own_tuning(self, choice: ModelChoice) -> Tuning | None:
        """Return the collection's copy of a tuned model, or None if the choice names no such model."""
        # Of the models that are folders, only a tuned one has a revision, which is its digest.
        if not choice.revision or not os.path.isabs(choice.name):
            return None
        tuning = self._last_copy
        if tuning is None or tuning.digest != choice.revision:
            folder = self._copies / choice.revision
            if not is_tuned(folder):
                raise CollectionError(
                    f"the collection's copy of {choice.name} is gone from {folder}. "
                    "Give it the model again with `lookalike reindex --model FOLDER`"
                )
            tuning = replace(read_tuning(folder), digest=choice.revision)
            self._last_copy = tuning
        return tuning

    def save_space(self, model: "Model") -> Space:
        """Record a model's space, and copy its tuning. Call it in a transaction, under the lock for bulk jobs."""
        if model.tuning:
            write_tuning(model.tuning, self._copies / model.tuning.digest)
        return spaces.save_space(self._db, model.backbone.fingerprint, model.choice, model.backbone.dimensions)

    def prune(self, *wanted: ModelChoice) -> None:
        """Delete the copies of all tuned models but these."""
        digests = {choice.revision for choice in wanted}
        for folder in self._copies.glob("*"):
            if folder.name not in digests:
                shutil.rmtree(folder, ignore_errors=True)
