"""What is judged against what. It follows from the data, and the notes say what was left out and why."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lookalike.datasets.dataset import SPLITS, Dataset, Texts, texts
from lookalike.errors import SourceError
from lookalike.evaluation.tasks import Relation, Task, codes
from lookalike.filtering.conditions import fold
from lookalike.metrics import Integers
from lookalike.progress import count
from lookalike.reports.sheets import short_path

Mask = NDArray[np.bool_]

_MARKET_NAME = re.compile(r"(-?\d+)_c(\d+)", re.IGNORECASE)
_JUNK, _DISTRACTOR = "-1", "0000"
_TRUE = {"true", "1", "yes"}
_ROLES = {"query": (1, 0), "gallery": (0, 1), "both": (1, 1), "": (0, 0)}


def some(names: Iterable[object], most: int = 3) -> str:
    listed = list(dict.fromkeys(map(str, names)))
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")


def label_column(data: Dataset) -> str | None:
    """Where none is named. Without labels, the pictures of one product match."""
    return "label" if data.column("label") is not None else "id" if len(set(data.ids)) < len(data) else None


def column_hint(data: Dataset) -> str:
    """For a message that asks for a column."""
    return f" Its columns are {some(data.columns, 20)}." if data.columns else ""


@dataclass(frozen=True)
class Selection:
    """The rows that are judged."""

    split: str | None
    is_query: Mask
    is_gallery: Mask
    has_roles: bool
    is_train: Mask  # and not judged

    @property
    def rows(self) -> Integers:
        return np.flatnonzero(self.is_query | self.is_gallery)


def with_own_columns(data: Dataset, split: str | None, role: str | None) -> Dataset:
    """The empty text sets aside a column that has the standard name, and another meaning."""
    for standard, own in (("split", split), ("role", role)):
        if own is not None:
            data = data.with_columns(**{standard: data.required(own) if own else np.full(len(data), "", object)})
    return data


def in_split(data: Dataset, split: str | None) -> tuple[str | None, Mask, Mask]:
    """The split to judge, its rows, and the rows of train. `all` takes every row."""

    def standard(name: str) -> str:
        return SPLITS.get(fold(name), fold(name))

    column = data.column("split")
    splits = np.full(len(data), "", object) if column is None else texts(map(standard, column), len(data))
    present = sorted(set(splits) - {""})
    if split is None and present:
        split = next((name for name in ("test", "val", *present[:1] * (len(present) == 1)) if name in present), None)
        if split is None:
            raise SourceError(f"{data.name} has the splits {some(present, 9)}. Choose one with --split")
    split = None if split is None or fold(split) == "all" else standard(split)
    if split and split not in present:
        raise SourceError(f"{data.name} has no split {split!r}, only {some([*present, 'all'], 9)}")
    return split, splits == split if split else np.ones(len(data), bool), splits == "train"


def select(data: Dataset, split: str | None, notes: list[str]) -> Selection:
    split, judged, is_train = in_split(data, split)
    aside = data.required("split")[~judged] if split else ()
    if strays := [name or "(empty)" for name in aside if fold(name) not in SPLITS]:
        notes.append(f"Left out {count(len(strays), 'picture')} with an unknown split: {some(strays)}.")
    queries, gallery = roles(data)
    has_roles = bool(((queries | gallery) & judged).any())
    if not has_roles:
        return Selection(split, judged, judged, False, is_train & ~judged)
    if not (gallery & judged).any() and gallery.any():
        notes.append(f"The split {split} has no gallery of its own, so that of the other splits is used.")
        judged |= gallery
    if (idle := judged & ~queries & ~gallery).any():
        notes.append(f"Left out {count(idle.sum(), 'picture')} with no role: {_named(data, idle)}.")
    for role, rows in (("query", queries), ("gallery", gallery)):
        if not (rows & judged).any():
            raise SourceError(f"{data.name} has roles, but no picture that is judged has the role {role}")
    return Selection(split, queries & judged, gallery & judged, True, is_train & ~judged)


def roles(data: Dataset) -> tuple[Mask, Mask]:
    if (column := data.column("role")) is not None:
        given = [fold(role) for role in column]
        if unknown := set(given) - set(_ROLES):
            raise SourceError(
                f"{data.name}: a role is query, gallery or both, not {some(sorted(unknown))}. "
                "If the column means something else, give --role-column ''"
            )
        flags = np.array([_ROLES[role] for role in given], bool)
        return flags[:, 0], flags[:, 1]
    queries, gallery = (  # as in Open Metric Learning's tables
        np.zeros(len(data), bool) if column is None else np.array([fold(flag) in _TRUE for flag in column])
        for column in (data.column("is_query"), data.column("is_gallery"))
    )
    return queries, gallery


def as_reid(data: Dataset, label: str) -> Dataset:
    """With the columns `label` and `camera`, from the table's own or from names like 0002_c1s1_000451_03.jpg."""
    names = [
        _MARKET_NAME.match(os.path.basename(str(one or other)))
        for one, other in zip(data.locations, data.ids, strict=True)
    ]

    def column(spellings: Sequence[str], group: int) -> Texts:
        given = next((found for name in spellings if (found := data.column(name)) is not None), None)
        if given is not None:
            return given
        if not any(names):
            raise SourceError(
                f"{data.name}: the protocol reid needs the column {spellings[0]}, or file names "
                f"like 0002_c1s1_000451_03.jpg, which {data.where(0)} is not"
            )
        return texts(
            ((_JUNK if name[group][0] == "-" else name[group].zfill(4)) if name else "" for name in names), len(data)
        )

    is_folder = os.path.isdir(data.name)  # whose subfolders are not identities if its files' names are
    labels = column(["pid"] if is_folder and any(names) else [label, "pid", "identity"], 1)
    return data.with_columns(label=labels, camera=column(["camera", "camid", "cam"], 2))


