"""Look at what lies around a picture's file: its folder's purpose, a catalogue, its RAW file, video and sidecars."""

import functools
import hashlib
import json
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import IntEnum
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from lookalike.duplicates.groups import PAIRED
from lookalike.errors import PictureError, SourceError
from lookalike.images.decoding import open_file
from lookalike.images.formats import RAW_EXTENSIONS, extension, is_picture_name
from lookalike.sources.folders import is_under
from lookalike.sources.locations import self_and_parents
from lookalike.sources.sidecar_facts import read_sidecar_facts
from lookalike.sources.sidecars import SidecarFinder
from lookalike.sources.tars import is_url_or_member

_PHOTO_LIBRARIES = (
    ".photoslibrary",
    ".photolibrary",
    ".migratedphotolibrary",
    ".aplibrary",
    ".lrlibrary",
    ".cocatalog",
)
_CAMERA_EXTENSIONS = (".jpg", ".jpeg", ".heic", ".heif", ".hif")
_UNREAD_RAW_EXTENSIONS = (
    ".3fr",
    ".crw",
    ".dcr",
    ".erf",
    ".gpr",
    ".iiq",
    ".kdc",
    ".mos",
    ".mrw",
    ".raw",
    ".rwl",
    ".x3f",
)
_RAW_EXTENSIONS = RAW_EXTENSIONS.union(_UNREAD_RAW_EXTENSIONS)
_TRASH_NAME = re.compile(
    r"[\W_]*(trash(es|-\d+|ed| ?can)?|bin|recycle[dr]?|recycle[ ._]?bin"
    r"|(recently )?deleted( (items|files|photos|pictures))?"
    r"|papierkorb|corbeille|papelera|cestino|lixeira|prullenbak|kosz|корзина|ゴミ箱|回收站"
    r"|((app|browser|disk|image|inet|media|photo|preview|thumb(nail)?|web)s?[ ._-]?)?caches?"
    r"|te?mp|temporary( internet)?( files| items)?|to delete|thumbnails|thumbs|previews)[\W_]*"
)
_DOWNLOADS_NAME = re.compile(r"(\w+ )?downloads?|téléchargements|descargas|scaricati|загрузки|ダウンロード|下载")
_SIGN_OF_WORK = {".xmp": b"rdf:", ".aae": b"plist", ".dop": b"Sidecar", ".pp3": b"[Version]", ".txt": b""}
_MAX_SIDECAR_BYTES = 16 * 1024**2


class Place(IntEnum):
    """How long a folder is meant to keep its files."""

    TRASH = 0  # or a cache
    DOWNLOADS = 1
    ARCHIVE = 2


class _Listing(NamedTuple):
    pictures: list[str]
    has_catalogue: bool
    raw_stems: frozenset[str]
    jpeg_stems: frozenset[str]
    memo_stems: frozenset[str]


