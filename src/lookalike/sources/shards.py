"""List WebDataset shards as a table: a row for each picture, from the `.txt`, `.json` and `.cls` with its key."""

import gzip
import hashlib
import json
import os
import posixpath
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

from lookalike.errors import PictureError
from lookalike.filtering.columns import Column
from lookalike.images.formats import extension, readable_extensions
from lookalike.parallel import as_finished
from lookalike.progress import progress
from lookalike.sources import folders, tars
from lookalike.sources.contents import stamp_of
from lookalike.sources.entries import Entry, ListingReport
from lookalike.sources.tables.cells import discard_picture
from lookalike.sources.tables.entries import list_rows
from lookalike.sources.tables.header import normalise_name
from lookalike.sources.tables.options import TableOptions
from lookalike.sources.tables.readers import TableReader

MAX_SIDECAR_BYTES = 1024**2  # of a caption or a file of metadata
_SIDECAR_COLUMNS = {".json": None, ".txt": "text", ".cls": "label"}  # JSON names its own
_IMG2DATASET_COLUMNS = ("status", "error_message", "exif")
# Columns that carry these through the table reader, under names that no sample has.
_LOCATION_COLUMN = "picture in the shard"
_STAMP_COLUMN = "stamp in the shard"
_SCANS_AT_ONCE = 4
_LISTING_VERSION = 2  # raise it when the same shard would give other samples


class Sample(NamedTuple):
    """A picture in a shard. Cached listings store these fields in this order."""

    member: tars.Member
    metadata: dict[str, Any]
    error: str | None  # why its metadata cannot be read


def holds_shards(folder: str) -> bool:
    """Return whether a folder has img2dataset's output, or tar files and no loose picture.

    A photo archive with a backup in it has neither.
    """
    has_tars = False
    extensions = readable_extensions() | {".tar", ".parquet"}
    with closing(folders.walk(folder, folder, ListingReport(), extensions=extensions)) as walk:
        for files in walk:
            tar_stems = {os.path.splitext(path)[0] for path, _ in files if extension(path) == ".tar"}
            if any(path.removesuffix(".parquet") in tar_stems for path, _ in files):
                return True
            if any(extension(path) in readable_extensions() for path, _ in files):
                return False
            has_tars = has_tars or bool(tar_stems)
    return has_tars


def find_shards(top: str, root: str, report: ListingReport, drives: Iterable[str] = ()) -> dict[str, str]:
    """Return the shards under a folder, with their stamps. The arguments are those of `folders.walk`."""
    walk = folders.walk(top, root, report, drives, extensions=frozenset([".tar"]))
    stamps = {path: stamp or stamp_of(path) or "" for files in walk for path, stamp in files}
    for suffix in (".parquet", ".json"):  # img2dataset's own tables and counts say nothing that the shards do not
        del report.passed_over[suffix]
    return stamps


class ListingCache:
    """A folder with the samples of each shard, by its stamp, so that a shard is read through only once."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._folder = Path(folder)

    def fill(self, shards: Mapping[str, str]) -> dict[str, str]:
        """Scan the shards that are not cached, side by side. Returns the reason for each that cannot be read."""
        uncached = [shard for shard, stamp in shards.items() if not self._path(shard, stamp).exists()]
        errors = {}
        stop = Event()
        with ThreadPoolExecutor(_SCANS_AT_ONCE) as pool, progress("Listing", len(uncached), "shards") as advance:

            def start_scan(shard: str) -> Future[None]:
                return pool.submit(self._write, shard, shards[shard], stop)

            try:
                for shard, scan in as_finished(start_scan, uncached, _SCANS_AT_ONCE):
                    try:
                        scan.result()
                    except PictureError as error:
                        errors[shard] = str(error)
                    advance(1)
            finally:
                stop.set()  # so that Ctrl-C does not wait for gigabytes
        return errors

    def samples(self, shard: str, stamp: str) -> list[Sample]:
        """Return a shard's samples, and scan it again if its listing is damaged, as a crash may leave it."""
        try:
            return self._read(shard, stamp)
        except (OSError, EOFError, ValueError, zlib.error):
            self._write(shard, stamp, Event())
        return self._read(shard, stamp)

    def keep_only(self, shards: Mapping[str, str]) -> None:
        """Delete the listings of all other shards and stamps."""
        current = {self._path(shard, stamp) for shard, stamp in shards.items()}
        for path in set(self._folder.glob("*")) - current:
            path.unlink()

    def _path(self, shard: str, stamp: str) -> Path:
        """Name a listing without the shard's folder, so that it outlasts a move."""
        key = json.dumps([os.path.basename(shard), stamp, sorted(readable_extensions()), _LISTING_VERSION])
        return self._folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json.gz"

    def _read(self, shard: str, stamp: str) -> list[Sample]:
        listing = json.loads(gzip.decompress(self._path(shard, stamp).read_bytes()))
        return [Sample(tars.Member(*member), metadata, error) for member, metadata, error in listing]

    def _write(self, shard: str, stamp: str, stop: Event) -> None:
        listing = json.dumps(_scan_samples(shard, stop))
        self._folder.mkdir(parents=True, exist_ok=True)
        self._path(shard, stamp).write_bytes(gzip.compress(listing.encode(), compresslevel=3))


