"""Rank a group's files by which is best to keep, and say why."""

import os
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from lookalike.duplicates.files import File
from lookalike.sources.folders import is_under

_COPY_NAME = re.compile(r"(?i)\b(copy|copies|kopie|copie|copia|backups?)\b|\(\d+\)")
_MAX_REASONS = 3


class KeepScore(NamedTuple):
    """A file's claims to be kept, in the order in which they decide. Higher is better."""

    preference: int
    exif_fields: int
    is_uncropped: bool
    is_uncovered: bool
    is_coloured: bool
    pixels: int
    size: int
    is_unmovable: bool
    plain_name: int
    age: int
    short_path: int


_REASONS = {
    "preference": "it is in a preferred folder",
    "exif_fields": "it has its EXIF",
    "is_uncropped": "it is the least cropped",
    "is_uncovered": "it has no border, caption or watermark",
    "is_coloured": "it has its colours",
    "pixels": "it has the highest resolution",
    "size": "it is the least compressed",
    "is_unmovable": "a table, a link or a library relies on it",
    "plain_name": "its path is not a copy's or a backup's",
    "age": "it is the oldest file",
    "short_path": "it has the shortest path",
}


def keep_score(file: File, preferred_folders: Sequence[str], flaws: Collection[str] = ()) -> KeepScore:
    """Score a file. `flaws` are those that the verdicts on its picture have named."""
    return KeepScore(
        preference=-_preference_rank(file, preferred_folders),
        exif_fields=sum(name in file.facts for name in ("taken", "camera", "latitude")),
        is_uncropped="cropped" not in flaws,
        is_uncovered="covered" not in flaws,
        is_coloured="greyed" not in flaws,
        pixels=file.facts.get("width", 0) * file.facts.get("height", 0),
        size=file.size,
        is_unmovable=file.unmovable_reason is not None,
        plain_name=-len(_COPY_NAME.findall(file.path)),
        age=-int(file.modified),
        short_path=-len(file.path),
    )


def explain_choice(best: KeepScore, others: Sequence[KeepScore]) -> str:
    """Say what decides for the best file against each of the others."""
    deciding = {_first_difference(best, other) for other in others}
    reasons = [_REASONS[claim] for claim in KeepScore._fields if claim in deciding]
    return "; ".join(reasons[:_MAX_REASONS]) or "it comes first by name"


def _first_difference(first: KeepScore, second: KeepScore) -> str | None:
    return next((claim for claim in KeepScore._fields if getattr(first, claim) != getattr(second, claim)), None)


def _preference_rank(file: File, preferred_folders: Sequence[str]) -> int:
    paths = (*file.paths, os.path.realpath(file.path))
    for rank, folder in enumerate(preferred_folders):
        if any(is_under(path, folder) for path in paths):
            return rank
    return len(preferred_folders)
