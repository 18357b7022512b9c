"""Pictures with the same bytes among queries and gallery, and on both sides of a split."""

from collections.abc import Mapping

import numpy as np

from lookalike.datasets.dataset import Dataset
from lookalike.evaluation.splits import Selection, name_rows
from lookalike.evaluation.tasks import encode_labels
from lookalike.metrics import Integers
from lookalike.progress import count


def content_numbers(data: Dataset, digests: Mapping[int, bytes]) -> Integers:
    """Return equal numbers for rows with the same bytes and box, and -1 for those without a digest."""
    return encode_labels((digests[row], data.boxes[row]) if row in digests else "" for row in range(len(data)))


def identical_copy_notes(data: Dataset, selection: Selection, content: Integers, are_counted: bool) -> list[str]:
    """Return sentences on queries with a copy in the gallery, and on evaluated pictures with one in train."""
    notes = []
    is_known = content >= 0
    copies_in_gallery = np.bincount(content[selection.is_gallery & is_known], minlength=len(data) + 1)[content]
    copies_in_gallery[selection.is_gallery] -= 1  # the picture itself
    is_copied = selection.is_query & is_known & (copies_in_gallery > 0)
    if is_copied.any():
        if are_counted:
            treatment = "They count."
        else:
            treatment = "They are left out of each other's ranking (--count-identical keeps them)."
        notes.append(
            f"{count(is_copied.sum(), 'query picture')} identical to one in the gallery: "
            f"{name_rows(data, is_copied)}. {treatment}"
        )
    is_leaked = selection.is_evaluated & np.isin(content, content[selection.is_train & is_known])
    if is_leaked.any():
        notes.append(
            f"{count(is_leaked.sum(), 'judged picture')} identical to one in train, which would flatter a tuned "
            f"model: {name_rows(data, is_leaked)}."
        )
    return notes
