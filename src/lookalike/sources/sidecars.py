"""Tell which files beside a picture belong to it: XMP, AAE, Google Takeout's JSON and a Live Photo's video."""

import bisect
import functools
import itertools
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from lookalike.errors import PictureError, cause
from lookalike.images.decoding import open_file
from lookalike.images.formats import RAW_EXTENSIONS, extension, is_object
from lookalike.sources import buckets, folders
from lookalike.sources.contents import IN_THE_CLOUD, is_placeholder
from lookalike.sources.takeout import MAX_JSON_BYTES, read_title

SIDECAR_EXTENSIONS = (".xmp", ".json", ".aae", ".txt", ".dop", ".pp3")
_STILL_EXTENSIONS = (".heic", ".heif", ".hif", ".jpg", ".jpeg")  # of Live Photos, and of a RAW's companion
_LIVE_VIDEO_ENDINGS = (".mov", ".mp4", "_hevc.mov")
_MASTER_EXTENSIONS = RAW_EXTENSIONS | {".psd", ".psb"}
_USUAL_BYTES = 64 * 1024

_TAKEOUT_SUFFIX = "supplemental-metadata"
_TAKEOUT_CUT = 46  # Takeout cuts a name to this length, and then adds any counter and `.json`
_TAKEOUT_LONGEST = 51  # it may cut a picture's name too, to this length at most
_COUNTER = re.compile(r"(.*?)(\(\d+\))?", re.DOTALL)
_TAKEOUT_EDIT = re.compile(
    r"-(edited|bearbeitet|bewerkt|edytowane|modifié|modificato|ha editado|editado|editat|redigert|redigerad"
    r"|redigeret|muokattu|upraveno|изменено|編集済み|已修改|수정됨)(?=(\(\d+\))?\.\w+$)"
)


class UnavailableError(PictureError):
    """A sidecar cannot be opened or read now, which says nothing about what it holds."""


@dataclass(frozen=True)
class Companions:
    """The files that go with a picture."""

    own: tuple[str, ...] = ()  # sidecars that are no other file's
    live: tuple[str, ...] = ()  # a Live Photo's video, then the sidecars that are the video's too, or its alone
    shared: tuple[str, ...] = ()  # sidecars and videos that may as well be another file's


