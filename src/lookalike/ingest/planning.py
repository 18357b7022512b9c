"""From what the user named to the sources that it belongs to."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from lookalike.errors import SourceError, UsageError
from lookalike.images.formats import STORES, extension, is_object, is_picture_name, is_web
from lookalike.progress import log
from lookalike.sources import folders, locations
from lookalike.sources.entries import Findings
from lookalike.sources.shards import holds_shards
from lookalike.sources.tables.cells import is_picture
from lookalike.sources.tables.readers import TABLE_KINDS, is_table_name
from lookalike.sources.vectors import holds_vectors
from lookalike.store.sources import Source

TABULAR = ("table", "records", "vectors", "shards")  # the kinds of source that have rows
ALL_SHARDS = "*.tar"  # ends the name of a source of shards, whose folder may be a source of pictures too


@dataclass
class Scan:
    """One reading of a source, or of a part of it."""

    source: Source
    target: Any  # a folder's or a table's path, a list of pictures' or shards' paths, or records
    is_complete: bool  # whether what it does not list is gone
    findings: Findings = field(default_factory=Findings)

    @property
    def parts(self) -> set[str]:
        """The folder or the shards that it is confined to. None, if it reads all of its source."""
        if self.source.kind not in ("folder", "shards") or self.target in (self.source.location, None):
            return set()
        return {self.target} if isinstance(self.target, str) else set(self.target)


def spread(arguments: Sequence[Any]) -> list[Any]:
    """Each argument as a path, which is a str, or as records. Pictures in memory are records."""
    spread_out: list[Any] = []
    pictures = [one for one in arguments if (is_picture(one) or isinstance(one, Mapping)) and not holds_vectors(one)]
    for argument in arguments:
        if isinstance(argument, str | os.PathLike):
            spread_out.append(os.fsdecode(argument))
        elif holds_vectors(argument) or any(
            hasattr(argument, method) for method in ("itertuples", "iter_rows", "to_batches")
        ):
            spread_out.append(argument)
        elif not (is_picture(argument) or isinstance(argument, Mapping)):
            if not isinstance(argument, Iterable):
                raise UsageError(f"a source is a path, a data frame, records or pictures, not {argument!r:.80}")
            rest = iter(argument)
            first = list(itertools.islice(rest, 1))
            whole = itertools.chain(first, rest)
            spread_out += spread(list(whole)) if first and isinstance(first[0], str | os.PathLike) else [whole]
    return [*spread_out, pictures] if pictures else spread_out


class Planner:
    """Changes nothing stored. `sources` gains the new ones; `absorbed` has pairs of outer and inner."""

    def __init__(self, sources: list[Source], name: str | None, append: bool, options: dict[str, Any]) -> None:
        self.sources, self._name, self._append, self._options = sources, name, append, options
        self.absorbed: list[tuple[Source, Source]] = []
        self._ids = itertools.count(max((source.id for source in sources), default=0) + 1)

    def plan(self, targets: list[Any]) -> list[Scan]:
        if self._name is not None and (len(targets) != 1 or not self._name.strip()):
            raise UsageError("--name takes a name, and goes with one source")
        scans, found_folders, files, shards = [], set(), [], []
        for target in targets:
            if not isinstance(target, str):
                scans.append(self._records(target))
                continue
            kind = locations.kind_of(path := _absolute(target)) if target else None
            if kind == "folder":
                found_folders.add((folder := locations.resolved(path), self._kind_of_folder(folder)))
            elif os.path.basename(path) == ALL_SHARDS and locations.kind_of(os.path.dirname(path)):
                found_folders.add((os.path.dirname(path), "shards"))
            elif not kind:
                scans += self._by_name(target)
            elif is_picture_name(path):
                files.append(path)
            elif extension(path) == ".tar":
                shards.append(path)
            elif is_table_name(path) or holds_vectors(path):
                scans.append(self._table(path))
            elif path.lower().endswith((".tgz", ".tar.gz")):
                raise SourceError(f"{target} is compressed, so no picture in it can be read alone. Run gunzip on it")
            else:
                raise SourceError(
                    f"{target} is not a folder, a picture, a .tar, an .npz or a table. Tables are {TABLE_KINDS}"
                )
        scans += [self._folder(*found) for found in sorted(found_folders, key=lambda found: (len(found[0]), found))]
        scans += self._files(files) + self._shards(shards)
        if self._options and not any(scan.source.kind in TABULAR for scan in scans):
            raise UsageError(f"--{next(iter(self._options)).replace('_', '-')} is for tables, and none was given")
        return [scan for scan in scans if scan.source in self.sources]

    def plan_refresh(self) -> list[Scan]:
        """All that the collection knows and can read again."""
        if self._name is not None:
            return self.plan([self._name])
        if self._options:
            raise UsageError("options for a table go with that table, or with its source's name")
        return [scan for source in self.sources for scan in self._refresh(source)]

    def _refresh(self, source: Source) -> Iterator[Scan]:
        is_as_it_was = False
        with suppress(SourceError):  # reading the table says why, and the other sources go on
            is_as_it_was = bool(source.appended_to) and source.appended_to == _table_stamp(source)
        if is_as_it_was:
            log.warning("%s is left as it is: its table is no newer than the rows appended to it", source.name)
        elif source.kind not in TABULAR or source.location:
            source.options |= self._options if source.kind in TABULAR else {}
            source.appended_to = None
            yield Scan(source, None if source.shards else source.location, not self._append)

    def _by_name(self, target: str) -> Iterator[Scan]:
        for source in self.sources:
            if source.name == target != source.location:
                return self._refresh(source)
        if any(extension(place) == ".tar" for place in locations.upwards(os.path.dirname(target))):
            raise SourceError(f"{_absolute(target)} is not a file or a folder. A shard is indexed whole: name its .tar")
        known = any(source.location == locations.resolved(target) for source in self.sources)
        advice = ". Its items stay. If it has moved, run `lookalike relocate OLD NEW`" if known else ""
        raise SourceError(f"{locations.resolved(target) if is_object(target) else target} does not exist{advice}")

    def _source(self, kind: str, location: str | None) -> Source:
        """The source with the given name, else the one at this place, else a new one."""
        unnamed = locations.join(location, ALL_SHARDS) if location and kind == "shards" else location or kind
        name = self._name or unnamed
        named = (source for source in self.sources if source.name == name)
        here = (
            source
            for source in self.sources
            if location and source.location == location and (source.name == unnamed or not self._name)
            if (source.kind == "shards") == (kind == "shards")
        )
        source = next(named, None) or next(here, None)
        if source is None:
            source = Source(next(self._ids), name, kind, location)
            self.sources.append(source)
        elif source.kind != kind and not (self._append and {source.kind, kind} == {"table", "records"}):
            raise UsageError(f"the source {name!r} is of the kind {source.kind}, not {kind}. Choose another --name")
        source.name = self._name or source.name
        return source

    def _records(self, records: Any) -> Scan:
        source = self._source("vectors" if self._holds_vectors(records) else "records", None)
        return self._rows(source, records, is_complete=self._name is not None and not self._append)

    def _table(self, path: str) -> Scan:
        kind = "vectors" if self._holds_vectors(path) else "table"
        tables = [source for source in self.sources if source.kind == kind]
        if self._append and not self._name and tables and all(source.location != path for source in tables):
            if len(tables) > 1:
                names = ", ".join(source.name for source in tables)
                raise UsageError(f"say with --name which source {path} is to be appended to: {names}")
            return self._rows(tables[0], path, is_complete=False)
        source = self._source(kind, path)
        if not self._append:
            source.location = path
        return self._rows(source, path, is_complete=not self._append)

    def _holds_vectors(self, target: Any) -> bool:
        """A table whose pictures are named by an option is embedded, whatever other columns it has."""
        is_table = hasattr(target, "columns") or (isinstance(target, str) and is_table_name(target))
        return holds_vectors(target) and not (
            is_table and (self._options.get("path_column") or self._options.get("path_template"))
        )

    def _rows(self, source: Source, target: Any, is_complete: bool) -> Scan:
        source.options |= self._options
        source.appended_to = None if is_complete else _table_stamp(source)
        return Scan(source, target, is_complete)

    def _kind_of_folder(self, path: str) -> str:
        """A source stays what it is, whatever its folder shows today."""
        known = {source.kind for source in self.sources if source.location == path and not source.shards}
        if known & {"folder", "shards"}:
            return "folder" if "folder" in known else "shards"
        return "shards" if holds_shards(path) else "folder"

    def _owner(self, path: str, kind: str = "folder") -> Source | None:
        roots = (source for source in self.sources if source.kind == kind and not source.shards)
        return next((source for source in roots if folders.covers(source.location or "", path)), None)

    def _folder(self, path: str, kind: str) -> Scan:
        """A file belongs to one folder source, the outermost, in whatever order the folders were indexed."""
        owner = self._owner(path, kind)
        if owner and owner.location != path:
            if self._name:
                raise UsageError(f"{path} is a part of the source {owner.name}, so it cannot have its own name")
            return self._scan(owner, path)
        source = self._source(kind, path)
        source.location, source.shards = path, None
        for inner in list(self.sources):
            is_inside = inner.kind == kind and inner is not source and folders.covers(path, inner.location or "")
            if is_inside and locations.kind_of(inner.location or "") == "folder":
                self.sources.remove(inner)
                self.absorbed.append((source, inner))
                source.drives += inner.drives
        return self._scan(source, path)

    def _scan(self, source: Source, target: Any) -> Scan:
        source.options |= self._options if source.kind == "shards" else {}
        return Scan(source, target, not self._append)

    def _shards(self, paths: list[str]) -> list[Scan]:
        """Those of one folder are one source, however many there are."""
        scans: dict[int, Scan] = {}
        wholes = {source.id for source in self.sources if not source.shards}
        for path in dict.fromkeys(paths):
            if not (source := self._owner(path, "shards")):
                source = self._source("shards", os.path.dirname(path))
                if source.id in wholes:
                    raise UsageError(f"{path} is not in the folder of the source {source.name}. Choose another --name")
                source.shards = source.shards or []
                source.shards.append(path)
            scans.setdefault(source.id, self._scan(source, [])).target.append(path)
        for scan in scans.values():
            scan.source.shards = scan.source.shards and list(dict.fromkeys(scan.source.shards))
        return list(scans.values())

    def _files(self, paths: list[str]) -> list[Scan]:
        scans: dict[int, Scan] = {}
        for path in paths:
            source = self._owner(path) or self._source("files", None)
            scans.setdefault(source.id, Scan(source, [], is_complete=False)).target.append(path)
        return list(scans.values())


def _table_stamp(source: Source) -> str | None:
    return locations.current_stamp(source.location or "")


def _absolute(target: str) -> str:
    """A file keeps its own name, as in a walk, even if it is a link."""
    if is_object(target):
        return locations.resolved(target)
    if is_web(target):
        raise SourceError(f"{target} is a web address. Download a table first; its pictures may be URLs")
    if other := re.match(r"([\w+:]{2,40})://", target):
        raise SourceError(f"{other[0]} is not read. The object stores are {'://, '.join(STORES)}://")
    path = os.path.expanduser(target)
    return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
