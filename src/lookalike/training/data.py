"""A dataset made ready to learn from: what supervises, how it is split, and its vectors."""

import json
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from lookalike.datasets.dataset import Dataset, texts
from lookalike.errors import SourceError
from lookalike.evaluation import protocols
from lookalike.evaluation.examples import Exhibits
from lookalike.evaluation.protocols import Mask
from lookalike.evaluation.scoring import check_vectors
from lookalike.evaluation.tasks import codes
from lookalike.evaluation.vectors import Embedded, VectorCache
from lookalike.filtering.conditions import fold
from lookalike.images.decoding import Decoded
from lookalike.metrics import Integers
from lookalike.models.adapters import mark_of
from lookalike.models.encoder import Vectors
from lookalike.models.heads import unit
from lookalike.models.model import Model
from lookalike.parallel import cores
from lookalike.progress import count, log
from lookalike.training.augmentation import VIEWS, augment
from lookalike.training.settings import Settings
from lookalike.training.splits import make_split

MAX_VIEWED = 2000  # pictures: a linear head has learnt what views have in common long before that


class Material:
    """`data` gains the column `label` wherever pictures are to match pictures, and rows for any views."""

    def __init__(
        self, exhibits: Exhibits, model: Model | None, settings: Settings, label: str | None, notes: list[str]
    ) -> None:
        self._exhibits, self._settings, self._notes = exhibits, settings, notes
        self.data = data = exhibits.data
        self.originals = np.arange(len(data))  # for a view, the row of its picture
        self.digests: dict[int, bytes] = {}
        self.label = label or protocols.label_column(data) or "label"
        labels = data.required(label) if label else data.column(self.label)
        takes_text = settings.depth == "towers" or (model is not None and model.backbone.takes_text)
        self.kinds = _supervision(data, labels, takes_text, settings, notes)
        if "labels" in self.kinds:
            self.data = data.with_columns(label=labels)  # type: ignore[arg-type]
            self.classes = codes(self.data.required("label"))
            if (empty := self.classes < 0).any():
                notes.append(f"Left out {count(empty.sum(), 'picture')} with an empty label.")
        elif "captions" in self.kinds:
            self.classes = _by_captions(data)
        else:
            self.classes = codes(data.locations + " " + data.boxes)
        self.split = make_split(self.data, self.classes, "labels" in self.kinds, settings.seed, notes)
        if "views" in self.kinds:
            self._add_views()

    @property
    def rows(self) -> Integers:
        return np.flatnonzero(self.split.train | self.split.val | self.split.test)

    @property
    def content(self) -> Integers | None:
        """Equal numbers for rows with the same bytes and box. A view is a picture of its own."""
        if self.data.vectors is not None:
            return None
        size, boxes = len(self.data), self.data.boxes
        is_plain = self.originals == np.arange(size)
        return codes((self.digests[n], boxes[n]) if n in self.digests and is_plain[n] else n for n in range(size))

    def picture(self, row: int, side: int) -> Decoded:
        original = int(self.originals[row])
        picture = self._exhibits.picture(original, side)
        if original == row:
            return picture
        seed = [*self.digests[original][:8], self._view_number(row)]
        return augment(picture, self._view_strength, np.random.default_rng(seed))

    def embed(self, cache: VectorCache | None, rows: Integers) -> Vectors:
        """(all rows, dimensions), zero but for `rows`. Pictures that cannot be read leave their split."""
        data = self.data
        if cache is None:
            check_vectors(data, rows, is_euclidean=False)
            return unit(np.asarray(data.vectors, np.float32))
        is_view = self.originals[rows] != rows
        found = cache.pictures(data, np.unique(self.originals[rows]))
        self.digests |= found.digests
        self._exhibits.use([], cache, Embedded(found.vectors, self.digests, []))
        if found.skipped:
            if not self.digests:
                raise SourceError(f"{data.name}: no picture can be read, such as {found.skipped[0]}")
            self._notes.append(
                f"Left out {count(len(found.skipped), 'picture')} that cannot be used: {protocols.some(found.skipped)}."
            )
            lost = np.isin(self.originals, np.setdiff1d(self.originals[rows], list(found.digests)))
            self.split = replace(self.split.without(lost), test=self.split.test & ~lost)
        views = [row for row in rows[is_view].tolist() if self.originals[row] in found.digests]
        names = [(self.digests[self.originals[row]], self._view_name(row)) for row in views]

        def embed_views(places: list[int]) -> Vectors:
            side = cache.model.preprocessor.decode_side
            with ThreadPoolExecutor(cores()) as pool:
                return cache.model.embed_images(pool.map(lambda n: self.picture(views[n], side), places))

        found.vectors[views] = cache.named(names, embed_views, "views")
        return found.vectors

    def separate_copies(self, cache: VectorCache | None, vectors: Vectors) -> None:
        """A picture with a copy in a later split, identical or edited, leaves its own."""
        from lookalike.evaluation.leaks import edited_copies

        content, split = self.content, self.split
        if content is None or cache is None:
            return
        copied = split.train & np.isin(content, content[split.val | split.test])
        copied |= split.val & np.isin(content, content[split.test])
        parts = map(np.flatnonzero, (split.train, split.val, split.test))
        copied[edited_copies(self.data, cache, Embedded(vectors, self.digests, []), *parts)[:, 1]] = True
        copied = copied[self.originals]
        if copied.any():
            self._notes.append(
                f"Left out {count(copied.sum(), 'picture')} with a copy in the validation or test split."
            )
            self.split = split.without(copied)

    def marks(self, rows: Mask) -> frozenset[bytes]:
        known = (row for row in np.unique(self.originals[rows]).tolist() if row in self.digests)
        return frozenset(mark_of(self.digests[row], self.data.boxes[row]) for row in known)

    def split_table(self) -> Iterator[str]:
        """The rows with their splits, as JSON Lines that `evaluate` and `tune` read."""
        data, names = self._exhibits.data, self.split.names()
        columns = self.data.columns if "labels" in self.kinds else data.columns
        for row in np.flatnonzero(names[: len(data)] != "").tolist():
            record: dict[str, Any] = {name: values[row] for name, values in columns.items() if fold(name) != "text"}
            record = {name: value for name, value in record.items() if fold(name) != "split" and value != ""}
            record |= dict(zip(("x_1", "y_1", "x_2", "y_2"), filter(None, data.boxes[row].split(",")), strict=False))
            record |= {"text": list(data.captions[row])} if data.captions[row] else {}
            record |= {"id": str(data.ids[row])} if data.ids[row] != data.locations[row] else {}
            yield json.dumps({"path": data.locations[row], **record, "split": names[row]}) + "\n"

    @property
    def _view_strength(self) -> str:
        return "light" if self._settings.augmentation == "light" else "strong"

    def _view_number(self, row: int) -> int:
        return (row - len(self._exhibits.data)) % VIEWS

    def _view_name(self, row: int) -> str:
        return f"{self.data.boxes[row]} {self._view_strength} view {self._view_number(row)}"

    def _add_views(self) -> None:
        """Views ask, and the pictures themselves are the gallery."""
        data, split = self.data, self.split
        chosen = np.zeros(len(data), bool)
        chosen[np.random.default_rng(self._settings.seed).permutation(self.rows)[:MAX_VIEWED]] = True
        if len(self.rows) > MAX_VIEWED:
            self._notes.append(f"Views are made of a sample of {MAX_VIEWED:,} pictures, and the rest is not used.")
        rows = self.originals = np.concatenate([self.originals, np.repeat(np.flatnonzero(chosen), VIEWS)])
        self.classes = self.classes[rows]
        roles = np.where(np.arange(len(rows)) < len(data), "gallery", "query").astype(object)
        self.label, labels = "original", texts(map(str, self.classes), len(rows))
        columns = {"label": labels, self.label: labels, "role": roles}
        parts = (data.ids, data.locations, data.boxes, data.captions, data.rows)
        self.data = Dataset(data.name, *(part[rows] for part in parts), columns)  # type: ignore[call-arg]
        train, val, test = ((part & chosen)[rows] for part in (split.train, split.val, split.test))
        self.split = replace(split, train=train, val=val, test=test)