class FolderSidecars:
    """The sidecars among the names of one folder's files. Case and the composition of accents do not count.

    `title_of` gives the picture's name that is written in a Takeout JSON. It is asked only of one whose own name may
    have been cut off.
    """

    def __init__(self, names: Iterable[str], title_of: Callable[[str], str | None] = lambda name: None) -> None:
        self._title_of = title_of
        self._by_name: dict[str, list[str]] = defaultdict(list)  # of the files that are no sidecars
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        sidecars = []
        for name in sorted(names):
            key = _fold(name)
            if key.endswith(SIDECAR_EXTENSIONS):
                sidecars.append(name)
            else:
                self._by_name[key].append(name)
                self._by_stem[_stem(key)].append(name)

        self._owners = {sidecar: self._find_owners(sidecar) for sidecar in sidecars}
        self._sidecars: dict[str, list[str]] = defaultdict(list)
        for sidecar, owners in self._owners.items():
            for owner in owners:
                self._sidecars[owner].append(sidecar)

    def companions(self, name: str) -> Companions:
        """Return the names of the files that go with a picture."""
        videos = self._live_videos(name)
        stills = [other for other in self._by_stem.get(_stem(_fold(name)), ()) if self._live_videos(other)]
        own_videos = videos if stills == [name] else []
        own, live, shared = [], list(own_videos), [video for video in videos if video not in own_videos]
        related = (sidecar for file in (name, *own_videos) for sidecar in self._sidecars.get(file, ()))
        for sidecar in dict.fromkeys(related):
            owners = self._owners[sidecar]
            if owners == [name]:
                own.append(sidecar)
            elif all(owner == name or owner in own_videos for owner in owners):
                live.append(sidecar)
            else:
                shared.append(sidecar)
        return Companions(tuple(own), tuple(live), tuple(shared))

    def describing(self, name: str) -> list[str]:
        """Return the XMP and JSON files that tell of a picture, the one that names it most fully first.

        Besides its own, those are the ones of the same shot: a RAW's for its JPEG, an original's for Takeout's edit.
        """
        found = [
            sidecar
            for sidecar in self._sidecars.get(name, ())
            if sidecar.lower().endswith((".xmp", ".json")) and self._is_meant(name, self._owners[sidecar])
        ]
        if not found and "-" in name:
            unedited = _TAKEOUT_EDIT.sub("", _fold(name), count=1)
            originals = self._by_name.get(unedited, ()) if unedited != _fold(name) else ()
            found = [sidecar for other in originals for sidecar in self.describing(other)]
            return [sidecar for sidecar in found if extension(sidecar) == ".json"]
        return sorted(found, key=len, reverse=True)

    def _is_meant(self, name: str, owners: Sequence[str]) -> bool:
        """Return whether a sidecar that could be any of these files' is about this one."""
        if len(owners) == 1:
            return True
        if any(_stem(_fold(owner)) != _stem(_fold(name)) for owner in owners):
            return False
        videos = self._live_videos(name)
        others = [extension(owner) for owner in owners if owner != name and owner not in videos]
        if extension(name) in _MASTER_EXTENSIONS:
            return extension(name) in RAW_EXTENSIONS or RAW_EXTENSIONS.isdisjoint(others)
        if extension(name) in _STILL_EXTENSIONS:
            return RAW_EXTENSIONS.issuperset(others)
        return False

    def _live_videos(self, name: str) -> list[str]:
        if extension(name) not in _STILL_EXTENSIONS:
            return []
        stem = _stem(_fold(name))
        keys = [stem + ending for ending in _LIVE_VIDEO_ENDINGS]
        if stem.endswith(".mp"):  # Takeout puts the video of `a.MP.jpg` in `a.MP`
            keys.append(stem)
        return [video for key in keys for video in self._by_name.get(key, ())]

    def _find_owners(self, sidecar: str) -> list[str]:
        """Return the files whose sidecar this may be: `a.jpg` for `a.jpg.xmp`, and every `a.*` for `a.xmp`."""
        base, _, ending = sidecar.rpartition(".")
        if ending.lower() == "json":
            return self._named(base) or self._takeout_owners(sidecar, base)
        owners = self._named(base) or self._with_stem(base)
        if not owners and ending.lower() == "aae":  # an iPhone writes IMG_O0001.AAE for IMG_0001.HEIC
            return self._with_stem(base.lower().replace("img_o", "img_", 1))
        return owners

    def _takeout_owners(self, sidecar: str, base: str) -> list[str]:
        """`a.jpg.supplemental-metadata(1).json` is for `a(1).jpg`, and may be cut off anywhere before its counter."""
        uncounted, counter = _split_counter(base)
        start, dot, suffix = uncounted.rpartition(".")
        has_suffix = bool(dot) and _TAKEOUT_SUFFIX.startswith(suffix.lower())
        name = start if has_suffix else uncounted
        if owners := self._named(_add_counter(name, counter)):
            return owners
        by_stem = self._with_stem(name + counter if suffix.lower() == _TAKEOUT_SUFFIX else base)
        may_be_cut = len(uncounted.encode(errors="replace")) >= _TAKEOUT_CUT and len(name) <= _TAKEOUT_LONGEST
        if not may_be_cut:
            return by_stem

        title = self._title_of(sidecar) or ""
        if not _fold(title).startswith(_fold(name)):
            return by_stem or self._starting_with(name, counter)
        stem, ending = os.path.splitext(title)
        cut_titles = [stem[:length] + ending for length in range(_TAKEOUT_LONGEST, len(name) - 1, -1)]
        spellings = [*(_add_counter(spelling, counter) for spelling in (title, *cut_titles)), title]
        return next(filter(None, map(self._named, spellings)), [])

    def _named(self, name: str) -> list[str]:
        found = self._by_name.get(_fold(name), [])
        return [name] if name in found else found

    def _with_stem(self, stem: str) -> list[str]:
        return self._by_stem.get(_fold(stem), [])

    def _starting_with(self, start: str, counter: str) -> list[str]:
        """Return the files with this counter whose names, without it, start so. Takeout's edits are left out."""
        start = _fold(start)
        rows = self._sorted_by_counter
        following = (rows[number] for number in range(bisect.bisect_left(rows, (counter, start)), len(rows)))
        matches = itertools.takewhile(lambda row: row[0] == counter and row[1].startswith(start), following)
        return [name for _, _, name in matches]

    @functools.cached_property
    def _sorted_by_counter(self) -> list[tuple[str, str, str]]:
        rows = []
        for key, names in self._by_name.items():
            unedited = _TAKEOUT_EDIT.sub("", key, count=1)
            if unedited == key or unedited not in self._by_name:
                stem, counter = _split_counter(_stem(key))
                rows += [(counter, stem + extension(key), name) for name in names]
        return sorted(rows)


class SidecarFinder:
    """Finds sidecars by their pictures' paths. Each folder is listed once, so it does not see later changes."""

    def __init__(self) -> None:
        self._folder = functools.cache(_list_folder)

    def companions(self, path: str) -> Companions:
        """Return the paths of the files that go with a picture."""
        folder, name = os.path.split(path)
        found = self._folder(folder).companions(name)
        groups = (found.own, found.live, found.shared)
        return Companions(*(tuple(os.path.join(folder, other) for other in names) for names in groups))

    def describing(self, path: str) -> list[str]:
        """Return the paths of the XMP and JSON files that tell of a picture."""
        folder, name = os.path.split(path)
        return [os.path.join(folder, other) for other in self._folder(folder).describing(name)]


def read_start(location: str, size: int) -> bytes:
    """Return the first `size` bytes of a sidecar, on a disk or in a bucket, or raise UnavailableError."""
    try:
        if not is_object(location) and is_placeholder(os.stat(location)):
            raise PictureError(IN_THE_CLOUD)
        with buckets.open_object(location) if is_object(location) else open_file(location) as file:
            start = file.read(min(size, _USUAL_BYTES))  # asking for more sets that much memory aside
            return start + file.read(size - len(start)) if len(start) == _USUAL_BYTES else start
    except (PictureError, OSError, buckets.ObjectError) as error:
        raise UnavailableError(cause(error)) from None


def title_in(location: str) -> str | None:
    """Return the picture's name that is written in a Takeout JSON, if it can be read."""
    with suppress(PictureError):
        return read_title(read_start(location, MAX_JSON_BYTES))
    return None


def _list_folder(folder: str) -> FolderSidecars:
    return FolderSidecars(folders.list_files(folder), lambda name: title_in(os.path.join(folder, name)))


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()


def _stem(name: str) -> str:
    return name.rpartition(".")[0] or name


def _split_counter(stem: str) -> tuple[str, str]:
    match = _COUNTER.fullmatch(stem) if stem.endswith(")") else None
    return (match[1], match[2] or "") if match else (stem, "")


def _add_counter(name: str, counter: str) -> str:
    stem, ending = os.path.splitext(name)
    return stem + counter + ending
