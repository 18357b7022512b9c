"""What `evaluate` returns, and its form as text."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from lookalike import metrics
from lookalike.errors import UsageError
from lookalike.evaluation.advice import Comparison, by_task
from lookalike.evaluation.runs import Run
from lookalike.evaluation.tasks import TASKS
from lookalike.reports.sheets import Card, framed, printable, text_table
from lookalike.results import Skipped

_LISTED_VALUES = 25


class Floor(NamedTuple):
    """The lowest figure that passes: `recall@1=0.9`, or `text-to-image:recall@5=0.8` for one task."""

    task: str | None
    metric: str
    lowest: float

    @classmethod
    def parse(cls, text: str) -> "Floor":
        found = re.fullmatch(rf"(?:({'|'.join(TASKS)}):)?([^=:]+)=(0?\.\d+|[01]\.?0*)", text.lower().replace(" ", ""))
        if not found:
            raise UsageError(f"cannot read {text!r}: write it like recall@1=0.9, with a figure from 0 to 1")
        metrics.metric(found[2])
        return cls(found[1], found[2], float(found[3]))


@dataclass(frozen=True, repr=False)
class Report:
    dataset: str
    split: str | None
    runs: list[Run]
    comparisons: list[Comparison]
    notes: list[str]  # on the data
    advice: list[str]
    skipped: list[Skipped]
    embedded: int  # pictures and texts that were not in the cache
    failures: list[str]  # figures below `fail_under`
    card: Callable[[int, bool], Card] = field(compare=False)  # of a row: a caption's if true

    @property
    def metrics(self) -> dict[str, float]:
        """Those of the first run."""
        return self.runs[0].metrics

    @property
    def title(self) -> str:
        return os.path.basename(self.dataset) + (f", split {self.split}" if self.split else "")

    def as_dict(self) -> dict[str, Any]:
        return {
            "dataset": self.dataset,
            "split": self.split,
            "runs": [run.as_dict() for run in self.runs],
            "comparisons": list(map(asdict, self.comparisons)),
            "notes": self.notes,
            "advice": self.advice,
            "skipped": list(map(asdict, self.skipped)),
            "embedded": self.embedded,
            "failures": self.failures,
        }

    def table(self) -> list[dict[str, Any]]:
        """A flat row for each run, as a data frame takes them."""
        return [
            {"model": run.model, "task": run.task, "label": run.label, "queries": run.queries, **run.metrics}
            for run in self.runs
        ]

    def remarks(self, rivals: Sequence[Run]) -> Iterator[str]:
        """The sentences under one task's table."""
        yield from (str(one) for one in self.comparisons if (one.task, one.label) == (rivals[0].task, rivals[0].label))
        for run in rivals:
            if before := run.before_reranking:
                yield f"{run.model} without re-ranking: recall@1 {before['recall@1']:.3f}, map@r {before['map@r']:.3f}."
            if (found := run.threshold) and found.answered >= 0.05:
                yield (
                    f"{run.model}: with --min-score {found.score:.4f}, {found.precision:.0%} of top results are right. "
                    f"That answers {found.answered:.0%} of queries, and turns away {found.turned_away:.0%} "
                    "of those for things not in the gallery."
                )
            elif found:
                yield (
                    f"{run.model}: no --min-score makes {found.precision:.0%} of top results right and leaves a "
                    "useful share of them. Try a lower --precision."
                )

    def __repr__(self) -> str:
        lines = [self.title]
        for rivals in by_task(self.runs):
            lines += ["", f"{rivals[0].task}: {rivals[0].description}", ""]
            lines += [*text_table(figures_table(rivals)), "", *self.remarks(rivals)]
            for run in rivals:
                for column in run.breakdown:
                    lines += ["", f"{run.model} by {column}, weakest first"]
                    lines += text_table(breakdown_table(run, column))
        for heading, sentences in (("The data", self.notes), ("Advice", self.advice)):
            lines += ["", heading, *(f"- {sentence}" for sentence in sentences)] if sentences else []
        return re.sub("\n{3,}", "\n\n", "\n".join(map(printable, lines)))

    def html(self) -> str:
        """A self-contained page."""
        from lookalike.evaluation.report_page import page

        return page(self)

    def _repr_html_(self) -> str:
        return framed(self.html())


def figures_table(rivals: Sequence[Run]) -> list[list[str]]:
    """A column for each model, with 95% intervals."""
    rows = [["", *(run.model for run in rivals)]]
    for name in rivals[0].metrics:
        cells = ("{:.3f} ({:.3f} to {:.3f})".format(run.metrics[name], *run.intervals[name]) for run in rivals)
        rows.append([name, *cells])
    rows.append(["dimensions", *(str(run.dimensions) for run in rivals)])
    if any(run.pictures_per_second for run in rivals):
        rows.append(["pictures a second", *(str(run.pictures_per_second or "not timed") for run in rivals)])
    return rows


def breakdown_table(run: Run, column: str) -> list[list[str]]:
    names, groups = ["recall@1", "recall@5", "recall@10", "map@r"], list(run.breakdown[column].items())
    rows = [[column, "queries", *names]]
    for value, figures in groups[:_LISTED_VALUES]:
        rows.append([value or "(empty)", f"{figures['queries']:,}", *(f"{figures[name]:.3f}" for name in names)])
    if len(groups) > _LISTED_VALUES:
        rows.append([f"and {len(groups) - _LISTED_VALUES:,} more", *[""] * (len(names) + 1)])
    return rows
