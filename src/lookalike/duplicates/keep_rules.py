"""Which file of a group is the best one to keep, and why."""

import os
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from lookalike.duplicates.files import File
from lookalike.sources.folders import is_under

_COPY_NAME = re.compile(r"(?i)\b(copy|copies|kopie|copie|copia|backups?)\b|\(\d+\)")


class Merit(NamedTuple):
    """In the order in which they decide."""

    preferred: int
    exif: int
    uncropped: bool
    uncovered: bool
    coloured: bool
    pixels: int
    size: int
    is_held: bool
    plain_name: int
    age: int
    brevity: int


_REASONS = (  # one for each field
    *("it is in a preferred folder", "it has its EXIF", "it is the least cropped"),
    *("it has no border, caption or watermark", "it has its colours", "it has the highest resolution"),
    *(
        "it is the least compressed",
        "a table, a link or a library relies on it",
        "its path is not a copy's or a backup's",
    ),
    *("it is the oldest file", "it has the shortest path"),
)


def merit(file: File, prefer: Sequence[str], flaws: Collection[str] = ()) -> Merit:
    """`flaws` are fields of the verdicts that held for this picture."""
    places = (*file.paths, os.path.realpath(file.path))
    facts: dict[str, Any] = file.facts
    return Merit(
        -next((n for n, folder in enumerate(prefer) if any(is_under(path, folder) for path in places)), len(prefer)),
        sum(name in facts for name in ("taken", "camera", "latitude")),
        "cropped" not in flaws,
        "covered" not in flaws,
        "greyed" not in flaws,
        facts.get("width", 0) * facts.get("height", 0),
        file.size,
        file.held_by is not None,
        -len(_COPY_NAME.findall(file.path)),
        -int(file.modified),
        -len(file.path),
    )


def reason(best: Merit, others: Sequence[Merit]) -> str:
    """What decides against each of the others."""
    deciding = {next((n for n, (a, b) in enumerate(zip(best, other, strict=True)) if a != b), None) for other in others}
    return "; ".join(_REASONS[n] for n in sorted(n for n in deciding if n is not None)[:3]) or "it comes first by name"
