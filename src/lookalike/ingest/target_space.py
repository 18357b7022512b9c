"""Choose the space that a run of `index` writes to. Vectors of two spaces never meet.

Choosing changes nothing stored. `save_target` does that, once every source has been read and checked.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from lookalike.embedding.active_model import ModelLoader
from lookalike.errors import CollectionError, SourceError, UsageError
from lookalike.ingest.ready_vectors import ReadyVectors
from lookalike.models.choices import ModelChoice
from lookalike.store import indexes, items, spaces
from lookalike.store.database import Database
from lookalike.store.spaces import Space

if TYPE_CHECKING:
    from lookalike.models.model import Model

_NO_MODEL = ModelChoice("")
_UNKNOWN = "unknown-"  # with their width, the fingerprint of ready vectors that do not say where they come from


@dataclass(frozen=True)
class TargetSpace:
    """A space that need not be stored yet."""

    fingerprint: str
    choice: ModelChoice
    dimensions: int
    model: "Model | None" = None  # if it had to be loaded to tell

    @classmethod
    def of_space(cls, space: Space) -> "TargetSpace":
        """Return the target that leaves a stored space as it is."""
        return cls(space.fingerprint, space.model, space.dimensions)

    @classmethod
    def of_model(cls, model: "Model") -> "TargetSpace":
        """Return the space of a model's backbone."""
        return cls(model.backbone.fingerprint, model.choice, model.backbone.dimensions, model)


def target_for_pictures(db: Database, models: ModelLoader, wanted: ModelChoice) -> TargetSpace:
    """Return the space of `wanted`, which must be the collection's unless that has no items."""
    active = spaces.active_space(db)
    if active and active.model == wanted:
        return TargetSpace.of_space(active)
    if active and items.has_items(db):
        if not active.model.name:
            models.for_space(active)  # raises, and says what such a collection takes
        if not _gives_same_vectors(models, wanted, active):
            is_retuned = str(wanted) == str(active.model)
            indexed_with = f"an earlier state of {active.model}" if is_retuned else active.model
            raise CollectionError(
                f"{db.folder} was indexed with {indexed_with}, whose vectors do not compare with those of {wanted}. "
                f"Switch it with `lookalike reindex --model {wanted}`, or name another --collection"
            )
    return TargetSpace.of_model(models.load(wanted))


def declared_target(ready: ReadyVectors, model: "Model | None") -> TargetSpace:
    """Return the space of the model that the user says made the vectors, else the one that they name themselves."""
    if model is None:
        if ready.fingerprint:
            return TargetSpace(ready.fingerprint, _loadable(ready.model), ready.dimensions)
        return TargetSpace(f"{_UNKNOWN}{ready.dimensions}", _NO_MODEL, ready.dimensions)
    if model.heads.pictures:
        raise SourceError(
            f"{ready.name}: a collection stores its backbone's vectors, so --model cannot have a tuned head"
        )
    if ready.fingerprint and ready.fingerprint != model.fingerprint:
        raise SourceError(f"{ready.name} was made with another model than {model.choice}")
    _check_width(ready, model.dimensions)
    return TargetSpace.of_model(model)


def target_for_vectors(
    db: Database, models: ModelLoader, ready: ReadyVectors, named: ModelChoice | None
) -> TargetSpace:
    """Return the declared space of ready vectors, which must be the collection's unless that has no items.

    A `named` model also becomes that of a collection whose vectors were of no known model.
    """
    source = ready.scan.source
    target = declared_target(ready, models.load(named) if named else None)
    if named and source.location:
        source.fingerprint = target.fingerprint  # so that a refresh needs no --model
    active = spaces.active_space(db)
    if active is None or not items.has_items(db):
        return target

    _check_width(ready, active.dimensions)
    if named or ready.fingerprint:
        fits = target.fingerprint == active.fingerprint or (bool(named) and active.fingerprint.startswith(_UNKNOWN))
        advice = "Name another --collection"
    else:
        fits = (source.fingerprint or target.fingerprint) == active.fingerprint
        advice = "If they come from it, say so with --model"
    if not fits:
        raise CollectionError(
            f"{db.folder} was indexed with {active.model}, and {ready.name} is not known to be. {advice}"
        )
    return target if named and not active.model.name else TargetSpace.of_space(active)


def common_target(targets: Sequence[TargetSpace], *, with_pictures: bool) -> TargetSpace:
    """Return the one space of several sources of ready vectors. To embed pictures too, it needs a model."""
    distinct = {(target.fingerprint, target.dimensions) for target in targets}
    with_model = [target for target in targets if target.choice.name]
    if len(distinct) > 1 or (with_pictures and not with_model):
        raise CollectionError("these sources' vectors are not known to be of one model. Say which with --model")
    return (with_model or targets)[-1]


def require_regions(model: "Model | None") -> None:
    """Refuse regions for a model that gives none. None stands for ready vectors."""
    if model is None:
        raise UsageError("regions come from pictures, and ready vectors have none. Leave out --regions")
    if not model.backbone.has_regions:
        raise UsageError(
            f"{model.choice.name} gives no vectors for regions, which take a SigLIP model such as siglip2. "
            "Leave out --regions, or choose that --model"
        )


def save_target(db: Database, models: ModelLoader, target: TargetSpace) -> Space:
    """Make the target the active space, and return it. It needs a write transaction."""
    active = spaces.active_space(db)
    if active and target == TargetSpace.of_space(active):
        return active
    has_items = items.has_items(db)
    if active and has_items:
        if not active.model.name:  # its ready vectors are being given a model
            spaces.activate(db, active)  # drops an unfinished reindex, which may have that fingerprint
            spaces.set_fingerprint(db, active, target.fingerprint)
            indexes.invalidate_calibrations(db)
        elif active.fingerprint != target.fingerprint:
            raise CollectionError(
                f"{db.folder} was empty, but has just been given a picture in {active.model}. Run the command again"
            )
    if target.model:
        space = models.save_space(target.model)
    else:
        space = spaces.save_space(db, target.fingerprint, target.choice, target.dimensions)
    if not has_items:
        spaces.activate(db, space)
    return space


def _gives_same_vectors(models: ModelLoader, wanted: ModelChoice, active: Space) -> bool:
    """Return whether `wanted` has the active space's backbone and the same tuning."""
    if wanted.name != active.model.name and not os.path.isabs(wanted.name):
        return False  # another hub name is refused unseen, which spares its download
    model = models.load(wanted)
    active_tuning = models.own_tuning(active.model)
    wanted_digest = model.tuning.digest if model.tuning else None
    active_digest = active_tuning.digest if active_tuning else None
    return model.backbone.fingerprint == active.fingerprint and wanted_digest == active_digest


def _check_width(ready: ReadyVectors, width: int) -> None:
    """A wrong width rules a space out, though the right one proves nothing."""
    if ready.dimensions != width:
        raise SourceError(f"{ready.name}: every row from row 0 on has {ready.dimensions} numbers, where {width} belong")


def _loadable(choice: ModelChoice | None) -> ModelChoice:
    """Return the model that a file names, unless it is tuned: the collection would have no copy of it."""
    if choice is None:
        return _NO_MODEL
    is_tuned = os.path.isabs(choice.name) and choice.revision
    return _NO_MODEL if is_tuned else choice
