"""Samplers of P classes with K pictures each, or of pictures with captions. A batch depends on its seed alone."""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from lookalike.datasets.dataset import Dataset
from lookalike.datasets.pairs import NEGATIVES_COLUMN
from lookalike.evaluation.splits import Mask
from lookalike.metrics import Integers

_GALLERY_SEARCH_FACTOR = 16  # a class's gallery picture is looked for among this many times K of its pictures


class Batch(NamedTuple):
    """What one training step sees."""

    pictures: Integers  # rows of the dataset
    labels: Integers  # equal for what matches
    texts: Integers | None = None  # the number of each picture's caption


class Sampler(Protocol):
    """Draws batches from the training pictures."""

    size: int  # how many pictures there are to draw from
    batch_size: int
    classes: Integers | None  # for each of the dataset's rows, from 0 up, where labels last from batch to batch

    def __call__(self, rng: np.random.Generator) -> Batch:
        """Draw one batch."""


class PKSampler:
    """Draws P classes with K pictures each (Hermans, 2017). No picture comes twice in a batch.

    A class brings one of its gallery pictures, and a picture one of its known negatives, where there are any.
    """

    def __init__(
        self,
        dataset: Dataset,
        classes: Integers,
        train: Mask,
        *,
        is_gallery_only: Mask,
        classes_per_batch: int,
        pictures_per_class: int,
    ) -> None:
        rows = np.flatnonzero(train)
        self._labels = np.full(len(classes), -1)
        self._labels[rows] = np.unique(classes[rows], return_inverse=True)[1]
        self._label_of_name = dict(zip(dataset.require_column("label")[rows], self._labels[rows], strict=True))
        self._rows_of_label = _group_by(rows, self._labels[rows])
        self._labels_with_positives = np.flatnonzero([len(members) > 1 for members in self._rows_of_label])

        self._classes_per_batch = min(classes_per_batch, len(self._labels_with_positives))
        self._pictures_per_class = pictures_per_class
        self._is_gallery_only = is_gallery_only
        self._known_negatives = dataset.column(NEGATIVES_COLUMN)
        self._roles = dataset.column("role")
        self._picture_names = np.where(dataset.locations == "", dataset.ids, dataset.locations + dataset.boxes)

        self.size = len(rows)
        self.classes: Integers | None = self._labels
        self.batch_size = self._mean_batch_size()

    def __call__(self, rng: np.random.Generator) -> Batch:
        """Draw one batch."""
        rows: list[int] = []
        for label in rng.choice(self._labels_with_positives, self._classes_per_batch, replace=False):
            rows += self._sample_class(label, rng)
        rows += self._sample_known_negatives(rows, rng)
        distinct = self._without_repeats(rows)
        return Batch(distinct, self._labels[distinct])

    def _mean_batch_size(self) -> int:
        sizes = [
            min(self._pictures_per_class, len(self._rows_of_label[label])) for label in self._labels_with_positives
        ]
        if not sizes:
            return 1
        return round(self._classes_per_batch * float(np.mean(sizes)))

    def _sample_class(self, label: int, rng: np.random.Generator) -> list[int]:
        members = self._rows_of_label[label]
        size = min(len(members), _GALLERY_SEARCH_FACTOR * self._pictures_per_class)
        rows: list[int] = rng.choice(members, size, replace=False).tolist()
        first_in_gallery = int(self._is_gallery_only[rows].argmax())
        rows[0], rows[first_in_gallery] = rows[first_in_gallery], rows[0]
        return rows[: self._pictures_per_class]

    def _sample_known_negatives(self, anchors: list[int], rng: np.random.Generator) -> list[int]:
        if self._known_negatives is None:
            return []
        negatives = []
        for anchor in anchors:
            class_names = self._known_negatives[anchor].split()
            if not class_names:
                continue
            label = self._label_of_name.get(class_names[rng.integers(len(class_names))])
            if label is not None:
                negatives.append(int(rng.choice(self._rows_of_label[label])))
        return negatives

    def _without_repeats(self, rows: list[int]) -> Integers:
        first_rows: dict[object, int] = {}
        for row in rows:
            # An augmented view, which is a query, has its original's location and is another picture.
            is_query = self._roles is not None and self._roles[row] == "query"
            picture = row if is_query else self._picture_names[row]
            first_rows.setdefault(picture, row)
        return np.array(list(first_rows.values()), np.int64)


class CaptionSampler:
    """Draws pictures with one caption each.

    Pictures that share any caption get one label, so equal captions are never each other's negatives.
    """

    classes: Integers | None = None

    def __init__(self, pictures: Integers, captions: Integers, batch_size: int) -> None:
        """`pictures` and `captions` list every pair, as a row of the dataset and a caption's number."""
        self._rows, positions = np.unique(pictures, return_inverse=True)
        self._has_caption = csr_array(
            (np.ones(len(positions), np.int32), (positions, captions))
        )  # (pictures, captions)
        self.size = len(self._rows)
        self.batch_size = min(batch_size, self.size)

    def __call__(self, rng: np.random.Generator) -> Batch:
        """Draw one batch."""
        positions = rng.choice(self.size, self.batch_size, replace=False)
        has_caption = self._has_caption[positions]
        first_entries = has_caption.indptr[:-1]
        caption_counts = np.diff(has_caption.indptr)
        texts = has_caption.indices[first_entries + rng.integers(caption_counts)].astype(np.int64)
        _, labels = connected_components(has_caption[:, texts], directed=False)
        return Batch(self._rows[positions], labels.astype(np.int64), texts)


def _group_by(rows: Integers, keys: Integers) -> list[Integers]:
    """Return the rows of each key, in the order of the keys."""
    order = np.argsort(keys, kind="stable")
    group_starts = np.flatnonzero(np.diff(keys[order])) + 1
    return np.split(rows[order], group_starts)
