"""One model on one task: its figures, and the evidence behind them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from lookalike import metrics
from lookalike.datasets.dataset import Dataset
from lookalike.errors import SourceError
from lookalike.evaluation.protocols import some
from lookalike.evaluation.scoring import Geometry, Scored, nearest, score
from lookalike.evaluation.tasks import Task
from lookalike.metrics import Floats, Integers
from lookalike.progress import progress

CURVE = (1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 70, 100)
WORST_QUERIES = 12
FOUND = 4
READY = "vectors"  # the model of ready vectors


@dataclass(frozen=True)
class Threshold:
    score: float  # for --min-score
    precision: float
    answered: float  # the share of queries that still get a correct top result
    turned_away: float  # the share that get nothing when their matches are not in the gallery


class Hit(NamedTuple):
    row: int  # of the gallery side's vectors
    score: float
    is_correct: bool


class Miss(NamedTuple):
    query: int  # row of the query side's vectors
    rank: int  # of its first correct match
    found: list[Hit]
    wanted: Hit


@dataclass(frozen=True)
class Evidence:
    values: dict[str, Floats]  # metric: its value for each query
    curve: dict[int, float]  # K: recall
    best_correct: Floats
    best_wrong: Floats
    confused: list[tuple[str, str, int]]  # the query's label, the top result's, and how often
    worst: list[Miss]


@dataclass(frozen=True)
class Run:
    model: str
    task: str
    label: str | None
    description: str
    queries: int
    queries_without_match: int
    gallery: int
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]]  # 95%
    before_reranking: dict[str, float] | None
    threshold: Threshold | None
    breakdown: dict[str, dict[str, dict[str, float]]]  # column: value: `queries` and the metrics
    dimensions: int
    pictures_per_second: float | None
    evidence: Evidence = field(repr=False, compare=False)

    def as_dict(self) -> dict[str, Any]:
        figures = {one.name: getattr(self, one.name) for one in fields(self) if one.name != "evidence"}
        return figures | {"threshold": self.threshold and asdict(self.threshold), "cmc": self.evidence.curve}


class Job(NamedTuple):
    task: Task
    geometry: Geometry
    model: str
    rate: float | None
    rerank: Callable[[Task, Geometry, Scored], metrics.Ranks] | None


@dataclass(frozen=True)
class Judge:
    data: Dataset
    names: Sequence[str]  # of the metrics
    by: Sequence[str]
    precision: float
    notes: list[str]

    def run(self, job: Job) -> Run:
        task, geometry, model, rate, rerank = job
        names = list(dict.fromkeys([*self.names, *(f"recall@{k}" for k in CURVE)]))
        blocks, before = [], []
        with progress("Ranking", len(task.queries), "queries") as advance:
            for scored in score(task, geometry, advance):
                ranks = rerank(task, geometry, scored) if rerank else scored.ranks
                before += [_values(scored.ranks, self.names)] if rerank else []
                evidence = (scored.best_correct, scored.best_wrong, scored.wrong_item, ranks.above[ranks.first])
                blocks.append((_values(ranks, names), scored.queries, *evidence))
        if not blocks:
            raise SourceError(
                f"{self.data.name}: no query has a correct match in the gallery ({task.description}). "
                "A class needs two different pictures; copies count only with --count-identical"
            )
        table, queries, best_correct, best_wrong, wrong_item, above = map(np.concatenate, zip(*blocks, strict=True))
        values = {name: table[:, names.index(name)].astype(float) for name in self.names}
        bounds = metrics.intervals(np.stack(list(values.values()), axis=1)).tolist()
        self._note_unmatched(task, queries)

        best_correct, best_wrong = geometry.shown(best_correct), geometry.shown(best_wrong)
        found = (
            None if geometry.is_euclidean else metrics.threshold_at_precision(best_correct, best_wrong, self.precision)
        )
        wrong = np.flatnonzero((best_wrong >= best_correct) & (table[:, names.index("recall@1")] < 1))
        worst = wrong[np.lexsort((best_correct[wrong] - best_wrong[wrong], -above[wrong]))[:WORST_QUERIES]]
        return Run(
            model=model,
            task=task.name,
            label=task.label,
            description=task.description,
            queries=len(queries),
            queries_without_match=len(task.queries) - len(queries),
            gallery=len(task.gallery),
            metrics={name: float(column.mean()) for name, column in values.items()},
            intervals={name: (low, high) for name, (low, high) in zip(values, bounds, strict=True)},
            before_reranking=dict(zip(values, np.concatenate(before).mean(0).tolist(), strict=True))
            if rerank
            else None,
            threshold=found and Threshold(found[0], self.precision, *found[1:]),
            breakdown={
                column: _by_value(self.data.required(column)[task.pictures[queries]], values) for column in self.by
            },
            dimensions=geometry.dimensions,
            pictures_per_second=rate,
            evidence=Evidence(
                values,
                {k: float(table[:, names.index(f"recall@{k}")].mean()) for k in CURVE if k <= len(task.gallery)},
                best_correct,
                best_wrong,
                self._confused(task, queries[wrong], wrong_item[wrong]),
                _misses(task, geometry, queries[worst], above[worst] + 1),
            ),
        )

    def _note_unmatched(self, task: Task, judged: Integers) -> None:
        if task.label and (rows := np.delete(task.pictures, judged)).size:
            labels = some(self.data.required(task.label)[rows])
            self.notes.append(
                f"Left out {len(rows):,} of the queries, with no correct match in the gallery ({task.label} {labels})."
            )

    def _confused(self, task: Task, queries: Integers, items: Integers) -> list[tuple[str, str, int]]:
        if not task.label:
            return []
        labels = self.data.required(task.label)
        pairs = Counter(zip(labels[task.queries[queries]], labels[task.gallery[items]], strict=True))
        return [(asked, found, times) for (asked, found), times in pairs.most_common(10)]


def _values(ranks: metrics.Ranks, names: Sequence[str]) -> Floats:
    return np.stack([metrics.metric(name)(ranks) for name in names], axis=1)


def _by_value(column: Any, values: dict[str, Floats]) -> dict[str, dict[str, float]]:
    """The weakest first."""
    distinct, groups, sizes = np.unique(column, return_inverse=True, return_counts=True)
    means = {name: np.bincount(groups, per_query) / sizes for name, per_query in values.items()}
    return {
        str(distinct[group]): {"queries": int(sizes[group])} | {name: float(means[name][group]) for name in means}
        for group in np.argsort(next(iter(means.values())), kind="stable")
    }


def _misses(task: Task, geometry: Geometry, queries: Integers, ranks: Integers) -> list[Miss]:
    misses = []
    for query, rank, items, scores in zip(queries, ranks, *nearest(task, geometry, queries, FOUND), strict=True):
        correct = task.pairs(np.array([query]))[0]
        own = geometry.shown(
            geometry.gallery_rows(task.gallery[correct]) @ geometry.query_rows(task.queries[[query]])[0]
        )
        found = [
            Hit(int(task.gallery[item]), float(shown), item in correct)
            for item, shown in zip(items, geometry.shown(scores), strict=True)
            if np.isfinite(shown)
        ]
        wanted = Hit(int(task.gallery[correct[own.argmax()]]), float(own.max()), True)
        misses.append(Miss(int(task.queries[query]), int(rank), found, wanted))
    return misses
