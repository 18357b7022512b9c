"""Which rows train, which validate and which test."""

from dataclasses import dataclass

import numpy as np

from lookalike.datasets.dataset import SPLITS, Dataset, texts
from lookalike.errors import SourceError
from lookalike.evaluation.protocols import Mask, roles, some
from lookalike.filtering.conditions import fold
from lookalike.metrics import Integers
from lookalike.progress import count

VALIDATION_SHARE, TEST_SHARE = 0.25, 0.2
MAX_VALIDATION, MAX_TEST = 3000, 20_000  # rows: more would only take longer
ENOUGH_CLASSES = 20  # with fewer, the classes are all that there is to tell apart, so pictures are held out


@dataclass(frozen=True)
class Split:
    train: Mask
    val: Mask
    test: Mask
    made_val: bool
    made_test: bool
    by_class: bool  # whether validation holds out whole classes

    def without(self, rows: Mask) -> "Split":
        return Split(self.train & ~rows, self.val & ~rows, self.test, self.made_val, self.made_test, self.by_class)

    def names(self) -> np.ndarray:
        return np.select([self.train, self.val, self.test], ["train", "val", "test"], "").astype(object)


def make_split(data: Dataset, classes: Integers, by_label: bool, seed: int, notes: list[str]) -> Split:
    """`classes` has equal numbers for rows that match, and -1 for those that say nothing."""
    column = data.column("split")
    given = texts(
        (SPLITS.get(fold(name), fold(name)) for name in ([""] * len(data) if column is None else column)), len(data)
    )
    usable = classes >= 0
    is_query, is_gallery = roles(data)
    is_catalogue = is_gallery & ~is_query if is_query.any() else np.zeros(len(data), bool)
    train, val, test = ((given == name) & usable for name in ("train", "val", "test"))
    train |= usable & (given == "") & (is_catalogue | (not train.any()))
    if (aside := usable & ~(train | val | test)).any():
        names = some(name or "(empty)" for name in given[aside])
        notes.append(f"Left out {count(aside.sum(), 'picture')} with an unknown split: {names}.")
    if not train.any():
        raise SourceError(f"{data.name} has no usable rows to train on. To make a split anew, give --split-column ''")

    judged = test if test.any() else val
    if not by_label:
        by_class = True
    elif judged.any():
        by_class = bool(np.isin(classes[judged], classes[train]).mean() < 0.5)
    else:
        by_class = len(np.unique(classes[train])) >= ENOUGH_CLASSES
    rng = np.random.default_rng(seed)

    def take(share: float, most: int) -> Mask:
        share = min(share, most / train.sum())
        whole = _classes(classes, train, share, rng, need_pairs=by_label)
        part = (
            _pictures(classes, train & ~is_catalogue, share, rng, 1 if is_catalogue.any() else 2) if by_label else None
        )
        held = next((one for one in ((whole, part) if by_class else (part, whole)) if one is not None), None)
        if held is None:
            raise SourceError(
                f"{data.name} has too little to tune on: nothing can be held out to tell whether tuning helps. "
                + ("It needs two classes of six pictures, or six classes of two" if by_label else "It needs 6 captions")
            )
        train[held] = False
        return held

    made_test, made_val = not test.any(), not val.any()
    test = take(TEST_SHARE, MAX_TEST) if made_test else test
    val = take(VALIDATION_SHARE, MAX_VALIDATION) if made_val else val
    return Split(train, val, test, made_val, made_test, not np.isin(classes[val], classes[train]).mean() >= 0.5)


def _classes(classes: Integers, among: Mask, share: float, rng: np.random.Generator, need_pairs: bool) -> Mask | None:
    """A share of the classes with a match, and the same share of the others, which are distractors."""
    distinct, sizes = np.unique(classes[among], return_counts=True)
    telling, lone = (rng.permutation(distinct[(sizes > need_pairs) == wanted]) for wanted in (True, False))
    if len(telling) < 4:
        return None
    chosen = np.concatenate([telling[: max(2, round(share * len(telling)))], lone[: round(share * len(lone))]])
    return among & np.isin(classes, chosen)


def _pictures(classes: Integers, among: Mask, share: float, rng: np.random.Generator, least: int) -> Mask | None:
    """A share of each class, but at least `least` pictures, where as many are left."""
    rows = rng.permutation(np.flatnonzero(among))
    rows = rows[np.argsort(classes[rows], kind="stable")]
    _, starts, sizes = np.unique(classes[rows], return_index=True, return_counts=True)
    taken = np.where(sizes >= 2 * least, np.maximum(least, np.round(share * sizes)), 0)
    if np.count_nonzero(taken) < 2:
        return None
    held = np.zeros(len(classes), bool)
    held[rows[np.arange(len(rows)) - np.repeat(starts, sizes) < np.repeat(taken, sizes)]] = True
    return held
