"""Batches of P classes with K pictures each, or of pictures with their captions. A batch depends on its seed alone."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from lookalike.datasets.dataset import Dataset
from lookalike.datasets.pairs import RIVALS
from lookalike.metrics import Integers


class Batch(NamedTuple):
    pictures: Integers  # rows of the dataset
    labels: Integers  # equal for what matches
    texts: Integers | None = None  # each picture's caption


class Sampler(Protocol):
    size: int  # how many pictures there are to draw from
    batch_size: int
    classes: Integers | None  # for each of the dataset's rows, from 0 up, where labels last from batch to batch

    def __call__(self, rng: np.random.Generator) -> Batch: ...


def _groups(rows: Integers, keys: Integers) -> list[Integers]:
    order = np.argsort(keys, kind="stable")
    return np.split(rows[order], np.flatnonzero(np.diff(keys[order])) + 1)


class ClassSampler:
    """No picture comes twice in a batch. Each class brings a catalogue picture and a rival, if it has one."""

    def __init__(
        self,
        data: Dataset,
        classes: Integers,
        among: NDArray[np.bool_],
        is_catalogue: NDArray[np.bool_],
        p: int,
        k: int,
    ) -> None:
        rows = np.flatnonzero(among)
        self._members = _groups(rows, classes[rows])
        self._labels = np.full(len(classes), -1)
        self._labels[rows] = np.unique(classes[rows], return_inverse=True)[1]
        self._anchors = np.flatnonzero([len(members) > 1 for members in self._members])
        self._is_catalogue, self._k, self._p = is_catalogue, k, min(p, len(self._anchors))
        self._pictures = np.where(data.locations == "", data.ids, data.locations + data.boxes)
        self._rivals, self._roles = data.column(RIVALS), data.column("role")
        self._numbers = dict(zip(data.required("label")[rows], self._labels[rows], strict=True))
        self.size = len(rows)
        self.classes: Integers | None = self._labels
        self.batch_size = round(self._p * np.mean([min(k, len(self._members[n])) for n in self._anchors] or [0])) or 1

    def __call__(self, rng: np.random.Generator) -> Batch:
        chosen: list[int] = []
        for label in rng.choice(self._anchors, self._p, replace=False):
            members = self._members[label]
            members = rng.choice(members, min(len(members), 16 * self._k), replace=False)
            first = int(self._is_catalogue[members].argmax())
            members[[0, first]] = members[[first, 0]]
            chosen += members[: self._k].tolist()
        named = [] if self._rivals is None else [self._rivals[row].split() for row in chosen]
        for rival in (names[rng.integers(len(names))] for names in named if names):
            chosen += [int(rng.choice(self._members[self._numbers[rival]]))] if rival in self._numbers else []
        firsts: dict[object, int] = {}
        for row in chosen:  # a view, which is a query, has its picture's location and is another picture
            firsts.setdefault(
                row if self._roles is not None and self._roles[row] == "query" else self._pictures[row], row
            )
        rows = np.array(list(firsts.values()), np.int64)
        return Batch(rows, self._labels[rows])


class PairSampler:
    """Pictures that share any caption get one label, so equal captions are never each other's negatives."""

    classes: Integers | None = None

    def __init__(self, pictures: Integers, captions: Integers, p: int) -> None:
        self._rows, places = np.unique(pictures, return_inverse=True)
        self._described = csr_array((np.ones(len(places), np.int32), (places, captions)))
        self.size, self.batch_size = len(self._rows), min(p, len(self._rows))

    def __call__(self, rng: np.random.Generator) -> Batch:
        places = rng.choice(self.size, self.batch_size, replace=False)
        own = self._described[places]
        texts = own.indices[own.indptr[:-1] + rng.integers(np.diff(own.indptr))].astype(np.int64)
        labels = connected_components(own[:, texts], directed=False)[1]
        return Batch(self._rows[places], labels.astype(np.int64), texts)
