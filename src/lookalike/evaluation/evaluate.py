"""`evaluate`: read the data, check it, embed it with each model, and judge each task."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np

from lookalike import metrics as metric_functions
from lookalike.datasets.dataset import Dataset
from lookalike.errors import PictureError, SourceError, UsageError
from lookalike.evaluation import protocols
from lookalike.evaluation.advice import advise, compare
from lookalike.evaluation.arguments import AnyModel, Wanted, check_keywords
from lookalike.evaluation.cached_vectors import BorrowingCache
from lookalike.evaluation.examples import Exhibits
from lookalike.evaluation.plans import Plan
from lookalike.evaluation.protocols import Mask, Selection
from lookalike.evaluation.reports import Floor, Report
from lookalike.evaluation.reranking import Reranker
from lookalike.evaluation.runs import READY, Job, Judge, Run
from lookalike.evaluation.scoring import Geometry, Matrix, check_vectors
from lookalike.evaluation.tasks import TASKS, Task, codes
from lookalike.evaluation.vectors import Embedded, VectorCache
from lookalike.files import write_whole
from lookalike.images.decoding import Decoded
from lookalike.metrics import Integers
from lookalike.models.adapters import mark_of
from lookalike.models.choices import InputSize
from lookalike.models.devices import using_device
from lookalike.models.model import Model
from lookalike.progress import count
from lookalike.reports.sheets import destination, short_path
from lookalike.results import Skipped
from lookalike.sources.contents import read_content
from lookalike.sources.tables.options import TableArguments

_AFFORDABLE_TRAIN = 2000  # pictures, or twice the judged ones, that are embedded unasked to look for leaks


class _Options(NamedTuple):
    count_identical: bool
    include_trained: bool
    check_leaks: bool | None
    rerank: bool


def evaluate(
    dataset: Any,
    model: AnyModel | Sequence[AnyModel] | None = None,
    *,
    labels: Sequence[Any] | None = None,
    speed: str | Sequence[str] | None = None,
    input_size: InputSize | None = None,
    resize: str | None = None,
    device: str | None = None,
    split: str | None = None,
    split_column: str | None = None,
    role_column: str | None = None,
    task: str | Sequence[str] | None = None,
    k: int | Sequence[int] | None = None,
    by: str | Sequence[str] | None = None,
    protocol: str | None = None,
    distance: str = "cosine",
    count_identical: bool = False,
    include_trained: bool = False,
    check_leaks: bool | None = None,
    rerank: bool = False,
    precision: float = 0.9,
    fail_under: str | Sequence[str] | Mapping[str, float] | None = None,
    report: str | os.PathLike[str] | None = None,
    **table_options: Unpack[TableArguments],
) -> Report:
    """Measure retrieval on a table, a folder, records, a collection, an .npz, or an array of vectors with `labels`.

    `model`, `speed` and `label_column` may be lists, for figures side by side. `report` names a page to write.
    """
    check_keywords(table_options, evaluate)
    page = destination(report, ".html", ".htm") if report else None
    if isinstance(fail_under, Mapping):
        fail_under = [f"{name}={lowest:f}" for name, lowest in fail_under.items()]
    floors = list(map(Floor.parse, _listed(fail_under)))
    names = _metric_names(_listed(k), floors, protocol)
    _check_options(_listed(task), protocol, distance, precision)
    wanted = [
        Wanted.of(name, pace, input_size, resize)
        for name, pace in itertools.product(_listed(model) or [None], _listed(speed) or [None])
    ]

    label_columns = _listed(table_options.get("label_column"))
    exhibits = Exhibits(dataset, table_options, labels)
    data, notes = exhibits.data, list[str]()
    if data.vectors is None and distance != "cosine":
        raise UsageError("the distance is for ready vectors: a model's have unit length, where both rank alike")
    if data.vectors is not None and (_listed(model) or _listed(speed) or rerank):
        raise UsageError("ready vectors are judged as they are, with no model and no re-ranking")
    data = protocols.with_own_columns(data, split_column, role_column)
    if protocol:
        data = exhibits.data = protocols.as_reid(data, label_columns[0] if label_columns else "label")
        label_columns[:1] = ["label"]
    for column in (*label_columns, *_listed(by)):
        data.required(column)
    plan = Plan(data, protocols.select(data, split, notes), label_columns, _listed(task), bool(protocol))
    judge = Judge(data, names, _listed(by), precision, notes)
    if data.vectors is None:
        how = _Options(count_identical, include_trained, check_leaks, rerank)
        with using_device(device):
            runs, unreadable, embedded = _judge_models(judge, plan, exhibits, dataset, wanted, how)
    else:
        runs, unreadable, embedded = _judge_vectors(judge, plan, data.vectors, distance == "euclidean"), [], 0
    skipped = data.skipped + unreadable
    if skipped:
        notes.insert(0, f"Left out {count(len(skipped), 'picture')} that cannot be used: {protocols.some(skipped)}.")

    comparisons = list(compare(runs))
    advice, failures = list(advise(runs, comparisons)), _failures(runs, floors)
    notes = list(dict.fromkeys(notes))
    result = Report(
        data.name, plan.chosen.split, runs, comparisons, notes, advice, skipped, embedded, failures, exhibits.card
    )
    if page:
        write_whole(page, result.html().encode())
    return result


def _listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple | range) else [value]


def _metric_names(ks: Sequence[int], floors: Sequence[Floor], protocol: str | None) -> list[str]:
    ks = sorted({1, 5, 10, *ks, *([20] if protocol else [])})
    names = [*(f"recall@{k}" for k in ks), *(f"precision@{k}" for k in ks), "map@r", "map", "mrr"]
    for name in names:
        metric_functions.metric(name)
    return list(dict.fromkeys([*names, *(floor.metric for floor in floors)]))


def _check_options(tasks: Sequence[str], protocol: str | None, distance: str, precision: float) -> None:
    allowed = [("task", one, TASKS) for one in tasks]
    for option, value, values in (
        *allowed,
        ("protocol", protocol or "reid", ["reid"]),
        ("distance", distance, ["cosine", "euclidean"]),
    ):
        if value not in values:
            raise UsageError(f"the {option} is {' or '.join(values)}, not {value!r}")
    if not 0 < precision <= 1:
        raise UsageError(f"the precision is a share above 0, up to 1, not {precision}")


def _judge_vectors(judge: Judge, plan: Plan, vectors: Matrix, is_euclidean: bool) -> list[Run]:
    tasks = plan.tasks(np.ones(len(vectors), bool), None, judge.notes)
    check_vectors(plan.data, plan.chosen.rows, is_euclidean)
    geometry = Geometry(vectors, vectors, is_euclidean)
    return _judge_all(judge, (Job(task, geometry, READY, None, None) for task in tasks))


def _judge_models(
    judge: Judge, plan: Plan, exhibits: Exhibits, source: Any, wanted: list[Wanted], how: _Options
) -> tuple[list[Run], list[Skipped], int]:
    """The runs, the pictures that could not be read, and how much had to be embedded."""
    data, notes = plan.data, judge.notes
    tasks = plan.tasks(np.ones(len(data), bool), None, [])  # bad data fails here, before any embedding
    models = [one.load(source) for one in dict.fromkeys(wanted)]
    models = list({model.choice: model for model in models}.values())
    if all(task.label is None for task in tasks):
        for model in models:
            model.require_text()
    with ExitStack() as stack:
        caches = [stack.enter_context(closing(BorrowingCache(model.backbone, source))) for model in models]
        pictures = [cache.pictures(data, plan.chosen.rows) for cache in caches]
        unreadable = list(dict.fromkeys(skipped for found in pictures for skipped in found.skipped))
        usable, content = _contents(data, plan.chosen, pictures)
        if not usable.any():
            raise SourceError(f"{data.name}: no picture can be read, such as {unreadable[0]}")
        notes += protocols.copies_notes(data, plan.chosen, content, how.count_identical)
        notes += _leak_notes(data, plan.chosen, caches[0], pictures[0], how.check_leaks)
        if not how.include_trained:
            plan.silence(_trained_on(data, models, pictures[0]), notes)
        tasks = plan.tasks(usable, None if how.count_identical else content, notes)
        exhibits.use(plan.captions, caches[0], pictures[0])
        jobs: list[Job] = []
        for model, cache, found in zip(models, caches, pictures, strict=True):
            read = partial(exhibits.picture, side=cache.model.preprocessor.decode_side)
            jobs += _model_jobs(plan, tasks, model, cache, found, read if how.rerank else None, notes)
        return _judge_all(judge, jobs), unreadable, sum(cache.embedded for cache in caches)


def _contents(data: Dataset, chosen: Selection, pictures: Sequence[Embedded]) -> tuple[Mask, Integers]:
    """Which rows every model has embedded, and equal numbers for rows with the same bytes and box."""
    usable = np.zeros(len(data), bool)
    usable[list(set.intersection(*(set(found.digests) for found in pictures)))] = True
    digests = {row: digest for row, digest in pictures[0].digests.items() if usable[row]}
    by_location = {data.locations[row]: digest for row, digest in digests.items()}
    for row in np.flatnonzero(chosen.is_train).tolist():  # hashed, to find leaks; not fetched and not embedded
        with suppress(PictureError):
            if data.locations[row] not in by_location:
                content = read_content(data.locations[row])
                content.file.close()
                by_location[data.locations[row]] = content.digest
            digests[row] = by_location[data.locations[row]]
    return usable, codes((digests[row], data.boxes[row]) if row in digests else "" for row in range(len(data)))


def _leak_notes(
    data: Dataset, chosen: Selection, cache: VectorCache, judged: Embedded, asked: bool | None
) -> list[str]:
    train = np.flatnonzero(chosen.is_train)
    if asked is False or not len(train):
        return []
    if asked is None and len(train) > max(_AFFORDABLE_TRAIN, 2 * len(chosen.rows)):
        return [f"Train was not searched for edited copies. --check-leaks embeds its {len(train):,} pictures for that."]
    from lookalike.evaluation.leaks import edited_copies

    found = cache.pictures(data, train)
    both = Embedded(found.vectors + judged.vectors, found.digests | judged.digests, [])
    pairs = edited_copies(data, cache, both, train, chosen.rows, nearest=3)
    examples = protocols.some(" of ".join(short_path(data.where(row)) for row in pair) for pair in pairs.tolist())
    number = count(len(set(pairs[:, 0])), "judged picture is an edited copy", "judged pictures are edited copies")
    return [f"{number} of one in train, which would flatter a tuned model: {examples}."] if len(pairs) else []


def _trained_on(data: Dataset, models: Sequence[Model], pictures: Embedded) -> Mask:
    marks = frozenset[bytes]().union(*(model.tuning.trained_on for model in models if model.tuning))
    rows = [row for row, digest in pictures.digests.items() if marks and mark_of(digest, data.boxes[row]) in marks]
    return np.isin(np.arange(len(data)), rows)


def _model_jobs(
    plan: Plan,
    tasks: list[Task],
    model: Model,
    cache: VectorCache,
    pictures: Embedded,
    read: Callable[[int], Decoded] | None,
    notes: list[str],
) -> Iterator[Job]:
    """Given `read`, pictures' rankings are re-ranked."""
    name, texts, vectors = short_path(str(model.choice)), None, model.heads.pictures(pictures.vectors)
    described = model.heads.described(pictures.vectors) if model.heads.are_split else vectors
    reranker = Reranker(model, vectors, read) if read else None
    for task in tasks:
        if task.label:
            yield Job(task, Geometry(vectors, vectors), name, cache.rate, reranker)
        elif model.takes_text:
            texts = model.text_vectors(plan.captions, cache.texts) if texts is None else texts
            sides = (texts, described) if task.name == "text-to-image" else (described, texts)
            yield Job(task, Geometry(*sides), name, cache.rate, None)
        else:
            notes.append(f"{name} takes no text, so it is not judged on the captions.")


def _judge_all(judge: Judge, jobs: Iterable[Job]) -> list[Run]:
    """A task that turns out to have no answerable query is a note, unless it is the only one."""
    runs, refusals = [], []
    for job in jobs:
        try:
            runs.append(judge.run(job))
        except SourceError as error:
            refusals.append(error)
    if not runs:
        raise refusals[0]
    judge.notes.extend(f"{error}." for error in refusals)
    return runs


def _failures(runs: Sequence[Run], floors: Sequence[Floor]) -> list[str]:
    failures = []
    for floor in floors:
        held_to_it = [run for run in runs if floor.task in (None, run.task)]
        failures += [] if held_to_it else [f"{floor.task} was not judged"]
        failures += (
            f"{run.model}, {run.task}: {floor.metric} is {run.metrics[floor.metric]:.4f}, under {floor.lowest:g}"
            for run in held_to_it
            if run.metrics[floor.metric] < floor.lowest - 1e-9
        )
    return failures