def picture_task(
    data: Dataset, chosen: Selection, usable: Mask, label: str, content: Integers | None, reid: bool, notes: list[str]
) -> Task:
    """Pictures with equal labels match. Those with equal `content` numbers are left out of each other's ranking."""
    labels, judged = data.required(label), (chosen.is_query | chosen.is_gallery) & usable
    if (empty := judged & (labels == "")).any():
        notes.append(f"Left out {count(empty.sum(), 'picture')} with an empty {label}: {_named(data, empty)}.")
    judged &= ~empty
    is_query = chosen.is_query
    if reid:
        if (junk := judged & (labels == _JUNK)).any():
            notes.append(f"Ignored {count(junk.sum(), 'junk picture')} (identity -1).")
        judged &= ~junk
        is_query = is_query & (labels != _DISTRACTOR)
    distinct = set(labels[judged])
    if len(distinct) < 2:
        found = f"all have the {label} {distinct.pop()!r}" if distinct else f"none has a {label}"
        raise SourceError(f"{data.name}: judging needs two classes, and of the pictures {found}")
    spellings = Counter(map(fold, distinct))
    if alike := sorted(name for name in distinct if spellings[fold(name)] > 1):
        notes.append(f"These count as different classes, though only their letter case differs: {some(alike, 6)}.")

    classes = codes(labels)
    order = np.argsort(classes, kind="stable")  # puts the correct pairs in few tiles
    queries, gallery = (order[(role & judged)[order]] for role in (is_query, chosen.is_gallery))

    def same(numbers: Integers) -> Relation:
        return Relation.of(numbers[queries], numbers[gallery])

    ignored, left_out = [same(np.arange(len(data)))], []
    ids = codes(data.ids)
    if not chosen.has_roles and _spans_several(classes[judged], ids[judged]):
        ignored.append(same(ids))
        left_out.append("id")
    if reid:
        ignored.append(same(codes(zip(labels, data.required("camera"), strict=True))))
        left_out.append("identity and camera")
    if (sequences := data.column("sequence")) is not None:
        ignored.append(same(codes(sequences)))
        left_out.append("sequence")
    if content is not None:
        ignored.append(same(content))

    noun = "picture" if data.vectors is None else "vector"
    if chosen.has_roles:
        description = f"{count(len(queries), f'query {noun}')} against a gallery of {len(gallery):,}"
    elif len(queries) < len(gallery):
        description = f"each of {count(len(queries), noun)} against the {len(gallery) - 1:,} others"
    else:
        description = f"each of {count(len(queries), noun)} against all the others"
    description += f", matching by {label} ({len(distinct):,} classes)"
    description += f", leaving out those with the query's {' or '.join(left_out)}" if left_out else ""
    description += "; recall@K is the CMC at rank K" if reid else ""
    return Task("image-to-image", description, label, queries, gallery, queries, same(classes), tuple(ignored))


