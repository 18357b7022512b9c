"""WebDataset shards as a table: a row for each picture, from the `.txt`, `.json` and `.cls` that share its key."""

import gzip
import hashlib
import json
import os
import posixpath
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import Any

from lookalike.errors import PictureError
from lookalike.filtering.conditions import Column
from lookalike.images.formats import extension, readable_extensions
from lookalike.parallel import as_finished
from lookalike.progress import progress
from lookalike.sources import folders, tars
from lookalike.sources.contents import stamp_of
from lookalike.sources.entries import Entry, Findings
from lookalike.sources.tables.entries import read_table
from lookalike.sources.tables.layouts import plain
from lookalike.sources.tables.options import TableOptions

_EXTENSIONS = frozenset([".tar"])
MAX_NOTE_BYTES = 1024**2  # of a caption or a file of metadata
_NOTES = {".json": None, ".txt": "text", ".cls": "label"}  # the column of each; later ones win
_BOOKKEEPING = ("status", "error_message", "exif")  # img2dataset's
_PICTURE, _STAMP = "picture in the shard", "stamp in the shard"
_AT_ONCE = 4


def holds_shards(folder: str) -> bool:
    """Whether it has img2dataset's output, or tar files and no loose picture. A photo archive's backup is neither."""
    has_tars = False
    wanted = readable_extensions() | _EXTENSIONS | {".parquet"}
    with closing(folders.files(folder, folder, Findings(), wanted=wanted)) as found:
        for files in found:
            tars_here = {path[:-4] for path, _ in files if extension(path) == ".tar"}
            if any(path.removesuffix(".parquet") in tars_here for path, _ in files):
                return True
            if any(extension(path) in readable_extensions() for path, _ in files):
                return False
            has_tars = has_tars or bool(tars_here)
    return has_tars


def find(top: str, root: str, findings: Findings, drives: Iterable[str] = ()) -> dict[str, str]:
    """The shards under a folder, with their stamps."""
    found = folders.files(top, root, findings, drives, wanted=_EXTENSIONS)
    stamps = {path: stamp or stamp_of(path) or "" for files in found for path, stamp in files}
    for kind in (".parquet", ".json"):  # img2dataset's own tables and counts say nothing that the shards do not
        del findings.passed_over[kind]
    return stamps


class Listings:
    """A folder with what each shard holds, by its stamp, so that a shard is read through only once."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._folder = Path(folder)

    def prepare(self, shards: Mapping[str, str]) -> dict[str, str]:
        """Read the new ones side by side. Gives the reason for each that cannot be read."""
        new, faults = [shard for shard in shards.items() if not self._path(*shard).exists()], {}
        with (
            ThreadPoolExecutor(_AT_ONCE) as pool,
            progress("Listing", len(new), "shards") as advance,
            ExitStack() as end,
        ):
            end.callback((stop := Event()).set)  # so that Ctrl-C does not wait for gigabytes
            for (shard, _), job in as_finished(lambda one: pool.submit(self._write, *one, stop), new, _AT_ONCE):
                try:
                    job.result()
                except PictureError as error:
                    faults[shard] = str(error)
                advance(1)
        return faults

    def read(self, shard: str, stamp: str) -> Any:
        with suppress(OSError, EOFError, ValueError, zlib.error):  # a crash may leave it damaged
            return json.loads(gzip.decompress(self._path(shard, stamp).read_bytes()))
        self._write(shard, stamp, Event())
        return json.loads(gzip.decompress(self._path(shard, stamp).read_bytes()))

    def keep_only(self, shards: Mapping[str, str]) -> None:
        for path in set(self._folder.glob("*")) - {self._path(*shard) for shard in shards.items()}:
            path.unlink()

    def _path(self, shard: str, stamp: str) -> Path:
        """It outlasts a move of the shard's folder."""
        name = json.dumps([os.path.basename(shard), stamp, sorted(readable_extensions())])
        return self._folder / f"{hashlib.sha256(name.encode()).hexdigest()[:32]}.json.gz"

    def _write(self, shard: str, stamp: str, stop: Event) -> None:
        listing = gzip.compress(json.dumps(_samples(shard, stop)).encode(), compresslevel=3)
        self._folder.mkdir(parents=True, exist_ok=True)
        self._path(shard, stamp).write_bytes(listing)


def read_shards(
    name: str,
    shards: Mapping[str, str],
    listings: Listings,
    options: TableOptions,
    findings: Findings,
    earlier: Mapping[str, Column],
    is_delta: bool = False,
) -> Iterator[tuple[Entry, str]]:
    """The entries of these shards, which come with their stamps, and each entry's own."""
    faults = listings.prepare(shards)
    for shard, reason in faults.items():
        findings.unreadable(shard, reason)

    def records() -> Iterator[dict[str, Any]]:
        for shard, stamp in (one for one in shards.items() if one[0] not in faults):
            for member, values, fault in listings.read(shard, stamp):
                location = tars.location_of(shard, member[0])
                if fault:
                    findings.unreadable(location, fault)
                else:
                    yield values | {_PICTURE: [location], _STAMP: tars.Member(*member).stamp(stamp)}

    options = replace(options, path_column=[_PICTURE], path_template=None)
    for entry in read_table(records(), options, findings, str, earlier, is_delta, name=name, locate=str):
        stamp = entry.metadata.pop(_STAMP)
        yield entry._replace(row=None), stamp
    findings.columns.pop(_STAMP, None)


def _samples(shard: str, stop: Event) -> list[tuple[tars.Member, dict[str, Any], str | None]]:
    """Each picture with its values, or with the reason why they cannot be read."""
    pictures: dict[str, tars.Member] = {}
    notes: dict[str, bytes | None] = {}
    for member, read in tars.members(shard):
        if stop.is_set():
            raise CancelledError
        stem, kind = os.path.splitext(member.name)[0], extension(member.name)
        if kind in readable_extensions():
            pictures[member.name] = member
        elif kind in _NOTES:
            notes[stem + kind] = read() if member.size <= MAX_NOTE_BYTES else None
    samples: list[tuple[tars.Member, dict[str, Any], str | None]] = []
    for name, member in pictures.items():
        folder, base = posixpath.split(name)
        keys = posixpath.splitext(name)[0], posixpath.join(folder, base.partition(".")[0])  # 7.left.jpg is of 7
        try:
            samples.append((member, _values(keys, notes), None))
        except PictureError as error:
            samples.append((member, {}, str(error)))
    return samples


def _values(keys: Sequence[str], notes: Mapping[str, bytes | None]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for kind, column in _NOTES.items():
        if not (name := next((key + kind for key in keys if key + kind in notes), None)):
            continue
        if (data := notes[name]) is None:
            raise PictureError(f"its {kind} is over the limit of {MAX_NOTE_BYTES // 1024**2} MB")
        try:
            text = data.decode("utf-8-sig").strip()
            found = ({column: text} if text else {}) if column else json.loads(text)
            values = {key: value for key, value in values.items() if plain(key) not in found} | found
        except (ValueError, TypeError, RecursionError):
            raise PictureError(f"its {kind} is not {'UTF-8 text' if column else 'one JSON object'}") from None
    if str(values.get("caption")).strip() == values.get("text"):
        values.pop("caption", None)
    is_downloaded = values.get("status") == "success" and "error_message" in values
    return {key: value for key, value in values.items() if not (is_downloaded and key in _BOOKKEEPING)}
