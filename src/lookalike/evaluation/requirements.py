"""The lowest figures that pass, as `--fail-under` gives them."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lookalike import metrics
from lookalike.errors import UsageError
from lookalike.evaluation.results import Run
from lookalike.evaluation.tasks import TASKS

_SYNTAX = re.compile(rf"(?:(?P<task>{'|'.join(TASKS)}):)?(?P<metric>[^=:]+)=(?P<lowest>0?\.\d+|[01]\.?0*)")
_ROUNDING = 1e-9


class Requirement(NamedTuple):
    """The lowest figure that passes in one metric."""

    task: str | None  # None for every task
    metric: str
    lowest: float

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        """Read `recall@1=0.9`, or `text-to-image:recall@5=0.8` for one task."""
        found = _SYNTAX.fullmatch(text.lower().replace(" ", ""))
        if not found:
            raise UsageError(f"cannot read {text!r}: write it like recall@1=0.9, with a figure from 0 to 1")
        metrics.metric(found["metric"])  # an unknown one fails here, before any work
        return cls(found["task"], found["metric"], float(found["lowest"]))

    def failures(self, runs: Sequence[Run]) -> Iterator[str]:
        """Yield a message for each run that falls short, or one if its task was not evaluated."""
        held_to_it = [run for run in runs if self.task in (None, run.task)]
        if not held_to_it:
            yield f"{self.task} was not judged"
        for run in held_to_it:
            figure = run.metrics[self.metric]
            if figure < self.lowest - _ROUNDING:
                yield f"{run.model}, {run.task}: {self.metric} is {figure:.4f}, under {self.lowest:g}"
