"""What a dataset teaches by: its labels, its captions, or for want of both, augmented views."""

import os

import numpy as np

from lookalike.datasets.columns import Texts
from lookalike.datasets.dataset import Dataset
from lookalike.errors import SourceError
from lookalike.evaluation import protocols
from lookalike.evaluation.tasks import encode_labels
from lookalike.filtering.text import fold
from lookalike.progress import log

_REQUIREMENTS = {
    "labels": "two classes with two pictures each (a column `label`, --label-column, or subfolders)",
    "captions": "captions (a column `text`, --text-column, or x.txt beside x.jpg)",
    "views": "pictures",
}


def choose_supervision(
    dataset: Dataset, labels: Texts | None, *, requested: str | None, takes_text: bool, notes: list[str]
) -> list[str]:
    """Return the kinds to learn from: the requested one, else labels and captions where there are any, else views."""
    classes = encode_labels([] if labels is None else labels)
    classes_with_positives = np.count_nonzero(np.bincount(classes[classes >= 0]) > 1)
    distinct_captions = {fold(caption) for captions in dataset.captions for caption in captions}
    is_available = {
        "labels": classes_with_positives > 1,
        "captions": len(distinct_captions) > 1,
        "views": dataset.vectors is None,
    }
    name = os.path.basename(dataset.name)
    hint = protocols.column_hint(dataset)

    if requested:
        if not is_available[requested]:
            raise SourceError(f"{name} has nothing to tune by. It needs {_REQUIREMENTS[requested]}.{hint}")
        if requested == "captions" and not takes_text:
            raise SourceError(f"tuning on the captions of {name} needs a model that takes text, or --depth towers")
        return [requested]

    kinds = []
    if is_available["labels"]:
        kinds.append("labels")
    if is_available["captions"] and takes_text:
        kinds.append("captions")
    elif is_available["captions"]:
        notes.append("The captions are not used, since the model takes no text.")
    if kinds:
        return kinds

    is_single_class = classes_with_positives == 1 and len(set(classes)) < 3
    if is_single_class or not is_available["views"]:
        raise SourceError(
            f"{name} has nothing to tune by. It needs {_REQUIREMENTS['labels']}, or --supervision views.{hint}"
        )
    log.warning(
        "%s has no labels and no captions, so altered views of each picture stand in, which is slower and teaches "
        "less. --label-column and --text-column name your own.%s",
        name,
        hint,
    )
    return ["views"]
