"""The training data: a dataset with its supervision, classes and splits, and any augmented views."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from lookalike.datasets.columns import object_array
from lookalike.datasets.dataset import Dataset
from lookalike.embedding.records import CacheKey
from lookalike.evaluation import protocols
from lookalike.evaluation.loading import LoadedDataset
from lookalike.evaluation.splits import Mask
from lookalike.evaluation.tasks import encode_labels
from lookalike.filtering.text import fold
from lookalike.images.decoding import Decoded
from lookalike.metrics import Integers
from lookalike.models.adapters import picture_key
from lookalike.progress import count
from lookalike.reports.text import list_some
from lookalike.sources.tables.layouts import BOX_COLUMNS
from lookalike.training.augmentation import augment
from lookalike.training.hyperparameters import Hyperparameters
from lookalike.training.splits import make_split
from lookalike.training.supervision import choose_supervision

VIEWS_PER_PICTURE = 3
MAX_AUGMENTED_PICTURES = 2000  # a linear head has learnt what views have in common long before that


class TrainingData:
    """A dataset made ready to learn from.

    Wherever pictures are to match pictures, `dataset` has the column `label`. Where the supervision is views, it has a
    row for each view after those of the loaded dataset.
    """

    def __init__(
        self, loaded: LoadedDataset, hyperparameters: Hyperparameters, *, label_column: str | None, takes_text: bool
    ) -> None:
        self.loaded = loaded
        self.dataset = dataset = loaded.data
        self.notes: list[str] = []  # what was left out, and why
        self.original_rows = np.arange(len(dataset))  # for a view, the row of its picture; else the row itself
        self.digests: dict[int, bytes] = {}  # of the original rows that have been embedded
        self._view_strength = "light" if hyperparameters.augmentation == "light" else "strong"
        if dataset.skipped:
            self.notes.append(f"Left out {count(len(dataset.skipped), 'row')}: {list_some(dataset.skipped)}.")

        self.label_column = label_column or protocols.default_label_column(dataset) or "label"
        labels = dataset.require_column(label_column) if label_column else dataset.column(self.label_column)
        is_two_towers = hyperparameters.depth == "towers"
        self.supervision = choose_supervision(
            dataset,
            labels,
            requested="captions" if is_two_towers else hyperparameters.supervision,
            takes_text=takes_text or is_two_towers,
            notes=self.notes,
        )
        has_labels = "labels" in self.supervision
        if has_labels:
            self.dataset = dataset.with_columns(label=dataset.require_column(self.label_column))
        self.classes = self._find_classes()
        seed = hyperparameters.seed
        self.split = make_split(self.dataset, self.classes, has_labels=has_labels, seed=seed, notes=self.notes)
        if self.has_views:
            self._add_views(seed)

    @property
    def has_views(self) -> bool:
        """Whether augmented views stand in for labels and captions."""
        return "views" in self.supervision

    @property
    def used_rows(self) -> Integers:
        """The rows that are in any split."""
        return np.flatnonzero(self.split.train | self.split.val | self.split.test)

    @property
    def is_view(self) -> Mask:
        """Which rows are augmented views."""
        return np.arange(len(self.dataset)) >= len(self.loaded.data)

    def read_picture(self, row: int, side: int) -> Decoded:
        """Decode a row's picture. A view is the same in every run, since its picture's bytes seed it."""
        original = int(self.original_rows[row])
        picture = self.loaded.picture(original, side)
        if original == row:
            return picture
        seed = [*self.digests[original][:8], self._view_number(row)]
        return augment(picture, self._view_strength, np.random.default_rng(seed))

    def view_cache_key(self, row: int) -> CacheKey:
        """Return what a view's vector is cached under."""
        digest = self.digests[self.original_rows[row]]
        return CacheKey(digest, f"{self.dataset.boxes[row]} {self._view_strength} view {self._view_number(row)}")

    def picture_keys(self, rows: Mask) -> frozenset[bytes]:
        """Return the keys by which a tuned model remembers that it was trained on these rows."""
        originals = np.unique(self.original_rows[rows]).tolist()
        return frozenset(
            picture_key(self.digests[row], self.dataset.boxes[row]) for row in originals if row in self.digests
        )

    def split_as_json_lines(self) -> Iterator[str]:
        """Yield the pictures with their splits, as a table that `evaluate` and `tune` read."""
        dataset = self.loaded.data if self.has_views else self.dataset
        split_names = self.split.names()
        for row in range(len(dataset)):
            if split_names[row]:
                yield json.dumps(_as_record(dataset, row) | {"split": split_names[row]}) + "\n"

    def _find_classes(self) -> Integers:
        """Return equal numbers for rows that match, which is also what keeps them in one split."""
        if "labels" in self.supervision:
            classes = encode_labels(self.dataset.require_column("label"))
            unlabelled = np.count_nonzero(classes < 0)
            if unlabelled:
                self.notes.append(f"Left out {count(int(unlabelled), 'picture')} with an empty label.")
            return classes
        if "captions" in self.supervision:
            return _classes_by_caption(self.dataset)
        return encode_labels(self.dataset.locations + " " + self.dataset.boxes)

    def _view_number(self, row: int) -> int:
        return (row - len(self.loaded.data)) % VIEWS_PER_PICTURE

    def _add_views(self, seed: int) -> None:
        """Append the views as queries, for which the pictures themselves are the gallery."""
        dataset = self.dataset
        if len(self.used_rows) > MAX_AUGMENTED_PICTURES:
            self.notes.append(
                f"Views are made of a sample of {MAX_AUGMENTED_PICTURES:,} pictures, and the rest is not used."
            )
        sample = np.random.default_rng(seed).permutation(self.used_rows)[:MAX_AUGMENTED_PICTURES]
        is_sampled = np.isin(self.original_rows, sample)
        rows = np.concatenate([self.original_rows, np.repeat(np.sort(sample), VIEWS_PER_PICTURE)])

        self.original_rows = rows
        self.classes = self.classes[rows]
        self.label_column = "original"
        labels = object_array(map(str, self.classes), len(rows))
        roles = np.where(np.arange(len(rows)) < len(dataset), "gallery", "query").astype(object)
        self.dataset = Dataset(
            name=dataset.name,
            ids=dataset.ids[rows],
            locations=dataset.locations[rows],
            boxes=dataset.boxes[rows],
            captions=dataset.captions[rows],
            rows=dataset.rows[rows],
            columns={"label": labels, self.label_column: labels, "role": roles},
        )
        split = self.split.without(~is_sampled)
        self.split = replace(split, train=split.train[rows], val=split.val[rows], test=split.test[rows])


def _classes_by_caption(dataset: Dataset) -> Integers:
    """The pictures of one product, and those with the same first caption, make a class."""
    first_captions: dict[str, str] = {}
    keys = []
    for product, captions in zip(dataset.ids, dataset.captions, strict=True):
        keys.append(first_captions.setdefault(product, fold(captions[0])) if captions else "")
    return encode_labels(keys)


def _as_record(dataset: Dataset, row: int) -> dict[str, Any]:
    """Return a row as a table would give it, without its split."""
    record = {"path": dataset.locations[row]}
    for name, values in dataset.columns.items():
        if fold(name) not in ("text", "split") and values[row] != "":
            record[name] = values[row]
    if dataset.boxes[row]:
        record.update(zip(BOX_COLUMNS, dataset.boxes[row].split(","), strict=True))
    if dataset.captions[row]:
        record["text"] = list(dataset.captions[row])
    if dataset.ids[row] != dataset.locations[row]:
        record["id"] = str(dataset.ids[row])
    return record
