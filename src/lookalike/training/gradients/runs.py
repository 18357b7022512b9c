"""One recipe, from its starting point to a tuning."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lookalike.evaluation.protocols import Mask
from lookalike.evaluation.tasks import Task
from lookalike.models.encoder import Vectors
from lookalike.models.heads import Head, unit
from lookalike.models.word_tower import Vocabulary, WordTower
from lookalike.training.gradients import networks
from lookalike.training.gradients.blocks import Blocks
from lookalike.training.gradients.loop import Network, fit, outputs
from lookalike.training.gradients.losses import Sum
from lookalike.training.gradients.networks import LinearHead, OwnHead, Stored, Tower
from lookalike.training.objectives import Captions, Features, Goal, Scores, judge
from lookalike.training.recipes import Recipe
from lookalike.training.results import Curve


@dataclass(frozen=True)
class Trained:
    pictures: Head
    texts: Head
    curve: Curve
    words: WordTower | None = None


@dataclass(frozen=True)
class Run:
    goal: Goal
    recipe: Recipe
    features: Features
    rows: Mask  # to train on
    validation: Task | None
    checkpoint: Path | None = None
    last_step: int | None = None

    def heads(self, start: tuple[Head, Head], own: Any, blocks: Blocks | None = None) -> Trained:
        """Train from the closed-form heads, or the user's `own` from where it stands. `blocks` train below them."""
        pictures, texts = self.features
        has_texts = isinstance(self.goal, Captions)
        sides = [pictures[self.rows], texts][: 1 + has_texts]
        heads = [
            LinearHead(head, side) if own is None else OwnHead(own, side.shape[1])
            for head, side in zip(start, sides, strict=False)
        ]
        text_tower = Tower(Stored(texts), heads[1]) if has_texts else None
        curve = self._fit(Tower(blocks or Stored(pictures), heads[0]), text_tower, heads[0].export())
        return Trained(heads[0].export(), heads[1].export() if has_texts else Head(), curve)

    def towers(self, dimensions: int) -> Trained:
        """From random weights. With `last_step` 0 they stay so."""
        assert isinstance(self.goal, Captions)
        goal, pictures = self.goal, self.features.pictures
        vocabulary = Vocabulary.of(goal.texts[n] for n in np.unique(goal.captions[self.rows[goal.pictures]]))
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.recipe.seed)
            words = networks.Words(vocabulary, goal.texts, dimensions)
        weight = np.random.default_rng(self.recipe.seed).standard_normal((pictures.shape[1], dimensions))
        head = LinearHead(Head.linear(weight, -pictures[self.rows].mean(axis=0) @ weight), pictures[self.rows])
        curve = self._fit(Tower(Stored(pictures), head), Tower(words), None)
        return Trained(head.export(), Head(), curve, words.export())

    def again(self, rows: Mask, curve: Curve) -> "Run":
        """The same run on more rows, up to the step that was best."""
        return replace(self, rows=rows, validation=None, checkpoint=None, last_step=curve.best_step)

    def _fit(self, pictures: Tower, texts: Tower | None, start: Head | None) -> Curve:
        recipe, task = self.recipe, self.validation
        sampler = self.goal.sampler(self.rows, recipe.classes_per_batch, recipe.pictures_per_class)
        means = None
        if sampler.classes is not None and start is not None:
            vectors, classes = start(self.features.pictures[self.rows]), sampler.classes[self.rows]
            sums: Vectors = np.zeros((classes.max() + 1, vectors.shape[1]), np.float32)
            np.add.at(sums, classes, vectors)
            means = torch.from_numpy(unit(sums))

        def validate() -> Scores:
            assert task is not None
            gallery = outputs(pictures, task.gallery, recipe.is_deep)
            if texts is None and np.array_equal(task.queries, task.gallery):
                return judge(task, gallery, gallery)
            return judge(task, outputs(texts or pictures, task.queries, recipe.is_deep and not texts), gallery)

        with torch.random.fork_rng(devices=[]):  # the caller's random numbers stay its own
            torch.manual_seed(recipe.seed)
            if isinstance(pictures.source, Blocks):
                pictures.source.listen(np.random.default_rng(recipe.seed).permutation(np.flatnonzero(self.rows))[:64])
            network = Network(pictures, texts, Sum(recipe, means))
            return fit(network, sampler, recipe, validate if task else None, self.checkpoint, self.last_step)
