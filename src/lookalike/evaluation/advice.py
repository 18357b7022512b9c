"""What the figures mean, in plain words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lookalike.evaluation.runs import READY, Run
from lookalike.metrics import intervals


@dataclass(frozen=True)
class Comparison:
    """A model against the best one, on the same queries."""

    task: str
    label: str | None
    metric: str
    best: str
    model: str
    difference: float  # the best's figure minus this model's
    interval: tuple[float, float]  # 95%, by a paired bootstrap
    larger_than_chance: bool

    def __str__(self) -> str:
        verdict = "larger than chance" if self.larger_than_chance else "within chance"
        low, high = self.interval
        return (
            f"{self.metric}: {self.best} minus {self.model} is {self.difference:+.3f} "
            f"({low:+.3f} to {high:+.3f}), {verdict}."
        )


def by_task(runs: Sequence[Run]) -> list[list[Run]]:
    groups: dict[tuple[str, str | None], list[Run]] = {}
    for run in runs:
        groups.setdefault((run.task, run.label), []).append(run)
    return list(groups.values())


def best_of(rivals: Sequence[Run]) -> Run:
    return max(rivals, key=lambda run: (run.metrics["recall@1"], run.metrics["map@r"]))


def compare(runs: Sequence[Run]) -> Iterator[Comparison]:
    for rivals in by_task(runs):
        best = best_of(rivals)
        for run in (run for run in rivals if run is not best):
            for name in ("recall@1", "map@r"):
                gaps = best.evidence.values[name] - run.evidence.values[name]
                low, high = intervals(gaps[:, None])[0].tolist()
                is_clear = (low > 0 or high < 0) and np.count_nonzero(gaps) > 5  # five wins in a row happen
                yield Comparison(
                    run.task, run.label, name, best.model, run.model, float(gaps.mean()), (low, high), bool(is_clear)
                )


def advise(runs: Sequence[Run], comparisons: Sequence[Comparison]) -> Iterator[str]:
    groups = by_task(runs)
    for rivals in groups:
        best = best_of(rivals)
        subject = best.task + (f" by {best.label}" if best.label else "")
        yield f"{subject}: {_reading(best)}"
        low, high = best.intervals["recall@1"]
        if high - low > 0.1 or best.queries < 50:
            yield f"{subject}: {best.queries:,} queries are too few to tell close figures apart. Aim for 400 or more."
        beaten = {
            one.model
            for one in comparisons
            if one.larger_than_chance and (one.task, one.label) == (best.task, best.label)
        }
        quickest = max((run for run in rivals if run.model not in beaten), key=lambda run: run.pictures_per_second or 0)
        if best.pictures_per_second and (quickest.pictures_per_second or 0) > 1.2 * best.pictures_per_second:
            yield f"{subject}: {quickest.model} is faster than {best.model}, and not clearly worse."

    levels = [best_of(rivals) for rivals in groups if rivals[0].label]
    if len(levels) > 1:
        fine, *_, coarse = sorted(levels, key=lambda run: run.metrics["recall@1"])
        if coarse.metrics["recall@1"] >= 0.8 and coarse.metrics["recall@1"] - fine.metrics["recall@1"] >= 0.1:
            yield (
                f"The model finds the {coarse.label} ({coarse.metrics['recall@1']:.0%}) more often than the exact "
                f"{fine.label} ({fine.metrics['recall@1']:.0%}). That is the gap that tuning on your labels closes."
            )


def _reading(run: Run) -> str:
    first, tenth = run.metrics["recall@1"], run.metrics["recall@10"]
    share = f"the first result is right for {first:.1%} of queries"
    if first >= 0.9 and run.label and run.metrics["map@r"] < 0.8:
        return f"{share}, but its other matches come late (map@r {run.metrics['map@r']:.2f}): try `lookalike tune`."
    if first >= 0.9:
        return f"{share}. There is little left to gain; the worst queries in --report may be wrong labels."
    if run.gallery <= 10:
        return f"{share}. With so small a gallery, recall@10 says nothing."
    share += f", and one of the first ten for {tenth:.1%}"
    if tenth >= 0.9 and tenth - first >= 0.15:
        can_rerank = run.label and run.model != READY and not run.before_reranking
        remedy = "--rerank, or `lookalike tune`" if can_rerank else "`lookalike tune`"
        return f"{share}. The space is right and the order noisy: try {remedy}."
    if tenth < 0.5:
        return f"{share}. The model does not see what makes these alike: check the labels, or try another model."
    return f"{share}. Compare other models, or run `lookalike tune` on this data."
