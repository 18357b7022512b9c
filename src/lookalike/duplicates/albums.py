"""Find the folders whose pictures are mostly elsewhere too. Such a folder may be an album or a backup."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from lookalike.duplicates.groups import REDUNDANT_KINDS, Duplicate, Folder, Group
from lookalike.duplicates.surroundings import Place, Surroundings, place_called

_MIN_PICTURES = 2


def mirrored_folders(groups: Iterable[Sequence[str]], surroundings: Surroundings) -> set[str]:
    """Return the folders in which most pictures share a group of paths with a file in another folder.

    Which file is kept does not count, or two folders with the same pictures could each lose half of them.
    """
    mirrored: dict[str, set[str]] = defaultdict(set)
    for paths in groups:
        if len(set(map(os.path.dirname, paths))) > 1:
            for path in paths:
                mirrored[os.path.dirname(path)].add(path)
    return {
        folder
        for folder, paths in mirrored.items()
        if len(paths) >= _MIN_PICTURES
        and len(paths) > surroundings.count_pictures(folder) / 2 > 0
        and place_called(os.path.basename(folder)) == Place.ARCHIVE
    }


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
                    leaving[folder].append((file, kept_in))
        marked.append(replace(group, files=files))

    folders = [
        Folder(
            path=folder,
            pictures=surroundings.count_pictures(folder),
            duplicates=len(extras),
            kept_in=[place for place, _ in Counter(kept_in for _, kept_in in extras).most_common()],
            bytes=sum(file.bytes for file, _ in extras),
        )
        for folder, extras in leaving.items()
    ]
    return marked, sorted(folders, key=lambda folder: (-folder.bytes, folder.path))
