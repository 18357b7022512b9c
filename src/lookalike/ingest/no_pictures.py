"""Tell when a run has found no picture at all, and what the likely cause is."""

import os
from collections import Counter
from collections.abc import Sequence

from lookalike.images.formats import is_url
from lookalike.ingest.planning import KINDS_WITH_ROWS, Scan
from lookalike.progress import count
from lookalike.results import IndexReport, Skipped
from lookalike.sources.tables.products import NO_PICTURE

_NAMES_IN_MESSAGE = 3


def explain_no_pictures(report: IndexReport, scans: Sequence[Scan]) -> str | None:
    """Return why a finished run is a failure, or None if it found a picture or had none to look for.

    An empty delta is no failure, and nor is the run that removes a source's last items.
    """
    if report.added or report.updated or report.unchanged or report.removed_earlier or not scans:
        return None
    if not report.skipped and (report.removed or not any(scan.is_complete for scan in scans)):
        return None
    names = ", ".join(
        scan.target if isinstance(scan.target, str) else scan.source.name for scan in scans[:_NAMES_IN_MESSAGE]
    )
    if report.skipped and all(scan.source.kind in KINDS_WITH_ROWS and not scan.is_complete for scan in scans):
        example = _commonest(report.skipped)
        if not example.path and example.reason != NO_PICTURE:
            return f"no row of {names} could be applied. In row {example.row}, {example.reason}"
    for scan in scans:
        location = scan.source.location or ""
        if scan.source.kind == "folder" and location in scan.report.unsure and not os.path.exists(location):
            return f"no picture was found, since {location} is not there. If its drive is away, connect it"
    return f"no picture was found in {names}: {_cause(report, scans)}"


def _cause(report: IndexReport, scans: Sequence[Scan]) -> str:
    if report.skipped:
        return _cause_of_skips(_commonest(report.skipped))
    if report.excluded:
        return "--exclude leaves them all out"
    if report.passed_over:
        kinds = ", ".join(list(report.passed_over)[:_NAMES_IN_MESSAGE])
        others = count(sum(report.passed_over.values()), "other file")
        return f"there is nothing but {others} ({kinds}). A table is read only if it is named itself"
    return "it has no rows" if scans[0].source.kind in KINDS_WITH_ROWS else "it is empty, or its drive is away"


def _commonest(skips: Sequence[Skipped]) -> Skipped:
    reason, _ = Counter(skipped.reason for skipped in skips).most_common(1)[0]
    return next(skipped for skipped in skips if skipped.reason == reason)


def _cause_of_skips(example: Skipped) -> str:
    if example.reason == NO_PICTURE:
        return "its column of pictures is empty. Name another with --path-column, or give --path-template"
    is_missing_file = example.path and not is_url(example.path) and not os.path.lexists(example.path)
    if example.table and is_missing_file:
        return (
            f"its paths lead to no files, such as {example.path}. "
            "Give the folder or the URL at which they start with --root"
        )
    return f"all were skipped, most of them like {example}"
