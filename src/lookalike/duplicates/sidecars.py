"""Find the files beside a picture that belong to it, such as its XMP."""

import os
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache

from lookalike.images.formats import extension, is_picture_name

_ENDINGS = (".xmp", ".aae", ".json", ".txt", ".dop", ".pp3", ".supplemental-metadata.json")
_VIDEO_EXTENSIONS = (".mov", ".mp4")


class SidecarFinder:
    """Remembers the listings of the last few folders, for one run of moves."""

    def __init__(self) -> None:
        self._list_folder = lru_cache(16)(_names_by_prefix)

    def find(self, path: str) -> list[str]:
        """Return a picture's sidecars: `a.jpg.xmp`, and `a.xmp` unless another picture or a video is called `a`."""
        folder, name = os.path.split(path)
        related = self._list_folder(folder).get(_prefix(name), [])
        namesakes = (other for other in related if other != name and _stem(other) == _stem(name))
        is_stem_shared = any(is_picture_name(other) or extension(other) in _VIDEO_EXTENSIONS for other in namesakes)
        beginnings = [name.lower()] if is_stem_shared else [name.lower(), _stem(name)]
        wanted = {beginning + ending for beginning in beginnings for ending in _ENDINGS}
        paths = (os.path.join(folder, other) for other in sorted(related) if other.lower() in wanted)
        return list(filter(os.path.isfile, paths))


def _names_by_prefix(folder: str) -> dict[str, list[str]]:
    names = defaultdict(list)
    with suppress(OSError):
        for name in os.listdir(folder):
            names[_prefix(name)].append(name)
    return names


def _prefix(name: str) -> str:
    return name.lower().partition(".")[0]


def _stem(name: str) -> str:
    return os.path.splitext(name.lower())[0]
