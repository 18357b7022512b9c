"""Read labels, splits and roles from the names of folders, and captions from the text files beside pictures."""

from collections.abc import Iterator
from pathlib import Path

from lookalike.datasets.splits import ROLE_FOLDERS, SPLITS
from lookalike.results import Skipped
from lookalike.sources.entries import Entry, ListingReport
from lookalike.sources.folders import file_entry, walk

_MAX_CAPTIONS_LENGTH = 100_000  # of one picture's file


def list_labelled_folder(root: str, report: ListingReport) -> Iterator[Entry]:
    """Yield an entry for each picture of a folder that is laid out as [split/][role/]label/picture."""
    for files in walk(root, root, report):
        for path, _ in files:
            entry = file_entry(path, root)
            metadata = entry.metadata | _columns_from_subfolder(entry.metadata.get("folder", ""))
            yield entry._replace(metadata=metadata, captions=_read_captions(Path(path), report))


def _columns_from_subfolder(subfolder: str) -> dict[str, str]:
    levels = subfolder.split("/")
    columns = {}
    if levels[0].lower() in SPLITS:
        columns["split"] = levels.pop(0)
    if levels and levels[0].lower() in ROLE_FOLDERS:
        columns["role"] = ROLE_FOLDERS[levels.pop(0).lower()]
        columns.setdefault("split", "test")
    if any(levels):
        columns["label"] = "/".join(levels)
    return columns


def _read_captions(picture: Path, report: ListingReport) -> tuple[str, ...]:
    """Return the lines of `x.txt` beside `x.jpg`."""
    path = picture.with_suffix(".txt")
    try:
        if not path.is_file():
            return ()
        with path.open(encoding="utf-8-sig") as file:
            lines = file.read(_MAX_CAPTIONS_LENGTH).splitlines()
    except OSError:
        return ()
    except UnicodeError:
        report.skipped.append(Skipped(str(path), "the caption is not UTF-8 text"))
        return ()
    return tuple(line.strip() for line in lines if line.strip())
