"""Name what two files are to each other, from the verdict on their pixels and from the camera's tags."""

import math
import os
from datetime import datetime

from lookalike.duplicates.files import File
from lookalike.duplicates.traits import Traits
from lookalike.matching.verdicts import Change, Evidence, Kind, Verdict

_BURST_SECONDS = 60  # a date is corrected by more than this
_CAMERA_FORMATS = ("JPEG", "HEIF")


def relation(first: File, second: File, verdict: Verdict | None) -> str | None:
    """Return the kind of group that two files with other bytes belong in, if any."""
    if verdict is None or verdict.kind == Kind.DIFFERENT:
        return None
    if verdict.kind == Kind.SIMILAR or _are_two_shots(first, second, verdict):
        return "similar"
    if _is_raw_with_its_jpeg(first, second) or _is_raw_with_its_jpeg(second, first):
        return "pair"
    if verdict.is_edit:
        return "edit"
    are_both_raw = first.traits.format == second.traits.format == "RAW"  # and only their previews were compared
    return "unconfirmed" if verdict.evidence < Evidence.CONFIRMED or are_both_raw else "copy"


def _are_two_shots(first: File, second: File, verdict: Verdict) -> bool:
    """Tell two shots by their tags, since a camera on a tripod may take the same pixels twice."""
    ours, theirs = first.traits, second.traits
    seconds = _seconds_apart(first, second)
    if _differ_in_settings(ours, theirs) or 0 < (seconds or 0) < _BURST_SECONDS:
        return True
    is_traced = verdict.evidence >= Evidence.TRACED
    if ours.subsecond is not None and theirs.subsecond is not None:
        if ours.subsecond != theirs.subsecond:
            return not (is_traced and seconds)  # a program that corrects a date may write them anew
        if ours.subsecond and not seconds:
            return False
    if is_traced or seconds is None:
        return False
    if verdict.evidence == Evidence.THUMBNAILS:
        return seconds > 0

    # A camera writes each shot at one size in one format. Neither of these was made from the other.
    if (ours.format, first.pixels) != (theirs.format, second.pixels):
        return False
    if ours.maker_note and theirs.maker_note and ours.maker_note != theirs.maker_note:
        return True
    is_unedited = not verdict._replace(changes=verdict.changes & ~Change.FILTERED).is_edit
    return seconds > 0 or (is_unedited and ours.steps == theirs.steps)


def _seconds_apart(first: File, second: File) -> float | None:
    texts = (file.traits.taken if file.traits.format else file.facts.get("taken") for file in (first, second))
    times = [datetime.fromisoformat(text) for text in texts if text]
    return abs((times[0] - times[1]).total_seconds()) if len(times) == 2 else None


def _differ_in_settings(first: Traits, second: Traits) -> bool:
    """Compare the exposure and the number in a sequence, where both files have them. Programs round the first."""
    exposures = ((first.exposure[tag], second.exposure[tag]) for tag in first.exposure.keys() & second.exposure.keys())
    if any(not math.isclose(*pair, rel_tol=0.05, abs_tol=1e-6) and not math.isnan(sum(pair)) for pair in exposures):
        return True
    return any(first.sequence[tag] != second.sequence[tag] for tag in first.sequence.keys() & second.sequence.keys())


def _is_raw_with_its_jpeg(raw: File, other: File) -> bool:
    """Tell a camera's JPEG from a small export: it has the RAW file's name, or its time and a full size."""
    if raw.traits.format != "RAW" or other.traits.format not in _CAMERA_FORMATS:
        return False
    stems = {os.path.splitext(os.path.basename(file.path))[0].lower() for file in (raw, other)}
    return len(stems) == 1 or (_seconds_apart(raw, other) == 0 and other.pixels >= 0.9 * raw.pixels)
