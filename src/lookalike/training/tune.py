"""`tune`: read, split, embed, let recipes compete on validation, test the winner once, and save it."""

import dataclasses
import os
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Unpack, overload

import numpy as np

from lookalike.errors import SourceError, UsageError
from lookalike.evaluation import charts
from lookalike.evaluation.arguments import AnyModel, Wanted, check_keywords
from lookalike.evaluation.cached_vectors import BorrowingCache
from lookalike.evaluation.examples import Exhibits
from lookalike.evaluation.protocols import some, with_own_columns
from lookalike.evaluation.runs import READY
from lookalike.models.adapters import Tuning
from lookalike.models.choices import InputSize, ModelChoice
from lookalike.models.devices import using_device
from lookalike.models.model import Model
from lookalike.progress import count
from lookalike.sources.tables.options import TableArguments
from lookalike.training import model_card
from lookalike.training.data import Material
from lookalike.training.experiment import Workshop
from lookalike.training.model_selection import Contest
from lookalike.training.objectives import Features, Goal, Labels, goals_of
from lookalike.training.plans import make_plan, recipes_for
from lookalike.training.results import Plan, Test, Tuned
from lookalike.training.settings import DEEP, Knobs, Settings

_DRAWN_CLASSES, _DRAWN_POINTS = 12, 600


class Arguments(Knobs, TableArguments, total=False):
    labels: Sequence[Any] | None
    speed: str | None
    input_size: InputSize | None
    resize: str | None
    device: str | None
    split_column: str | None
    role_column: str | None


Folder = str | os.PathLike[str] | None


@overload
def tune(
    dataset: Any,
    out: Folder = None,
    model: AnyModel | None = None,
    *,
    plan: Literal[False] = False,
    **arguments: Unpack[Arguments],
) -> Tuned: ...
@overload
def tune(
    dataset: Any,
    out: Folder = None,
    model: AnyModel | None = None,
    *,
    plan: Literal[True],
    **arguments: Unpack[Arguments],
) -> Plan: ...
def tune(
    dataset: Any,
    out: Folder = None,
    model: AnyModel | None = None,
    *,
    plan: bool = False,
    **arguments: Unpack[Arguments],
) -> Tuned | Plan:
    """Teach a model what "similar" means in a dataset, and save it in the folder `out`.

    The dataset is anything that `evaluate` takes. With `plan`, say what would be tried, and train nothing.
    """
    check_keywords(arguments, tune, Arguments)
    given: dict[str, Any] = {name: value for name, value in arguments.items() if value is not None}
    with using_device(given.pop("device", None)):
        return _tune(dataset, out, model, plan, given)


def _tune(dataset: Any, out: Folder, model: AnyModel | None, plan: bool, given: dict[str, Any]) -> Tuned | Plan:
    settings = Settings(**{one.name: given.pop(one.name) for one in dataclasses.fields(Settings) if one.name in given})
    folder = Path(os.path.abspath(os.path.expanduser(out))) if out else None
    if folder and not plan:
        model_card.check_destination(folder)
    name = model or ("resnet50" if settings.depth == "towers" else None)
    wanted = Wanted.of(name, *(given.pop(one, None) for one in ("speed", "input_size", "resize")))
    labels, own_columns = given.pop("labels", None), [given.pop(one, None) for one in ("split_column", "role_column")]
    exhibits = Exhibits(dataset, given, labels)  # type: ignore[arg-type]
    data = exhibits.data = with_own_columns(exhibits.data, *own_columns)
    base = wanted.load(dataset) if data.vectors is None or model else None
    _check_vectors(data.vectors, base, folder)
    if base and base.tuning and base.tuning.words and settings.depth in DEEP:
        raise UsageError(
            f"--depth {settings.depth} would part the two towers of {base.choice}. Start from its backbone"
        )

    notes = [f"Left out {count(len(data.skipped), 'row')}: {some(data.skipped)}."] if data.skipped else []
    material = Material(exhibits, base, settings, given.get("label_column"), notes)
    goals = goals_of(material)
    backbone = base.backbone if base and data.vectors is None else None
    chosen = recipes_for(material, goals, settings, backbone)
    with ExitStack() as stack:
        cache = stack.enter_context(closing(BorrowingCache(backbone, dataset))) if backbone else None
        planned = make_plan(material, goals, chosen, settings, cache)
        if plan:
            return planned
        workshop = stack.enter_context(Workshop(material, goals, chosen, settings, cache, _start(base), notes))
        return _run(workshop, planned, str(base.choice) if base else READY, folder)


