"""What tuning tries to improve: pictures that find pictures, or texts that find pictures."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from lookalike import metrics
from lookalike.errors import SourceError
from lookalike.evaluation import protocols
from lookalike.evaluation.protocols import Mask, Selection
from lookalike.evaluation.scoring import Geometry, score
from lookalike.evaluation.tasks import Task, codes
from lookalike.filtering.conditions import fold
from lookalike.metrics import Floats
from lookalike.models.encoder import Vectors
from lookalike.models.heads import Head, Heads
from lookalike.training import closed_form, samplers
from lookalike.training.data import Material

METRICS = ("recall@1", "recall@5", "recall@10", "map@r")
MAX_DISTRACTORS = 10_000


class Features(NamedTuple):
    """A backbone's vectors."""

    pictures: Vectors  # by the dataset's rows
    texts: Vectors  # by `Captions.texts`


@dataclass(frozen=True)
class Scores:
    values: dict[str, Floats]  # metric: its value for each query

    @property
    def means(self) -> dict[str, float]:
        return {name: float(values.mean()) for name, values in self.values.items()}

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        bounds = metrics.intervals(np.stack(list(self.values.values()), axis=1)).tolist()
        return {name: (low, high) for name, (low, high) in zip(self.values, bounds, strict=True)}

    def gain(self, other: "Scores", name: str) -> tuple[float, float]:
        """Over another's figure on the same queries, and the standard error of that."""
        gaps = self.values[name] - other.values[name]
        return float(gaps.mean()), float(gaps.std() / np.sqrt(max(1, len(gaps) - 1)))

    def keeps_recall(self, other: "Scores") -> bool:
        gain, error = self.gain(other, "recall@1")
        return gain >= -2 * error


def judge(task: Task, queries: Vectors, gallery: Vectors) -> Scores:
    """`queries` and `gallery` are the vectors of the task's own, in its order."""
    if not all(np.isfinite(side).all() and side.any(axis=1).all() for side in (queries, gallery)):
        queries, gallery = (
            np.ones_like(queries),
            np.ones_like(gallery),
        )  # NaN would lose to nothing, and must score as chance
    compact = replace(task, queries=np.arange(len(queries)), gallery=np.arange(len(gallery)))
    blocks = [scored.ranks for scored in score(compact, Geometry(queries, gallery), lambda _: None)]
    if not blocks:
        raise SourceError(
            f"too little is held out to tell whether tuning helps: no query has a match ({task.description}). "
            "Classes need more pictures that are not copies of each other"
        )
    return Scores({name: np.concatenate([metrics.metric(name)(ranks) for ranks in blocks]) for name in METRICS})


class Goal(Protocol):
    name: str  # of its task

    def task(self, split: str, is_brief: bool = False) -> Task:
        """A brief one needs the vectors of the split's own pictures alone, where the data allows that."""

    def scores(self, task: Task, features: Features, heads: Heads) -> Scores: ...

    def formulas(self, features: Features, rows: Mask, dimensions: int | None) -> Iterator[closed_form.Formula]:
        """The closed-form heads, simplest first."""

    def with_heads(self, heads: Heads, pictures: Head, texts: Head) -> Heads: ...

    def sampler(self, rows: Mask, classes: int, pictures: int) -> samplers.Sampler: ...