class Surroundings:
    """Answers for one run. Each folder is listed once."""

    def __init__(self, roots: Iterable[str]) -> None:
        """`roots` are the folders that were indexed. What the folders above them are called does not count."""
        self._roots = sorted(roots, key=len)
        self._listing = functools.cache(_list_folder)
        self.sidecars = SidecarFinder()
        self._described = functools.cache(self._find_described)
        self.count_pictures_under = functools.cache(self._count_pictures_under)
        self.facts_beside = functools.cache(self._read_facts_beside)
        self.work_beside = functools.cache(self._read_work_beside)

    def user_of(self, path: str) -> str | None:
        """Say what would miss the file: a program that may have it on record, or the other file of its shot."""
        folders = {*PurePath(path).parents, *PurePath(os.path.realpath(path)).parents}
        if any(extension(folder.name) in _PHOTO_LIBRARIES for folder in folders):
            return "a photo library owns it"
        if any(self._listing(str(folder)).has_catalogue for folder in folders):
            return "a Lightroom catalogue lies beside its folder"
        folder, name = os.path.split(path)
        listing = self._listing(folder)
        is_paired = _stem(name) in listing.raw_stems and _stem(name) in listing.jpeg_stems
        if is_paired and extension(name) in (*RAW_EXTENSIONS, *_CAMERA_EXTENSIONS):
            return PAIRED
        if _stem(name) in listing.memo_stems:
            return "a voice memo lies beside it"
        return None

    def place_of(self, path: str) -> Place:
        """Tell a trash, a cache or a download folder by its name, or by that of one above it within the source."""
        names = map(os.path.basename, self.folders_above(path))
        return min(map(place_called, names), default=Place.ARCHIVE)

    def count_pictures(self, folder: str) -> int:
        """Count the pictures in a folder, without its subfolders."""
        return len(self._listing(folder).pictures)

    def folders_above(self, path: str) -> list[str]:
        """Return a file's folder, and then those above it within its source."""
        folder = os.path.dirname(path)
        root = next((root for root in self._roots if is_under(folder, root)), folder)
        return [above for above in self_and_parents(folder) if is_under(above, root)]

    def _count_pictures_under(self, folder: str) -> int:
        """Count the pictures in a folder and in its subfolders."""
        subfolders = []
        with suppress(OSError), os.scandir(folder) as children:
            subfolders = [child for child in children if child.is_dir(follow_symlinks=False)]
        visible = (child.path for child in subfolders if not child.name.startswith("."))
        return self.count_pictures(folder) + sum(map(self.count_pictures_under, visible))

    def video_of(self, path: str) -> str | None:
        """Return the video that may make the picture a Live Photo."""
        if is_url_or_member(path):
            return None
        companions = self.sidecars.companions(path)
        videos = (other for other in companions.live + companions.shared if extension(other) in (".mov", ".mp4", ".mp"))
        return next(videos, None)

    def pictures_described_by(self, sidecar: str) -> list[str]:
        """Return the pictures that take their date from a sidecar. Takeout's edits take it from their original's."""
        return self._described(os.path.dirname(sidecar)).get(sidecar, [])

    def _find_described(self, folder: str) -> dict[str, list[str]]:
        described = defaultdict(list)
        for name in self._listing(folder).pictures:
            picture = os.path.join(folder, name)
            for sidecar in self.sidecars.describing(picture):
                described[sidecar].append(picture)
        return described

    def _read_facts_beside(self, path: str) -> dict[str, Any]:
        """Return the date, the place and the description that a picture's sidecars tell."""
        return {} if is_url_or_member(path) else read_sidecar_facts(self.sidecars.describing(path))

    def _read_work_beside(self, path: str) -> frozenset[bytes]:
        """Return a token for each piece of work in a picture's own sidecars: edits, ratings, names and notes."""
        if is_url_or_member(path):
            return frozenset()
        tokens = set()
        companions = self.sidecars.companions(path)
        for sidecar in companions.own + companions.live:
            if (sign := _SIGN_OF_WORK.get(extension(sidecar))) is not None:
                with suppress(PictureError, OSError), open_file(sidecar) as file:
                    content = file.read(_MAX_SIDECAR_BYTES)
                    if content.strip() and sign in content:
                        tokens.add(hashlib.sha256(content).digest())
            elif extension(sidecar) == ".json":
                tokens.update(_takeout_marks(sidecar))
        return frozenset(tokens)


def place_called(name: str) -> Place:
    """Return what a folder of this name is for."""
    name = composed(name).lower()
    if _TRASH_NAME.fullmatch(name):
        return Place.TRASH
    return Place.DOWNLOADS if _DOWNLOADS_NAME.fullmatch(name) else Place.ARCHIVE


def resolve_folder(folder: str | os.PathLike[str], otherwise: str) -> str:
    """Return the real path of a folder that a user has named, whether its accents were typed composed or not."""
    found = Path()
    for part in Path(folder).expanduser().parts:
        names = [part]
        if not (found / part).exists():
            with suppress(OSError):
                names = [name for name in os.listdir(found) if composed(name) == composed(part)] or names
        found /= names[0]
    if not found.is_dir():
        raise SourceError(f"{os.path.realpath(found)} {otherwise}: it is not a folder")
    return os.path.realpath(found)


def composed(text: str) -> str:
    """Spell each accented letter as one character, as keyboards do. macOS writes names with two."""
    return unicodedata.normalize("NFC", text)


def link_targets(roots: Sequence[str]) -> set[str]:
    """Return the real paths that symbolic links under these folders lead to, also links that were never indexed.

    A link to a whole source, or to a folder above it, relies on no one picture and is left out.
    """
    targets = set()
    folders = list(roots)
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as children:
            for child in children:
                if child.is_symlink():
                    targets.add(os.path.realpath(child))
                elif child.is_dir():
                    folders.append(child.path)
    return {target for target in targets if not any(is_under(root, target) for root in roots)}


def _takeout_marks(sidecar: str) -> list[bytes]:
    """Return the people that Google Photos has named, and its star. The rest differs between any two exports."""
    with (
        suppress(PictureError, OSError, ValueError, RecursionError, AttributeError, TypeError),
        open_file(sidecar) as file,
    ):
        record = json.loads(file.read(_MAX_SIDECAR_BYTES))
        marks = [*record.get("people", ()), *(["favorited"] if record.get("favorited") else [])]
        return [json.dumps(mark).encode() for mark in marks]
    return []


def _list_folder(folder: str) -> _Listing:
    names: list[str] = []
    with suppress(OSError):
        names = [name for name in os.listdir(folder) if not name.startswith(".")]
    return _Listing(
        pictures=list(filter(is_picture_name, names)),
        has_catalogue=any(extension(name) == ".lrcat" for name in names),
        raw_stems=frozenset(_stem(name) for name in names if extension(name) in _RAW_EXTENSIONS),
        memo_stems=frozenset(_stem(name) for name in names if extension(name) == ".wav"),
        jpeg_stems=frozenset(_stem(name) for name in names if extension(name) in _CAMERA_EXTENSIONS),
    )


def _stem(name: str) -> str:
    return os.path.splitext(name)[0].lower()