def list_shards(
    name: str,
    shards: Mapping[str, str],
    cache: ListingCache,
    options: TableOptions,
    report: ListingReport,
    *,
    known_columns: Mapping[str, Column] | None = None,
    is_delta: bool = False,
) -> Iterator[tuple[Entry, str]]:
    """Yield an entry and a stamp for each picture in the shards, which map their locations to their stamps."""
    options = replace(options, path_column=[_LOCATION_COLUMN], path_template=None)
    reader = TableReader(_sample_records(shards, cache, report), options, discard_picture, name=name)
    for entry in list_rows(reader, report, known_columns=known_columns, is_delta=is_delta):
        stamp = entry.metadata.pop(_STAMP_COLUMN)
        yield entry._replace(row=None), stamp
    report.columns.pop(_STAMP_COLUMN, None)


def _sample_records(shards: Mapping[str, str], cache: ListingCache, report: ListingReport) -> Iterator[dict[str, Any]]:
    errors = cache.fill(shards)
    for shard, reason in errors.items():
        report.add_unreadable(shard, reason)
    for shard, stamp in shards.items():
        if shard in errors:
            continue
        for sample in cache.samples(shard, stamp):
            location = tars.member_location(shard, sample.member.name)
            if sample.error:
                report.add_unreadable(location, sample.error)
            else:  # in a list, the location is not split at its commas
                yield sample.metadata | {_LOCATION_COLUMN: [location], _STAMP_COLUMN: sample.member.stamp(stamp)}


def _scan_samples(shard: str, stop: Event) -> list[Sample]:
    pictures: dict[str, tars.Member] = {}
    sidecars: dict[str, bytes | None] = {}  # None for one that is too large
    for member, read in tars.members(shard):
        if stop.is_set():
            raise CancelledError
        suffix = extension(member.name)
        if suffix in readable_extensions():
            pictures[member.name] = member
        elif suffix in _SIDECAR_COLUMNS:
            stem = os.path.splitext(member.name)[0]
            sidecars[stem + suffix] = read() if member.size <= MAX_SIDECAR_BYTES else None
    picture_stems = {posixpath.splitext(name)[0] for name in pictures}
    shared: dict[str, list[str]] = defaultdict(list)  # by a sample's key, the sidecars of all its pictures
    for name in sorted(sidecars):
        stem = posixpath.splitext(name)[0]
        if stem == _key_of(name) or stem not in picture_stems:
            shared[_key_of(name)].append(name)
    return [_sample(member, shared[_key_of(member.name)], sidecars) for member in pictures.values()]


def _key_of(name: str) -> str:
    """Return a member's sample: 7.left.jpg and 7.metadata.json both belong to 7."""
    folder, base_name = posixpath.split(name)
    return posixpath.join(folder, base_name.partition(".")[0])


def _sample(member: tars.Member, shared: Sequence[str], sidecars: Mapping[str, bytes | None]) -> Sample:
    """Give a picture its sample's sidecars, and then those of its own, such as 7.left.txt."""
    stem = posixpath.splitext(member.name)[0]
    own = [stem + suffix for suffix in _SIDECAR_COLUMNS if stem + suffix in sidecars]
    names = [name for name in shared if name not in own] + own
    names.sort(key=lambda name: extension(name) != ".json")  # a caption's own file wins over a field of JSON
    try:
        return Sample(member, _sample_metadata(names, own, sidecars), error=None)
    except PictureError as error:
        return Sample(member, {}, str(error))


def _sample_metadata(names: Sequence[str], own: Sequence[str], sidecars: Mapping[str, bytes | None]) -> dict[str, Any]:
    """Merge sidecars, of which the later win. A text such as 7.ocr.txt is the column `ocr`."""
    metadata: dict[str, Any] = {}
    for name in names:
        suffix = extension(name)
        column = _SIDECAR_COLUMNS[suffix]
        if column and name not in own:
            column = posixpath.splitext(name)[0].removeprefix(_key_of(name)).lstrip(".") or column
        values = _parse_sidecar(suffix, column, sidecars[name])
        replaced = set(map(normalise_name, values))
        metadata = {field: value for field, value in metadata.items() if normalise_name(field) not in replaced} | values
    if str(metadata.get("caption")).strip() == metadata.get("text"):
        metadata.pop("caption", None)
    is_from_img2dataset = metadata.get("status") == "success" and "error_message" in metadata
    if is_from_img2dataset:
        return {name: value for name, value in metadata.items() if name not in _IMG2DATASET_COLUMNS}
    return metadata


def _parse_sidecar(suffix: str, column: str | None, content: bytes | None) -> dict[str, Any]:
    if content is None:
        raise PictureError(f"its {suffix} is over the limit of {MAX_SIDECAR_BYTES // 1024**2} MB")
    try:
        text = content.decode("utf-8-sig").strip()
        if column:
            return {column: text} if text else {}
        values = json.loads(text)
    except (ValueError, RecursionError):
        values = None
    if not isinstance(values, dict):
        raise PictureError(f"its {suffix} is not {'UTF-8 text' if column else 'one JSON object'}")
    return values