def _supervision(data: Dataset, labels: Any, takes_text: bool, settings: Settings, notes: list[str]) -> list[str]:
    classes = codes([] if labels is None else labels)
    has = {
        "labels": np.count_nonzero(np.bincount(classes[classes >= 0]) > 1) > 1,
        "captions": len({fold(caption) for captions in data.captions for caption in captions}) > 1,
        "views": data.vectors is None,
    }
    needs = {
        "labels": "two classes with two pictures each (a column `label`, --label-column, or subfolders)",
        "captions": "captions (a column `text`, --text-column, or x.txt beside x.jpg)",
        "views": "pictures",
    }
    name, hint = os.path.basename(data.name), protocols.column_hint(data)
    if wanted := "captions" if settings.depth == "towers" else settings.supervision:
        if not has[wanted]:
            raise SourceError(f"{name} has nothing to tune by. It needs {needs[wanted]}.{hint}")
        if wanted == "captions" and not takes_text:
            raise SourceError(f"tuning on the captions of {name} needs a model that takes text, or --depth towers")
        return [wanted]
    if has["captions"] and not takes_text:
        notes.append("The captions are not used, since the model takes no text.")
    kinds = ["labels"] * bool(has["labels"]) + ["captions"] * bool(has["captions"] and takes_text)
    is_one_class = len(classes) > 1 and np.count_nonzero(np.bincount(classes[classes >= 0]) > 1) == 1
    if not kinds and (not has["views"] or (is_one_class and len(set(classes)) < 3)):
        raise SourceError(f"{name} has nothing to tune by. It needs {needs['labels']}, or --supervision views.{hint}")
    if not kinds:
        log.warning(
            "%s has no labels and no captions, so altered views of each picture stand in, which is slower and teaches "
            "less. --label-column and --text-column name your own.%s",
            name,
            hint,
        )
    return kinds or ["views"]


def _by_captions(data: Dataset) -> Integers:
    """The pictures of one product, and those with the same first caption, stay in one split."""
    firsts: dict[str, str] = {}
    return codes(
        firsts.setdefault(name, fold(captions[0])) if captions else ""
        for name, captions in zip(data.ids, data.captions, strict=True)
    )
