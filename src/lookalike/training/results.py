"""What `tune` returns, and its form as text."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from lookalike.errors import UsageError
from lookalike.models.heads import Head
from lookalike.reports.sheets import framed, printable, text_table

if TYPE_CHECKING:
    from lookalike.evaluation.charts import Scatter


@dataclass
class Curve:
    losses: list[float] = field(default_factory=list)  # by step; NaN where the batch could teach nothing
    points: list[tuple[int, float, float]] = field(default_factory=list)  # step, validation's recall@1 and MAP@R
    faults: list[str] = field(default_factory=list)

    @property
    def best_step(self) -> int:
        return max(self.points, key=lambda point: point[2])[0] if self.points else 0


@dataclass(frozen=True)
class Trial:
    task: str
    recipe: str
    validation: dict[str, float]
    chosen: bool
    curve: Curve | None

    def as_dict(self) -> dict[str, Any]:
        losses = [None if math.isnan(loss) else loss for loss in self.curve.losses] if self.curve else []
        return vars(self) | {"curve": self.curve and vars(self.curve) | {"losses": losses}}


@dataclass(frozen=True)
class Test:
    task: str
    description: str
    queries: int
    before: dict[str, float]
    after: dict[str, float]
    before_intervals: dict[str, tuple[float, float]]  # 95%
    after_intervals: dict[str, tuple[float, float]]


@dataclass(frozen=True, repr=False)
class Plan:
    supervision: str
    splits: dict[str, int]
    validation: str
    recipes: list[str]
    reason: str
    expected_seconds: float
    advice: list[str]
    is_from_views: bool  # for want of labels and captions

    def as_dict(self) -> dict[str, Any]:
        return {"recipe": self.recipes[-1], **vars(self)}

    def rows(self) -> list[tuple[str, str]]:
        from lookalike.training.recipes import duration

        return [
            ("Supervision", self.supervision),
            ("Pictures", ", ".join(f"{size:,} {name}" for name, size in self.splits.items())),
            ("Validation", self.validation),
            *(("Tries", recipe) for recipe in self.recipes),
            ("Because", self.reason),
            ("Time", f"about {duration(self.expected_seconds)} on this machine's CPU"),
        ]

    def __repr__(self) -> str:
        return "\n".join([*text_table(self.rows()), "", *map(printable, self.advice)]).rstrip()


@dataclass(frozen=True, repr=False)
class Tuned:
    """Once saved, it can be given wherever a model is named."""

    dataset: str
    backbone: str
    out: str | None
    improved: bool  # on validation
    recipe: str
    dimensions: int
    plan: Plan
    trials: list[Trial]
    tests: list[Test]
    notes: list[str]
    seconds: dict[str, float]  # embedding, training and testing
    head: Head  # from the backbone's picture vectors to the tuned ones
    scatters: "list[Scatter]" = field(compare=False)

    @property
    def before(self) -> dict[str, float]:
        """On the test split, for the first task."""
        return self.tests[0].before

    @property
    def after(self) -> dict[str, float]:
        return self.tests[0].after

    @property
    def title(self) -> str:
        return f"{os.path.basename(self.backbone)} tuned on {os.path.basename(self.dataset)}"

    @property
    def verdict(self) -> str:
        if self.improved:
            return f"Kept {self.recipe}."
        if self.trials[0].chosen:
            return (
                "No recipe clearly beat the frozen model on validation, so that is kept. --keep-trained overrides this."
            )
        return f"Kept {self.recipe}, though it did not clearly beat {self.trials[0].recipe} on validation."

    def as_dict(self) -> dict[str, Any]:
        plain = (
            "improved",
            "recipe",
            "before",
            "after",
            "dataset",
            "backbone",
            "out",
            "dimensions",
            "notes",
            "seconds",
        )
        return {name: getattr(self, name) for name in plain} | {
            "tests": list(map(vars, self.tests)),
            "trials": [trial.as_dict() for trial in self.trials],
            "plan": self.plan.as_dict(),
        }

    def tables(self) -> Iterator[tuple[str, list[list[str]]]]:
        """Headings with their tables."""
        for test in self.tests:
            trials = [
                [
                    trial.recipe + " (kept)" * trial.chosen,
                    *(f"{trial.validation[n]:.3f}" for n in ("recall@1", "map@r")),
                ]
                for trial in self.trials
                if trial.task == test.task
            ]
            yield f"Validation, {test.task}: {self.plan.validation}", [["", "recall@1", "map@r"], *trials]
            sides = (test.before, test.before_intervals), (test.after, test.after_intervals)
            figures = [
                [name, *("{:.3f} ({:.3f} to {:.3f})".format(means[name], *bounds[name]) for means, bounds in sides)]
                for name in test.before
            ]
            yield f"Test, {test.task}: {test.description}", [["", "before", "after"], *figures]

    def __fspath__(self) -> str:
        if not self.out:
            raise UsageError("this tuned model was not saved. Give `tune` a folder with out=")
        return self.out

    def __repr__(self) -> str:
        lines = [self.title]
        for heading, rows in self.tables():
            lines += ["", heading, *text_table(rows)]
        lines += ["", self.verdict, *(f"- {note}" for note in [*self.notes, *self.plan.advice])]
        return "\n".join(map(printable, lines))

    def html(self) -> str:
        """A self-contained page."""
        from lookalike.training.model_card import report_page

        return report_page(self)

    def _repr_html_(self) -> str:
        return framed(self.html())
