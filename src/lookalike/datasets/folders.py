"""Walking a folder for its pictures."""

import os
from collections.abc import Iterable, Iterator
from pathlib import PurePath

from lookalike.datasets.entries import Entry, Findings
from lookalike.errors import cause
from lookalike.filters import Column
from lookalike.images.formats import RAW_EXTENSIONS, extension, is_picture_name, readable_extensions
from lookalike.results import Skipped

IGNORE_FILE = ".lookalike-ignore"  # a folder that has one is left out
EMPTY = "is empty"
IN_THE_CLOUD = "only in the cloud, and not downloaded"
COLUMNS = {
    "folder": Column("text"),
    "taken": Column("date"),
    "camera": Column("text"),
    **dict.fromkeys(["latitude", "longitude", "width", "height"], Column("number")),
}

# Made by Synology, QNAP, Windows, macOS, fsck and gallery programs, and full of copies or of nothing.
_SYSTEM_FOLDERS = {
    *("@eadir", "@__thumb", "#recycle", "#snapshot", "@recycle", "$recycle.bin", "__macosx", "lost+found"),
    *("system volume information", "thumbnails", "thumbs", "_thumbs", "_thumbnails"),
}
_LIBRARY_CACHES = (".lrdata", ".photoslibrary/resources", ".photoslibrary/scopes")
_HIDDEN_ON_WINDOWS = 0x2


def is_under(path: str, folder: str) -> bool:
    return path == folder or path.startswith(os.path.join(folder, ""))


def covers(root: str, path: str) -> bool:
    """Whether a walk of `root` gets to `path`."""
    inner = PurePath(path)
    steps = (step for step in (inner, *inner.parents) if len(str(step)) > len(root))
    return is_under(path, root) and not any(_is_ignored(str(step)) for step in steps)


def entry(path: str, root: str | None) -> Entry:
    folder = os.path.dirname(path)[len(os.path.join(root, "")) :] if root else ""
    return Entry(path, path, {"folder": folder.replace(os.sep, "/")} if folder else {})


def walk(top: str, root: str, findings: Findings, drives: Iterable[str], leave_out: str) -> Iterator[Entry]:
    """The pictures under `top`, which is `root` or a folder in it. `drives` are from the last walk."""
    findings.columns |= COLUMNS
    findings.drives |= set(drives)
    silent_drives = {drive for drive in findings.drives if is_under(drive, top) or is_under(top, drive)}
    seen: set[tuple[int, int]] = set()
    stack = [top]
    while stack:
        folder = stack.pop()
        try:
            status = os.stat(folder)
            if status.st_ino and (status.st_dev, status.st_ino) in seen:
                continue
            seen.add((status.st_dev, status.st_ino))
            if status.st_dev != os.stat(os.path.dirname(folder)).st_dev:
                findings.drives.add(folder)
            pictures, folders = _list(folder, root, findings, leave_out)
        except OSError as error:
            findings.unsure[folder] = f"cannot be read ({cause(error)})"
            findings.skipped.append(Skipped(folder, cause(error)))
            continue
        if pictures:
            silent_drives = {drive for drive in silent_drives if not is_under(folder, drive)}
        yield from (entry(path, root) for path in pictures)
        stack += reversed(folders)
    findings.unsure |= dict.fromkeys(silent_drives, "is a drive that is away")


def _list(folder: str, root: str, findings: Findings, leave_out: str) -> tuple[list[str], list[str]]:
    pictures, folders, is_empty = [], [], True
    if folder != root and os.path.exists(os.path.join(folder, IGNORE_FILE)):
        return [], []
    with os.scandir(folder) as children:
        for child in children:
            name = child.name
            if name.startswith(".") and name.endswith(".icloud") and is_picture_name(name[1:-7]):
                findings.unsure[os.path.join(folder, name[1:-7])] = f"is {IN_THE_CLOUD}"
                findings.skipped.append(Skipped(os.path.join(folder, name[1:-7]), IN_THE_CLOUD))
            if _is_ignored(child.path) or child.path == leave_out or _is_marked_hidden(child):
                continue
            is_empty = False
            is_link = child.is_symlink()
            if os.path.isdir(child) if is_link else child.is_dir():
                if not (is_link and _leads_back(os.path.realpath(child), root)):
                    folders.append(child.path)
            elif extension(name) in readable_extensions():
                pictures.append(child.path)
            elif is_link and not os.path.exists(child):
                findings.unsure[child.path] = "is a link to nothing"
            else:
                findings.passed_over[extension(name) or "no extension"] += 1
                if extension(name) in RAW_EXTENSIONS:
                    findings.unsure[child.path] = "needs the extra `raw`"
    if is_empty:
        findings.unsure[folder] = EMPTY
    return sorted(pictures), sorted(folders)


def _leads_back(target: str, root: str) -> bool:
    """A link into the tree adds nothing, and a link above it would bring in all that is beside it."""
    return covers(root, target) or is_under(root, target)


def _is_ignored(path: str) -> bool:
    path = path.lower().replace(os.sep, "/")
    name = path.rpartition("/")[2]
    return name.startswith(".") or name in _SYSTEM_FOLDERS or path.endswith(_LIBRARY_CACHES)


def _is_marked_hidden(child: os.DirEntry[str]) -> bool:
    if os.name != "nt":
        return False
    return bool(getattr(child.stat(follow_symlinks=False), "st_file_attributes", 0) & _HIDDEN_ON_WINDOWS)


def shows_something(folder: str) -> bool:
    try:
        with os.scandir(folder) as children:
            return any(not _is_ignored(child.path) for child in children)
    except OSError:
        return False
