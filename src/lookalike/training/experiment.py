"""One run's vectors, its folder for resuming, and the recipes that change more than a head."""

import shutil
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from lookalike.evaluation.protocols import Mask
from lookalike.evaluation.vectors import VectorCache
from lookalike.models.adapters import Tuning
from lookalike.models.backbone import Backbone, digest
from lookalike.models.cache import cache_folder, exclusively, forget
from lookalike.models.encoder import Vectors
from lookalike.models.heads import Head, Heads
from lookalike.sources.contents import stamp_of
from lookalike.training import closed_form
from lookalike.training.activations import Activations
from lookalike.training.data import Material
from lookalike.training.model_selection import WORTHWHILE_GAIN, Candidate, Contest, beats
from lookalike.training.objectives import Captions, Features, Goal, Labels
from lookalike.training.plans import plain_head
from lookalike.training.recipes import Recipe
from lookalike.training.settings import Settings

TOWER_DIMENSIONS = 256
_ENOUGH_TO_MAP_BACK = 2000


class Workshop:
    def __init__(
        self,
        material: Material,
        goals: list[Goal],
        recipes: list[Recipe | None],
        settings: Settings,
        cache: VectorCache | None,
        start: Tuning,
        notes: list[str],
    ) -> None:
        self.material, self.goals, self._recipes, self.settings = material, goals, recipes, settings
        self._cache, self.notes, self.start = cache, notes, start
        self._captions = next((goal for goal in goals if isinstance(goal, Captions)), None)
        self._exit = ExitStack()
        self._folder: Path | None = None
        self._activations: Activations | None = None
        self._moved: Vectors | None = None  # the pictures' vectors by the tuned blocks
        self._features = Features(*[np.zeros((0, 0), np.float32)] * 2)

    def __enter__(self) -> Self:
        """The folder is named by all that decides a run, so the same command finds it again."""
        data, recipe = self.material.data, self._recipes[0]
        if self._cache and recipe and (recipe.is_deep or recipe.depth == "towers" or recipe.patience is None):
            rows = [
                list(map(stamp_of, data.locations)),
                *(part.tolist() for part in (data.locations, data.boxes, data.captions)),
            ]
            split = [self.material.split.names().tolist(), self.material.classes.tolist()]
            name = digest(
                self._cache.model.fingerprint, self._cache.model.precision, repr((recipe, self.settings)), rows, split
            )
            self._folder = cache_folder() / "runs" / name
            self._exit.enter_context(exclusively(self._folder))
            self._folder.mkdir(exist_ok=True)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._activations = None
        if self._folder and kind is None:
            shutil.rmtree(self._folder, ignore_errors=True)
        self._exit.close()

    def embed(self) -> None:
        material, cache, recipe = self.material, self._cache, self._recipes[0]
        if cache and recipe and recipe.is_deep and self._folder:
            first = cache.model.architecture.vision["num_hidden_layers"] - recipe.blocks
            self._activations = Activations(material, cache, first, recipe.augmentation, self._folder)
            is_cached = self._activations.is_cached
            self._activations.fill(np.flatnonzero(is_cached & (material.originals == np.arange(len(is_cached)))))
        pictures = material.embed(cache, material.rows)
        material.separate_copies(cache, pictures)
        self._features = Features(pictures, self._texts(self.start))

    def compete(self) -> tuple[Tuning, list[Contest]]:
        """Each goal starts from what the one before has won."""
        split, tuning, features = self.material.split, self.start, self._features
        contests: list[Contest] = []
        seen = split.train | split.val
        for goal, recipe in zip(self.goals, self._recipes, strict=True):
            if recipe and recipe.depth == "towers":
                contest = self._towers(goal, recipe)
            else:
                contest = Contest(
                    goal,
                    features,
                    split.train,
                    tuning,
                    replace(self.settings, head=None) if contests else self.settings,
                )
                contest.try_linear()
                if recipe and recipe.is_deep:
                    self._try_blocks(contest, recipe)
                elif recipe:
                    contest.try_head(recipe, self._checkpoint if not contests else None)
            for trial in contest.trials:
                self.notes += (f"{trial.recipe}: {fault}." for fault in (trial.curve.faults if trial.curve else ()))
            winner = contest.winner
            # Validation has done its job, and pictures that were taken from train for it go back.
            tuning = winner.refit(seen) if winner.refit and split.made_val else winner.tuning
            if winner is not contest.candidates[0]:
                tuning = replace(tuning, trained_on=tuning.trained_on | self.material.marks(seen))
            if tuning.blocks is not self.start.blocks and isinstance(goal, Labels):
                features = Features(self._pictures(tuning), features.texts)
                tuning = self._with_way_back(tuning) if self._cache and self._cache.model.takes_text else tuning
            contests.append(contest)
        return tuning, contests

    def test_features(self, tuning: Tuning) -> tuple[Features, Features]:
        """Before and after, on the path that users run."""
        return Features(self._features.pictures, self._texts(self.start)), Features(
            self._pictures(tuning), self._texts(tuning)
        )

    @property
    def _checkpoint(self) -> Path | None:
        """A run with objects of the user's own does not resume, since nothing tells whether they are the same."""
        is_plain = self.settings.head is None and isinstance(self.settings.loss, str)
        return self._folder / "checkpoint.pt" if self._folder and is_plain else None

    def _texts(self, tuning: Tuning) -> Vectors:
        if self._captions and tuning.words:
            return tuning.words(self._captions.texts)
        is_embedded = self._captions and self.settings.depth != "towers"
        return (
            self._cache.texts(self._captions.texts)
            if self._cache and self._captions and is_embedded
            else self._features.texts
        )

    def _pictures(self, tuning: Tuning) -> Vectors:
        return self._features.pictures if tuning.blocks is self.start.blocks or self._moved is None else self._moved

    def _try_blocks(self, contest: Contest, recipe: Recipe) -> None:
        from lookalike.training.gradients.blocks import Blocks
        from lookalike.training.gradients.runs import Run

        assert self._cache and self._activations
        backbone, task = self._cache.model, contest.goal.task("val", is_brief=True)
        first = backbone.architecture.vision["num_hidden_layers"] - recipe.blocks
        blocks = Blocks(backbone, first, recipe.rank, recipe.token_share, self._activations, recipe.seed)
        run = Run(contest.goal, recipe, contest.features, contest.train, task, self._checkpoint)
        trained = run.heads(contest.mild_heads(), self.settings.head, blocks)
        start = replace(self.start, heads=Heads(), blocks=self.start.blocks | blocks.export())
        tuned = Backbone(backbone.choice, start.blocks)
        self._moved = self._activations.vectors(tuned, self.material.rows)
        forget(tuned.fingerprint)
        # The head that the blocks were trained under is mostly beaten by one that is fitted afterwards.
        head = plain_head(self.material, contest.goal, self.settings)
        after = Contest(
            contest.goal, contest.features._replace(pictures=self._moved), contest.train, start, self.settings
        )
        best = after.candidate(str(recipe), after.with_heads(trained.pictures, trained.texts))
        if self.settings.head is None:
            contest.try_head(head, None)
            after.try_linear()
            after.try_head(head, None)
            on_top = (replace(one, name=f"{recipe}, then {one.name}") for one in after.candidates[1:])
            best = max(*on_top, best, key=lambda one: one.scores.means["map@r"])
        # Blocks that have learnt the training pictures by heart put them out of the way, which flatters them. So they
        # must win among the held-out pictures alone too.
        rivals = ((after.features, best), (contest.features, contest.best))
        deep, simple = (contest.goal.scores(task, features, one.tuning.heads) for features, one in rivals)
        contest.candidates.append(replace(best, curve=trained.curve, may_win=beats(deep, simple, WORTHWHILE_GAIN)))

    def _towers(self, goal: Goal, recipe: Recipe) -> Contest:
        """There is no frozen model to beat, so the towers are always kept, and are compared with their random start."""
        from lookalike.training.gradients.runs import Run, Trained

        train, width = self.material.split.train, self.settings.dimensions or TOWER_DIMENSIONS
        run = Run(goal, recipe, self._features, train, goal.task("val"), self._checkpoint)

        def tuning_of(trained: Trained) -> Tuning:
            return replace(self.start, heads=Heads(trained.pictures, trained.pictures, Head()), words=trained.words)

        def refit(rows: Mask) -> Tuning:
            return tuning_of(run.again(rows, trained.curve).towers(width))

        self.start = tuning_of(replace(run, last_step=0).towers(width))
        contest = Contest(
            goal,
            self._features._replace(texts=self._texts(self.start)),
            train,
            self.start,
            replace(self.settings, keep_trained=True),
        )
        contest.candidates[0] = replace(contest.candidates[0], name="the towers with random weights")
        trained = run.towers(width)
        tuning = tuning_of(trained)
        scores = goal.scores(contest.validation, self._features._replace(texts=self._texts(tuning)), tuning.heads)
        contest.candidates.append(Candidate(str(recipe), tuning, scores, refit, trained.curve))
        return contest

    def _with_way_back(self, tuning: Tuning) -> Tuning:
        """Tuned blocks move pictures away from the texts, so texts search them through a map back."""
        split, rng = self.material.split, np.random.default_rng(0)
        fitted, checked = (
            rng.permutation(np.flatnonzero(part))[:_ENOUGH_TO_MAP_BACK] for part in (split.train, split.val)
        )
        moved = self._pictures(tuning)
        old = self._features.pictures
        back = closed_form.towards(moved[fitted], old[fitted])
        self.notes.append(
            "Text queries search the pictures through a linear map back to the backbone's space. On validation it "
            f"restores them to a mean cosine of {closed_form.mean_cosine(back(moved[checked]), old[checked]):.3f}. "
            "Text search may be somewhat worse than before. Captions in the data measure it, and train it."
        )
        described = Head(back.layers + self.start.heads.described.layers)
        return replace(tuning, heads=Heads(tuning.heads.pictures, described, self.start.heads.texts))