def _spans_several(classes: Integers, ids: Integers) -> bool:
    """Whether products have several pictures and most classes several products.

    Then a product's own pictures would be too easy a match. Where the class is the product, they are the task.
    """
    if len(np.unique(ids)) == len(ids):
        return False
    products = np.unique(np.unique(np.stack([classes, ids]), axis=1)[0], return_counts=True)[1]
    return bool(np.mean(products > 1) > 0.5)


def caption_tasks(data: Dataset, rows: Integers, is_silent: Mask | None = None) -> tuple[list[str], list[Task]]:
    """The distinct captions, which are the rows of the text side, and the two tasks between them and pictures.

    Rows that are silent can be found, but neither they nor their captions ask.
    """
    spellings: dict[str, str] = {}
    pairs = dict.fromkeys(
        (place, spellings.setdefault(fold(caption), caption))
        for place, row in enumerate(rows)
        for caption in data.captions[row]
    )
    if len(spellings) < 2:
        return [], []
    places, numbers = np.array([place for place, _ in pairs]), codes(caption for _, caption in pairs)
    asks = np.ones(len(places), bool) if is_silent is None else ~is_silent[rows[places]]
    described = np.unique(places[asks])
    if not len(described):
        return [], []
    to_image = Task(
        "text-to-image",
        f"{count(asks.sum(), 'caption')} against {count(len(rows), 'picture')}",
        None,
        numbers[asks],
        rows,
        rows[places[asks]],
        Relation.of(numbers[asks], numbers, places),
    )
    to_text = Task(
        "image-to-text",
        f"{count(len(described), 'picture')} against {count(len(spellings), 'distinct caption')}",
        None,
        rows[described],
        np.arange(len(spellings)),
        rows[described],
        Relation.of(described, places, numbers),
    )
    return list(spellings.values()), [to_image, to_text]


def copies_notes(data: Dataset, chosen: Selection, content: Integers, are_counted: bool) -> list[str]:
    """`content` has equal numbers for pictures with the same bytes and box, and -1 for those not read."""
    notes, read = [], content >= 0
    in_gallery = np.bincount(content[chosen.is_gallery & read], minlength=len(data) + 1)
    if (copied := chosen.is_query & read & (in_gallery[content] > chosen.is_gallery)).any():
        fate = (
            "They count."
            if are_counted
            else "They are left out of each other's ranking (--count-identical keeps them)."
        )
        notes.append(
            f"{count(copied.sum(), 'query picture')} identical to one in the gallery: {_named(data, copied)}. {fate}"
        )
    trained_on = np.isin(content, content[chosen.is_train & read])
    if (leaked := (chosen.is_query | chosen.is_gallery) & trained_on).any():
        notes.append(
            f"{count(leaked.sum(), 'judged picture')} identical to one in train, which would flatter a tuned "
            f"model: {_named(data, leaked)}."
        )
    return notes


def _named(data: Dataset, mask: Mask) -> str:
    return some(short_path(data.where(row)) for row in np.flatnonzero(mask).tolist())
