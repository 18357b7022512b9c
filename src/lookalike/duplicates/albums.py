"""Find the folders whose pictures are mostly elsewhere too. Such a folder may be an album or a backup."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from lookalike.duplicates.groups import REDUNDANT_KINDS, Duplicate, Folder, Group
from lookalike.duplicates.surroundings import Place, Surroundings, place_called

_MIN_PICTURES = 2


def mirrored_folders(groups: Iterable[Sequence[str]], surroundings: Surroundings) -> dict[str, str]:
    """Return the folders in which most pictures share a group of paths with a file in another folder.

    Each leads to the album that it is, or that it is a subfolder of. Which file is kept does not count, or two folders
    with the same pictures could each lose half of them.
    """
    in_folder: dict[str, set[str]] = defaultdict(set)
    in_tree: dict[str, set[str]] = defaultdict(set)
    for group in groups:
        if len(set(map(os.path.dirname, group))) == 1:
            continue
        above = {path: surroundings.folders_above(path) for path in group}
        members = Counter(folder for folders in above.values() for folder in folders)
        for path, folders in above.items():
            in_folder[os.path.dirname(path)].add(path)
            for folder in folders:
                if members[folder] < len(group):
                    in_tree[folder].add(path)

    def is_most(paths: set[str], count: Callable[[str], int], folder: str) -> bool:
        return len(paths) >= _MIN_PICTURES and _may_be_an_album(folder) and len(paths) > count(folder) / 2 > 0

    trees = {folder for folder, paths in in_tree.items() if is_most(paths, surroundings.count_pictures_under, folder)}
    albums = {}
    for folder, paths in in_folder.items():
        if is_most(paths, surroundings.count_pictures, folder):
            albums[folder] = folder
        elif len(paths) == surroundings.count_pictures(folder) and _may_be_an_album(folder):
            tree = next((above for above in surroundings.folders_above(min(paths)) if above in trees), None)
            if tree:
                albums[folder] = tree
    return albums


def _may_be_an_album(folder: str) -> bool:
    return place_called(os.path.basename(folder)) == Place.ARCHIVE


def mark_albums(groups: Sequence[Group], surroundings: Surroundings) -> tuple[list[Group], list[Folder]]:
    """Return the groups with the extras in such folders marked, and those folders by the space that they free."""
    mirrored = mirrored_folders((group.paths for group in groups if group.kind in REDUNDANT_KINDS), surroundings)
    leaving: dict[str, list[tuple[Duplicate, str]]] = defaultdict(list)  # each with the folder of the one to keep
    marked = []
    for group in groups:
        files = list(group.files)
        kept_in = os.path.dirname(files[0].path)
        for position, file in enumerate(files):
            folder = os.path.dirname(file.path)
            if group.kind in REDUNDANT_KINDS and folder in mirrored:
                files[position] = file._replace(is_in_album=True)
                if folder != kept_in and not (file.stays or file.unmovable_reason):
                    leaving[mirrored[folder]].append((file, kept_in))
        marked.append(replace(group, files=files))

    trees = {album for folder, album in mirrored.items() if album != folder}
    folders = [
        Folder(
            path=folder,
            pictures=surroundings.count_pictures_under(folder)
            if folder in trees
            else surroundings.count_pictures(folder),
            duplicates=len(extras),
            kept_in=[place for place, _ in Counter(kept_in for _, kept_in in extras).most_common()],
            bytes=sum(file.bytes for file, _ in extras),
        )
        for folder, extras in leaving.items()
    ]
    return marked, sorted(folders, key=lambda folder: (-folder.bytes, folder.path))
