"""Read the dates, places and descriptions in pictures' sidecars, and remember them until a sidecar changes."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from lookalike.errors import PictureError
from lookalike.images.formats import extension, is_object
from lookalike.images.xmp import MAX_XMP_BYTES, read_xmp
from lookalike.progress import count, log
from lookalike.sources import locations
from lookalike.sources.contents import stamp_of
from lookalike.sources.sidecars import FolderSidecars, UnavailableError, read_start, title_in
from lookalike.sources.takeout import MAX_JSON_BYTES, read_takeout

Facts: TypeAlias = dict[str, Any]

_READERS: dict[str, tuple[Callable[[bytes], Facts], int]] = {  # by rank, each with its limit in bytes
    ".xmp": (read_xmp, MAX_XMP_BYTES),
    ".json": (read_takeout, MAX_JSON_BYTES),
}
_OBJECTS_AT_ONCE = 16


class FolderFacts(NamedTuple):
    """What the sidecars in one folder tell."""

    by_picture: dict[str, Facts]  # by name
    used: list[str]  # the names of the sidecars that told anything


def read_sidecar_facts(paths: Iterable[str]) -> Facts:
    """Return what one picture's sidecars tell. Those that cannot be read tell nothing."""
    readings = {path: _read(path) for path in paths if extension(path) in _READERS}
    return _merge({path: facts for path, facts in readings.items() if isinstance(facts, dict)})


class SidecarCache:
    """What each folder's sidecars told, in a file for each folder. With no folder of its own, it keeps nothing."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._in_use: set[Path] = set()

    def read_folder(self, folder: str, files: Mapping[str, str | None], pictures: Sequence[str]) -> FolderFacts:
        """Return the facts of some pictures, given the names of all the folder's files, each with any known stamp."""
        sidecars = sorted(name for name in files if name.lower().endswith(tuple(_READERS)))
        if not sidecars or not pictures:
            return FolderFacts({}, [])
        start = locations.join(folder, "")
        stamps = [files[name] or stamp_of(start + name) for name in sidecars]
        state = _hash([sorted(files), stamps, pictures])
        earlier_state, earlier = self._load(folder)
        if state == earlier_state:
            return earlier
        facts, is_complete = _read_folder(start, files, pictures, earlier)
        self._save(folder, state if is_complete else "", facts)
        return facts

    def drop_unused(self) -> None:
        """Forget the folders that this cache has not been asked about."""
        for path in set(self._folder.glob("*") if self._folder else ()) - self._in_use:
            path.unlink()

    def _load(self, folder: str) -> tuple[str, FolderFacts]:
        if self._folder:
            path = self._folder / _hash(folder)
            self._in_use.add(path)
            with suppress(OSError, ValueError, TypeError):  # absent, or damaged by a crash
                state, *facts = json.loads(path.read_bytes())
                return state, FolderFacts(*facts)
        return "", FolderFacts({}, [])

    def _save(self, folder: str, state: str, facts: FolderFacts) -> None:
        if self._folder:
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / _hash(folder)).write_text(json.dumps([state, *facts]))


def _read_folder(
    start: str, names: Iterable[str], pictures: Sequence[str], earlier: FolderFacts
) -> tuple[FolderFacts, bool]:
    """Return the facts of the pictures whose locations start so, and whether every sidecar was available."""
    sidecars = FolderSidecars(names, lambda name: title_in(start + name))
    describing = {name: sidecars.describing(name) for name in pictures}
    wanted = sorted({sidecar for found in describing.values() for sidecar in found})
    with ThreadPoolExecutor(_OBJECTS_AT_ONCE) as pool:
        read_all = pool.map if is_object(start) else map
        readings = dict(zip(wanted, read_all(_read, (start + name for name in wanted)), strict=True))

    told = {name: facts for name, facts in readings.items() if isinstance(facts, dict) and facts}
    errors = {name: error for name, error in readings.items() if isinstance(error, PictureError)}
    unavailable = {name for name, error in errors.items() if isinstance(error, UnavailableError)}
    if errors:
        name, error = next(iter(errors.items()))
        others = f" (and {count(len(errors) - 1, 'more sidecar')} there)" if len(errors) > 1 else ""
        log.warning("Could not read the sidecar %s%s: %s%s", start, name, error, others)

    by_picture = {}
    for picture, found in describing.items():
        facts = _merge({name: told[name] for name in found if name in told})
        if not unavailable.isdisjoint(found):
            facts |= earlier.by_picture.get(picture, {})
        if facts:
            by_picture[picture] = facts
    return FolderFacts(by_picture, list(told)), not unavailable


def _merge(readings: dict[str, Facts]) -> Facts:
    """Take each fact from XMP rather than JSON, and otherwise from the first sidecar that has it."""
    merged: Facts = {}
    for ending in _READERS:
        for name, facts in readings.items():
            if name.lower().endswith(ending):
                merged = facts | merged
    return dict(sorted(merged.items()))


def _read(location: str) -> Facts | PictureError:
    reader, limit = _READERS[extension(location)]
    try:
        return reader(read_start(location, limit + 1))
    except PictureError as error:
        return error


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]
