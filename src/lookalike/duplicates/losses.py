"""Say what would be lost if a file went and another stayed, though both show the same."""

import math
import os
from datetime import datetime, timedelta
from typing import Any

from lookalike.duplicates.files import File
from lookalike.duplicates.surroundings import Place, Surroundings
from lookalike.duplicates.traits import AUXILIARY, DEPTH, NEVER_COMPARED
from lookalike.matching.verdicts import FIRST, SECOND, Evidence, Verdict
from lookalike.sources.names import date_in_name

LACKS_VIDEO = "it is a Live Photo, and the one to keep lacks its video"
_SAME_PLACE = 0.001  # degrees, about 100 metres


def loss_of_content(kept: File, file: File, verdict: Verdict) -> str | None:
    """Say what a copy has in its own bytes that the one to keep lacks. In the verdict, the one to keep is FIRST."""
    held = file.traits.holds - kept.traits.holds.difference(NEVER_COMPARED)
    if held:
        return f"it has {' and '.join(sorted(held))}"
    if (uncompared := file.traits.holds & {DEPTH, AUXILIARY}) and file.pixels >= kept.pixels:
        return f"both have {' and '.join(sorted(uncompared))}, in which they may differ"
    is_traced = verdict.evidence >= Evidence.TRACED
    is_enlargement = verdict.derived == SECOND and is_traced
    if file.pixels > kept.pixels and not is_enlargement:
        return "it looks enlarged, but may hold more detail" if verdict.derived == SECOND else "it has more pixels"
    is_master = kept.traits.holds or kept.traits.format == "HEIF"
    if verdict.derived == FIRST and not is_master:
        return "the one to keep may have been made from it"
    is_undecided = not (is_traced or verdict.derived) and file.pixels == kept.pixels
    is_alike = file.traits.format == kept.traits.format and not file.traits.is_lossy
    if is_undecided and (is_alike or (file.traits.format == "JPEG" and not is_master)):
        return "it differs slightly from the one to keep, and either may be the original"
    is_guess = verdict.derived == SECOND and not is_traced and not file.traits.has_palette
    if is_guess and not (file.traits.is_lossy or kept.traits.holds) and kept.traits.is_lossy:
        return "it looks converted, but may hold more detail"
    if "taken" in file.facts and file.facts["taken"] != kept.facts.get("taken", file.facts["taken"]):
        return "it has another date"
    if not file.traits.notes <= kept.traits.notes:
        return "it has a caption, keywords or a rating of its own"
    return None


def loss_of_context(kept: File, file: File, surroundings: Surroundings, is_kept_preferred: bool) -> str | None:
    """Say what a file has around it, or tells of its shot, that the one to keep does not."""
    kept_place = surroundings.place_of(kept.path)
    if kept_place < surroundings.place_of(file.path) and not is_kept_preferred:
        return f"the one to keep is in {'a trash or cache' if kept_place == Place.TRASH else 'a download'} folder"
    video = surroundings.video_of(file.path)
    if video and _size(video) != _size(surroundings.video_of(kept.path)):
        return LACKS_VIDEO
    if not surroundings.work_beside(file.path) <= surroundings.work_beside(kept.path):
        return "its sidecar has edits or tags that the one to keep lacks"

    kept_facts = [kept.facts, surroundings.facts_beside(kept.path)]
    for facts in (file.facts, surroundings.facts_beside(file.path)):
        for name, words in (("taken", "a date"), ("latitude", "a place"), ("description", "a description")):
            if name in facts and not any(name in other and _agree(name, facts, other) for other in kept_facts):
                return f"it has {words} that the one to keep lacks"
    has_date = any("taken" in facts for facts in kept_facts) or date_in_name(os.path.basename(kept.path))
    if not has_date and date_in_name(os.path.basename(file.path)):
        return "its name has a date that the one to keep lacks"
    return None


def _agree(name: str, first: dict[str, Any], second: dict[str, Any]) -> bool:
    if name == "taken":  # Takeout gives the time in UTC, and EXIF on the local clock
        return abs(datetime.fromisoformat(first[name]) - datetime.fromisoformat(second[name])) < timedelta(hours=15)
    if name == "latitude":
        return all(math.isclose(first[one], second[one], abs_tol=_SAME_PLACE) for one in ("latitude", "longitude"))
    return bool(first[name] == second[name])


def _size(path: str | None) -> int | None:
    return os.path.getsize(path) if path and os.path.exists(path) else None
