"""Model selection: which of the candidates is kept, by their scores on the validation split."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from lookalike.evaluation.splits import Mask
from lookalike.models.adapters import Tuning
from lookalike.training.results import LearningCurve, Trial
from lookalike.training.scores import Scores


class Threshold(NamedTuple):
    """What a gain in MAP@R must reach to count."""

    min_gain: float
    confidence: float


# The threshold against the baseline is higher, since the best of many candidates gains something by chance alone.
OVER_BASELINE = Threshold(min_gain=0.01, confidence=0.95)
OVER_SIMPLER = Threshold(min_gain=0.005, confidence=0.68)


@dataclass(frozen=True)
class Candidate:
    """A model that could be kept, with its scores on validation."""

    name: str
    tuning: Tuning
    scores: Scores
    refit: Callable[[Mask], Tuning] | None = None  # fits the same recipe to more rows
    curve: LearningCurve | None = None
    is_eligible: bool = True  # if not, only --keep-trained keeps it


@dataclass(frozen=True)
class ModelSelection:
    """The candidates for one objective, from the baseline to the deepest, and the choice among them."""

    task: str
    candidates: Sequence[Candidate]
    keep_deepest: bool = False

    @property
    def baseline(self) -> Candidate:
        """The model before tuning."""
        return self.candidates[0]

    @cached_property
    def winner(self) -> Candidate:
        """The candidate that is kept."""
        return self.candidates[-1] if self.keep_deepest else select_best(self.candidates)

    @property
    def improved(self) -> bool:
        """Whether the winner clearly beats the baseline."""
        return beats(self.winner.scores, self.baseline.scores, OVER_BASELINE)

    @property
    def trials(self) -> list[Trial]:
        """The candidates as the results show them."""
        return [
            Trial(
                task=self.task,
                recipe=candidate.name,
                validation=candidate.scores.means,
                chosen=candidate is self.winner,
                curve=candidate.curve,
            )
            for candidate in self.candidates
        ]


def select_best(candidates: Sequence[Candidate]) -> Candidate:
    """Return the baseline, which comes first, unless a later candidate beats both it and the best one before."""
    baseline, *challengers = candidates
    best = baseline
    for candidate in challengers:
        if (
            candidate.is_eligible
            and beats(candidate.scores, baseline.scores, OVER_BASELINE)
            and beats(candidate.scores, best.scores, OVER_SIMPLER)
        ):
            best = candidate
    return best


def beats(scores: Scores, other: Scores, threshold: Threshold) -> bool:
    """Return whether MAP@R gains by the threshold, at no cost in recall@1."""
    test = scores.compare(other, "map@r", threshold.confidence)
    return test.is_better(by_more_than=threshold.min_gain) and keeps_recall(scores, other)


def keeps_recall(scores: Scores, other: Scores) -> bool:
    """Return whether any loss of recall@1 is within chance.

    It goes by the interval alone, which errs towards the simpler model where few queries differ.
    """
    test = scores.compare(other, "recall@1")
    if test.difference >= 0:
        return True
    _, upper_bound = test.interval
    return upper_bound >= 0