def _run(workshop: Workshop, planned: Plan, backbone: str, folder: Path | None) -> Tuned:
    material, goals, notes = workshop.material, workshop.goals, workshop.notes
    started = time.monotonic()
    workshop.embed()
    embedded = time.monotonic()
    tuning, contests = workshop.compete()
    trained = time.monotonic()
    before, after = workshop.test_features(tuning)
    tests = [_test(goal, (before, workshop.start), (after, tuning), notes) for goal in goals]
    tuned = Tuned(
        dataset=material.data.name,
        backbone=backbone,
        out=str(folder) if folder else None,
        improved=any(contest.improved for contest in contests),
        recipe="; for text, ".join(contest.winner.name for contest in contests),
        dimensions=tuning.heads.pictures.width(before.pictures.shape[1]),
        plan=planned,
        trials=[trial for contest in contests for trial in contest.trials],
        tests=tests,
        notes=list(dict.fromkeys(notes + _split_notes(material, folder) + _loss_notes(workshop.settings, contests[0]))),
        seconds={
            "embedding": embedded - started,
            "training": trained - embedded,
            "testing": time.monotonic() - trained,
        },
        head=tuning.heads.pictures,
        scatters=_scatters(material, goals[0], {"Before": (before, workshop.start), "After": (after, tuning)}),
    )
    if folder:
        summary = {key: tuned.as_dict()[key] for key in ("improved", "recipe", "before", "after")}
        summary["dataset"] = os.path.basename(material.data.name)
        is_listed = material.split.made_test and material.data.vectors is None
        model_card.save(tuned, replace(tuning, summary=summary), folder, material.split_table() if is_listed else None)
    return tuned


def _check_vectors(vectors: Any, model: Model | None, folder: Path | None) -> None:
    if vectors is not None and folder and not model:
        raise UsageError("a tuned model builds on a backbone: say with --model which one these vectors came from")
    if vectors is not None and model and (model.tuning or vectors.shape[1] != model.dimensions):
        raise SourceError(
            f"--model must be the untuned model that these {vectors.shape[1]}-wide vectors came from, not {model!r}"
        )


def _start(model: Model | None) -> Tuning:
    """The model as it is. Its input is spelt out, since a tuned model keeps it at every speed."""
    if model is None or model.tuning:
        return model.tuning if model and model.tuning else Tuning(ModelChoice(), "")
    choice, preprocessor = model.choice, model.backbone.preprocessor
    size = (preprocessor.height, preprocessor.width) if choice.speed == "fast" else choice.input_size
    return Tuning(replace(choice, speed="balanced", input_size=size), model.backbone.checkpoint.digest)


def _test(goal: Goal, before: tuple[Features, Tuning], after: tuple[Features, Tuning], notes: list[str]) -> Test:
    task = goal.task("test")
    old, new = (goal.scores(task, features, tuning.heads) for features, tuning in (before, after))
    gain, error = new.gain(old, "map@r")
    if gain < -2 * error:
        notes.append(
            f"On the test split, {goal.name} got clearly worse: it may hold other kinds of picture than train."
        )
    return Test(
        goal.name, task.description, len(old.values["map@r"]), old.means, new.means, old.intervals, new.intervals
    )


def _loss_notes(settings: Settings, contest: Contest) -> list[str]:
    if settings.loss == "auto" or contest.winner.curve or contest.winner is contest.candidates[0]:
        return []
    return ["What your loss trained did not clearly beat that on validation. --keep-trained keeps and tests it."]


def _split_notes(material: Material, folder: Path | None) -> list[str]:
    saved = f", which is saved as {model_card.SPLIT_FILE}" if folder and material.data.vectors is None else ""
    notes = [f"The data has no test split, so one was made{saved}."] * material.split.made_test
    if "views" in material.kinds:
        notes.append("Validation and test are only augmented views. Real photos of your products would tell more.")
    return notes


def _scatters(material: Material, goal: Goal, sides: dict[str, tuple[Features, Tuning]]) -> list[charts.Scatter]:
    """Some classes of the test split, or some of its pictures joined to their captions."""
    rng, task = np.random.default_rng(0), goal.task("test")
    if isinstance(goal, Labels):
        rows = np.flatnonzero(material.split.test)
        distinct, sizes = np.unique(material.classes[rows], return_counts=True)
        drawn = distinct[np.lexsort((rng.random(len(sizes)), -sizes))[:_DRAWN_CLASSES]]
        rows = rng.permutation(rows[np.isin(material.classes[rows], drawn)])[:_DRAWN_POINTS]
        names = material.data.required("label")[rows].tolist()
        return [
            charts.Scatter.by_pca(title, [tuning.heads.pictures(features.pictures[rows])], names)
            for title, (features, tuning) in sides.items()
        ]
    picked = rng.permutation(len(task.queries))[: _DRAWN_POINTS // 6]
    return [
        charts.Scatter.by_pca(
            title,
            [
                tuning.heads.described(features.pictures[task.pictures[picked]]),
                tuning.heads.texts(features.texts[task.queries[picked]]),
            ],
            ["picture"] * len(picked) + ["its caption"] * len(picked),
        )
        for title, (features, tuning) in sides.items()
    ]
