"""Walking a folder, on a disk or in a bucket, for its pictures or shards."""

import os
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeAlias

from lookalike.errors import cause
from lookalike.filtering.conditions import Column
from lookalike.images.formats import RAW_EXTENSIONS, extension, is_object, is_picture_name, readable_extensions
from lookalike.results import Skipped
from lookalike.sources import buckets, locations
from lookalike.sources.contents import IN_THE_CLOUD
from lookalike.sources.entries import Entry, Findings

IGNORE_FILE = ".lookalike-ignore"  # a folder that has one is left out
EMPTY = "is empty"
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
_LISTINGS_AT_ONCE = 16

Files: TypeAlias = list[tuple[str, str | None]]  # locations, with their stamps where a listing gives them for free


def is_under(path: str, folder: str) -> bool:
    return path == folder or path.startswith(locations.join(folder, ""))


def covers(root: str, path: str) -> bool:
    """Whether a walk of `root` gets to `path`."""
    steps = (step for step in locations.upwards(path) if len(step) > len(root))
    return is_under(path, root) and not any(map(_is_ignored, steps))


def entry(path: str, root: str | None) -> Entry:
    folder = os.path.dirname(path)[len(locations.join(root, "")) :] if root else ""
    return Entry(path, path, {"folder": folder.replace(os.sep, "/")} if folder else {})


def files(
    top: str,
    root: str,
    findings: Findings,
    drives: Iterable[str] = (),
    leave_out: str = "",
    wanted: frozenset[str] | None = None,
) -> Generator[Files, None, None]:
    """Folder by folder, the pictures under `top`, or the files with the `wanted` extensions.

    `top` is `root` or a folder in it, and `drives` are from the last walk.
    """
    wanted = wanted or readable_extensions()
    if is_object(top):
        yield from _in_bucket(top, root, findings, wanted)
    else:
        findings.drives |= set(drives)
        yield from _on_disk(top, root, findings, leave_out, wanted)


def _pass_over(path: str, findings: Findings) -> None:
    findings.passed_over[extension(path) or "no extension"] += 1
    if extension(path) in RAW_EXTENSIONS:
        findings.unsure[path] = "needs the extra `raw`"


def _in_bucket(top: str, root: str, findings: Findings, wanted: frozenset[str]) -> Iterator[Files]:
    """In the order of a walk on disk. The next folders are asked for ahead, since each answer takes a while."""
    asked: dict[str, Future[list[buckets.Object]]] = {}
    stack = [top]
    with ThreadPoolExecutor(_LISTINGS_AT_ONCE) as pool:
        while stack:
            asked |= {one: pool.submit(buckets.children, one) for one in stack[-_LISTINGS_AT_ONCE:] if one not in asked}
            folder = stack.pop()
            try:
                children = asked.pop(folder).result()
            except buckets.ObjectError as error:
                findings.unreadable(folder, str(error))
                continue
            if folder != root and any(child.location == f"{folder}/{IGNORE_FILE}" for child in children):
                continue
            children = [child for child in children if not _is_ignored(child.location.rstrip("/"))]
            if not children:
                findings.unsure[folder] = EMPTY
            objects = [child for child in children if not child.is_folder]
            for child in (child for child in objects if extension(child.location) not in wanted):
                _pass_over(child.location, findings)
            yield [(child.location, child.stamp) for child in objects if extension(child.location) in wanted]
            stack += sorted({child.location.rstrip("/") for child in children if child.is_folder}, reverse=True)


def _on_disk(top: str, root: str, findings: Findings, leave_out: str, wanted: frozenset[str]) -> Iterator[Files]:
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
            pictures, folders = _list(folder, root, findings, leave_out, wanted)
        except OSError as error:
            findings.unreadable(folder, cause(error))
            continue
        if pictures:
            silent_drives = {drive for drive in silent_drives if not is_under(folder, drive)}
        yield [(path, None) for path in pictures]
        stack += reversed(folders)
    findings.unsure |= dict.fromkeys(silent_drives, "is a drive that is away")


def _list(
    folder: str, root: str, findings: Findings, leave_out: str, wanted: frozenset[str]
) -> tuple[list[str], list[str]]:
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
            elif extension(name) in wanted:
                pictures.append(child.path)
            elif is_link and not os.path.exists(child):
                findings.unsure[child.path] = "is a link to nothing"
            else:
                _pass_over(child.path, findings)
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
        if is_object(folder):
            return any(not _is_ignored(child.location) for child in buckets.children(folder))
        with os.scandir(folder) as children:
            return any(not _is_ignored(child.path) for child in children)
    except (OSError, buckets.ObjectError):
        return False
