"""Which model a collection uses. Vectors of two spaces never meet."""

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


class Models:
    """Loads a model when it is first needed, and keeps the last one. A tuned one comes from the collection's copy."""

    def __init__(self, db: Database, device: str) -> None:
        self._db, self._device, self._kept = db, device, Path(db.folder, KEPT_MODELS)
        self._last: Model | None = None
        self._tuning: tuple[ModelChoice, Tuning | None] | None = None
        self._given: LoadedModel | None = None
        self._loading = threading.Lock()

    def accept(self, model: AnyModel | None) -> None:
        """Note the `model` argument of a job. A loaded tuned model is taken as it is, not from its folder."""
        self._given = model if isinstance(model, LoadedModel) else None

    def load(self, choice: ModelChoice) -> "Model":
        from lookalike.models.model import Model

        with self._loading:
            if self._last is None or self._last.choice != choice:
                self._last = Model(choice, self._given_tuning(choice) or self.own_tuning(choice), self._device)
            return self._last

    def unload(self) -> None:
        self._last = None

    def of(self, space: Space) -> "Model":
        if not space.model.name:
            raise CollectionError(
                f"{self._db.folder} holds ready vectors of no known model, so it takes only vectors and its own items. "
                "If you know their model, index them again with --model"
            )
        model = self.load(space.model)
        if model.backbone.dimensions != space.dimensions and model.backbone.fingerprint == space.fingerprint:
            raise ModelError(f"the vectors here are {space.dimensions} wide, so they are not as {model!r} made them")
        if model.backbone.fingerprint != space.fingerprint:
            raise CollectionError(
                f"the model {space.model.name} has changed since this collection was indexed. "
                "Restore it, or run `lookalike reindex` to embed the pictures with it as it is now"
            )
        return model

    def heads(self, space: Space) -> Heads:
        """Without loading the backbone."""
        tuning = self.own_tuning(space.model)
        return tuning.heads if tuning else Heads()

    def save_space(self, model: "Model") -> Space:
        """Within a transaction, and under the lock for bulk jobs."""
        if model.tuning:
            write_tuning(model.tuning, self._kept / model.tuning.digest)
        return spaces.save_space(self._db, model.backbone.fingerprint, model.choice, model.backbone.dimensions)

    def prune(self, *wanted: ModelChoice) -> None:
        for folder in self._kept.glob("*"):
            if folder.name not in [choice.revision for choice in wanted]:
                shutil.rmtree(folder, ignore_errors=True)

    def space_to_index_in(self, wanted: ModelChoice) -> Space:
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

    def space_for(self, ready: "Import", named: ModelChoice | None) -> Space:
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

    def _fits(self, active: Space, wanted: ModelChoice) -> bool:
        if wanted.name != active.model.name and not os.path.isabs(wanted.name):
            return False  # another hub name is refused unseen, which spares its download
        model, own = self.load(wanted), self.own_tuning(active.model)
        tunings = [tuning.digest if tuning else None for tuning in (model.tuning, own)]
        return model.backbone.fingerprint == active.fingerprint and tunings[0] == tunings[1]

    def _given_tuning(self, choice: ModelChoice) -> Tuning | None:
        tuning = self._given.tuning if self._given else None
        return tuning if tuning and tuning.digest == choice.revision else None

    def own_tuning(self, choice: ModelChoice) -> Tuning | None:
        """Of a folder, only a tuned model has a revision."""
        known = self._tuning
        if known is None or known[0] != choice:
            folder, is_kept = self._kept / (choice.revision or ""), choice.revision and os.path.isabs(choice.name)
            if is_kept and not is_tuned(folder):
                raise CollectionError(
                    f"the collection's copy of {choice.name} is gone from {folder}. "
                    "Give it the model again with `lookalike reindex --model FOLDER`"
                )
            known = self._tuning = choice, replace(read_tuning(folder), digest=folder.name) if is_kept else None
        return known[1]
