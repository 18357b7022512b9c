"""Load a collection's model, and keep its own copies of tuned ones."""

import os
import shutil
import threading
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from lookalike.errors import CollectionError, ModelError, SourceError
from lookalike.models.adapters import Tuning, is_tuned, read_tuning, write_tuning
from lookalike.models.arguments import AnyModel, LoadedModel
from lookalike.models.choices import ModelChoice
from lookalike.models.heads import Heads
from lookalike.store import spaces
from lookalike.store.database import Database
from lookalike.store.items import count_items
from lookalike.store.schema import KEPT_MODELS
from lookalike.store.spaces import Space

if TYPE_CHECKING:
    from lookalike.ingest.ready_vectors import Import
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

    def of(self, space: Space) -> "Model":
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

    def space_to_index_in(self, wanted: ModelChoice) -> Space:  # OBSOLETE
        """The active space, if `wanted` belongs to it. An empty collection takes any model."""
        db = self._db
        active = spaces.active_space(db)
        if active and active.model == wanted:
            return active
        is_bound = active is not None and count_items(db) > 0
        if active and is_bound and not active.model.name:
            self.of(active)  # raises
        if active and is_bound and not self._fits(active, wanted):
            is_retuned = str(wanted) == str(active.model)
            raise CollectionError(
                f"{db.folder} was indexed with {'an earlier state of ' * is_retuned}{active.model}, whose vectors do "
                f"not compare with those of {wanted}. Switch it with `lookalike reindex --model {wanted}`, "
                "or name another --collection"
            )
        model = self.load(wanted)
        with db.writing():
            space = self.save_space(model)
            if not is_bound:
                spaces.activate(db, space)
        return space

    def space_for(self, ready: "Import", named: ModelChoice | None) -> Space:  # OBSOLETE
        """Ready vectors say which space they are in, or the user does. Their width proves nothing."""
        db, name = self._db, ready.name
        active = spaces.active_space(db) if count_items(db) else None
        model = self.load(named) if named else None
        if model and model.heads.pictures:
            raise SourceError(
                f"{name}: a collection stores its backbone's vectors, so --model cannot have a tuned head"
            )
        if model and (ready.fingerprint or model.fingerprint) != model.fingerprint:
            raise SourceError(f"{name} was made with another model than {named}")
        source = ready.scan.source
        source.fingerprint = model.fingerprint if model and source.location else source.fingerprint
        said = ready.fingerprint or (source.fingerprint if active else None)
        fingerprint = model.fingerprint if model else said or f"unknown-{ready.dimensions}"
        width = active.dimensions if active else model.dimensions if model else ready.dimensions
        if ready.dimensions != width:
            raise SourceError(f"{name}: every row from row 0 on has {ready.dimensions} numbers, where {width} belong")
        is_nameless = active is not None and active.fingerprint.startswith("unknown-")
        if active and active.fingerprint != fingerprint and not (is_nameless and model):
            advice = (
                "Name another --collection"
                if model or ready.fingerprint
                else "If they come from it, say so with --model"
            )
            raise CollectionError(
                f"{db.folder} was indexed with {active.model}, and {name} is not known to be. {advice}"
            )
        if active and (active.model.name or not model):
            return active
        with db.writing():
            if active:  # its vectors have just been given a model
                spaces.activate(db, active)
                db.execute("UPDATE spaces SET fingerprint = ? WHERE id = ?", (fingerprint, active.id))
                db.execute("DELETE FROM indexes")
            choice = (ready.model if ready.fingerprint else None) or ModelChoice("")
            is_foreign = os.path.isabs(choice.name) and choice.revision  # tuned, and the collection has no copy
            space = (
                self.save_space(model)
                if model
                else spaces.save_space(db, fingerprint, ModelChoice("") if is_foreign else choice, width)
            )
            spaces.activate(db, space)
        return space

    def _fits(self, active: Space, wanted: ModelChoice) -> bool:  # OBSOLETE
        if wanted.name != active.model.name and not os.path.isabs(wanted.name):
            return False  # another hub name is refused unseen, which spares its download
        model, own = self.load(wanted), self.own_tuning(active.model)
        tunings = [tuning.digest if tuning else None for tuning in (model.tuning, own)]
        return model.backbone.fingerprint == active.fingerprint and tunings[0] == tunings[1]


Models = ModelLoader  # MOVED
