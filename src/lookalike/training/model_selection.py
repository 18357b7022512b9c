"""Recipes compete on the validation split, from the simplest up. Nothing here sees the test split."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lookalike.evaluation.protocols import Mask
from lookalike.models.adapters import Tuning
from lookalike.models.heads import Head, Heads
from lookalike.training.closed_form import Formula
from lookalike.training.objectives import Features, Goal, Scores
from lookalike.training.recipes import Recipe
from lookalike.training.results import Curve, Trial
from lookalike.training.settings import Settings

FROZEN = "the frozen model"
# A gain in MAP@R must be this many standard errors, and this large. Against the frozen model the bar is higher,
# since the best of many recipes gains something by chance alone.
CLEAR_GAIN, WORTHWHILE_GAIN = (2, 0.01), (1, 0.005)
_AS_WELL = 0.99


@dataclass(frozen=True)
class Candidate:
    name: str
    tuning: Tuning
    scores: Scores
    refit: Callable[[Mask], Tuning] | None = None  # the same recipe on more rows
    curve: Curve | None = None
    may_win: bool = True


def beats(scores: Scores, other: Scores, bar: tuple[float, float]) -> bool:
    gain, error = scores.gain(other, "map@r")
    return gain > max(bar[0] * error, bar[1]) and scores.keeps_recall(other)


class Contest:
    def __init__(self, goal: Goal, features: Features, train: Mask, start: Tuning, settings: Settings) -> None:
        self.goal, self.features, self.train, self.start, self._settings = goal, features, train, start, settings
        self.validation = goal.task("val")
        self.candidates = [Candidate(FROZEN, start, goal.scores(self.validation, features, start.heads))]
        self._formula: Formula | None = None

    @property
    def winner(self) -> Candidate:
        return self.candidates[-1] if self._settings.keep_trained else self.best

    @property
    def best(self) -> Candidate:
        best = frozen = self.candidates[0]
        for candidate in (one for one in self.candidates[1:] if one.may_win):
            if beats(candidate.scores, frozen.scores, CLEAR_GAIN) and beats(
                candidate.scores, best.scores, WORTHWHILE_GAIN
            ):
                best = candidate
        return best

    @property
    def improved(self) -> bool:
        return beats(self.winner.scores, self.candidates[0].scores, CLEAR_GAIN)

    @property
    def trials(self) -> list[Trial]:
        return [
            Trial(self.goal.name, one.name, one.scores.means, one is self.winner, one.curve) for one in self.candidates
        ]

    def linear_heads(self, rows: Mask) -> tuple[Head, Head]:
        """The best formula's, fitted to these rows."""
        assert self._formula is not None
        if rows is self.train:
            return self._formula.heads()
        formulas = self.goal.formulas(self.features, rows, self._settings.dimensions)
        return next(one for one in formulas if one.name == self._formula.name).heads()

    def mild_heads(self) -> tuple[Head, Head]:
        """To train blocks under. The best formula fits the training pictures so well that little is left to learn."""
        formulas = self.goal.formulas(
            self.features, self.train, self._settings.dimensions or min(128, self.features.pictures.shape[1])
        )
        return next(one for one in formulas if one.shrinkage == 1).heads()

    def candidate(self, name: str, tuning: Tuning) -> Candidate:
        return Candidate(name, tuning, self._scores(tuning.heads))

    def with_heads(self, pictures: Head, texts: Head) -> Tuning:
        return replace(self.start, heads=self.goal.with_heads(self.start.heads, pictures, texts))

    def try_linear(self) -> None:
        tried = [
            (formula, self._scores(self.with_heads(*formula.heads()).heads))
            for formula in self.goal.formulas(self.features, self.train, self._settings.dimensions)
        ]
        frozen = self.candidates[0].scores
        best, top = max(tried, key=lambda one: (one[1].keeps_recall(frozen), one[1].means["map@r"]))
        self._formula, scores = next(  # the widest that does as well, since it throws the least away
            (formula, scores)
            for formula, scores in tried
            if formula.shrinkage == best.shrinkage
            and scores.means["map@r"] >= _AS_WELL * top.means["map@r"]
            and scores.keeps_recall(frozen) == top.keeps_recall(frozen)
        )

        def fitted(rows: Mask) -> Tuning:
            return self.with_heads(*self.linear_heads(rows))

        self.candidates.append(Candidate(self._formula.name, fitted(self.train), scores, fitted))

    def try_head(self, recipe: Recipe, checkpoint: Path | None) -> None:
        from lookalike.training.gradients.runs import Run

        run = Run(self.goal, recipe, self.features, self.train, self.validation, checkpoint)
        trained = run.heads(self.linear_heads(self.train), self._settings.head)

        def refit(rows: Mask) -> Tuning:
            again = run.again(rows, trained.curve).heads(self.linear_heads(rows), self._settings.head)
            is_sound = not again.curve.faults and np.isfinite(again.pictures(self.features.pictures[rows][:1])).all()
            return self.with_heads(again.pictures, again.texts) if is_sound else tuning

        tuning = self.with_heads(trained.pictures, trained.texts)
        self.candidates.append(Candidate(str(recipe), tuning, self._scores(tuning.heads), refit, trained.curve))

    def _scores(self, heads: Heads) -> Scores:
        return self.goal.scores(self.validation, self.features, heads)