class Labels:
    name = "image-to-image"

    def __init__(self, material: Material) -> None:
        self._material = material
        self._is_query, self._is_gallery = protocols.roles(material.data)

    def task(self, split: str, is_brief: bool = False) -> Task:
        material, parts = self._material, self._material.split
        held: Mask = getattr(parts, split)
        queries, gallery = self._is_query & held, self._is_gallery & held
        is_own = gallery.any() and not (parts.made_test if split == "test" else parts.made_val)
        if not is_own:  # the rest of the catalogue is searched too, as it will be in use
            others = np.flatnonzero(self._is_gallery & (parts.train | parts.val) & ~held)
            is_needed = np.isin(material.classes[others], material.classes[queries])
            gallery[others[is_needed | (np.cumsum(~is_needed) <= MAX_DISTRACTORS)]] = True
        has_roles = bool(queries.any() and gallery.any())
        if not has_roles:
            queries, gallery = held, held.copy()
            # Among a few held-out classes alone, a narrow head looks better than it is in a whole catalogue.
            if split == "val" and parts.made_val and parts.by_class and not is_brief:
                gallery[np.flatnonzero(parts.train)[:MAX_DISTRACTORS]] = True
        chosen = Selection(split, queries, gallery, has_roles, parts.train)
        everything = np.ones(len(held), bool)
        return protocols.picture_task(material.data, chosen, everything, material.label, material.content, False, [])

    def scores(self, task: Task, features: Features, heads: Heads) -> Scores:
        queries = heads.pictures(features.pictures[task.queries])
        is_same = np.array_equal(task.queries, task.gallery)
        return judge(task, queries, queries if is_same else heads.pictures(features.pictures[task.gallery]))

    def formulas(self, features: Features, rows: Mask, dimensions: int | None) -> Iterator[closed_form.Formula]:
        is_catalogue = (self._is_gallery & ~self._is_query)[rows]
        return closed_form.for_classes(features.pictures[rows], self._material.classes[rows], is_catalogue, dimensions)

    def with_heads(self, heads: Heads, pictures: Head, texts: Head) -> Heads:
        return replace(heads, pictures=pictures)

    def sampler(self, rows: Mask, classes: int, pictures: int) -> samplers.Sampler:
        material = self._material
        is_catalogue = self._is_gallery & ~self._is_query
        return samplers.ClassSampler(material.data, material.classes, rows, is_catalogue, classes, pictures)


class Captions:
    name = "text-to-image"

    def __init__(self, material: Material) -> None:
        self._material = material
        pairs = [(row, text) for row in material.rows.tolist() for text in material.data.captions[row]]
        self.pictures = np.array([row for row, _ in pairs], np.int64)  # these two list every pair
        self.captions = codes(fold(text) for _, text in pairs)
        self.texts = [pairs[first][1] for first in np.unique(self.captions, return_index=True)[1]]
        self._numbers = {fold(text): number for number, text in enumerate(self.texts)}
        self._is_alone = material.kinds == ["captions"]

    def task(self, split: str, is_brief: bool = False) -> Task:
        material = self._material
        texts, tasks = protocols.caption_tasks(material.data, np.flatnonzero(getattr(material.split, split)))
        if not tasks:
            raise SourceError(f"{material.data.name}: the split {split} has fewer than two different captions")
        numbers = np.array([self._numbers[fold(text)] for text in texts])
        return replace(tasks[0], queries=numbers[tasks[0].queries])

    def scores(self, task: Task, features: Features, heads: Heads) -> Scores:
        return judge(task, heads.texts(features.texts[task.queries]), heads.described(features.pictures[task.gallery]))

    def formulas(self, features: Features, rows: Mask, dimensions: int | None) -> Iterator[closed_form.Formula]:
        used = rows[self.pictures]
        return closed_form.for_pairs(
            features.pictures[self.pictures[used]], features.texts[self.captions[used]], dimensions
        )

    def with_heads(self, heads: Heads, pictures: Head, texts: Head) -> Heads:
        """With nothing else to go by, pictures find each other in the same space."""
        shares = self._is_alone and not heads.are_split
        return Heads(pictures if shares else heads.pictures, pictures, texts)

    def sampler(self, rows: Mask, classes: int, pictures: int) -> samplers.Sampler:
        used: NDArray[np.bool_] = rows[self.pictures]
        return samplers.PairSampler(self.pictures[used], self.captions[used], classes)


def goals_of(material: Material) -> list[Goal]:
    return [Captions(material) if kind == "captions" else Labels(material) for kind in material.kinds]
