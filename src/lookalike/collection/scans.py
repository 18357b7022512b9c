"""From what the user named to the sources that it belongs to."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from lookalike.datasets import folders
from lookalike.datasets.arrays import holds_vectors
from lookalike.datasets.cells import is_picture
from lookalike.datasets.contents import stamp_of
from lookalike.datasets.entries import Findings
from lookalike.datasets.grids import TABLE_KINDS, is_table_name
from lookalike.errors import SourceError, UsageError
from lookalike.images.formats import is_picture_name, is_url
from lookalike.progress import log
from lookalike.store.sources import Source

TABULAR = ("table", "records", "vectors")  # the kinds of source that have rows


@dataclass
class Scan:
    """One reading of a source, or of a part of it."""

    source: Source
    target: Any  # a folder's or a table's path, a list of pictures' paths, or records
    is_complete: bool  # whether what it does not list is gone
    findings: Findings = field(default_factory=Findings)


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
        scans, found_folders, files = [], [], []
        for target in targets:
            if not isinstance(target, str):
                scans.append(self._records(target))
            elif is_url(target):
                raise SourceError(f"{target} is a web address. Download a table first; its pictures may be URLs")
            elif os.path.isdir(path := os.path.expanduser(target)):
                found_folders.append(os.path.realpath(path))
            elif not os.path.lexists(path):
                scans += self._by_name(target)
            elif is_picture_name(path):
                files.append(_absolute(path))
            elif is_table_name(path) or holds_vectors(path):
                scans.append(self._table(_absolute(path)))
            else:
                raise SourceError(f"{target} is not a folder, a picture, an .npz or a table. Tables are {TABLE_KINDS}")
        scans += [self._folder(folder) for folder in sorted(set(found_folders), key=len)]
        scans += self._files(files)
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
        if source.appended_to and source.appended_to == stamp_of(source.location or ""):
            log.warning("%s is left as it is: its table is no newer than the rows appended to it", source.name)
        elif source.kind not in TABULAR or source.location:
            source.options |= self._options if source.kind in TABULAR else {}
            source.appended_to = None
            yield Scan(source, source.location, not self._append)

    def _by_name(self, target: str) -> Iterator[Scan]:
        for source in self.sources:
            if source.name == target != source.location:
                return self._refresh(source)
        known = any(source.location == os.path.realpath(target) for source in self.sources)
        advice = ". Its items stay. If it has moved, run `lookalike relocate OLD NEW`" if known else ""
        raise SourceError(f"{target} does not exist{advice}")

    def _source(self, kind: str, location: str | None) -> Source:
        """The source with the given name, else the one at this place, else a new one."""
        unnamed = location or kind
        name = self._name or unnamed
        named = (source for source in self.sources if source.name == name)
        here = (
            source
            for source in self.sources
            if location and source.location == location and (source.name == unnamed or not self._name)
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
        source.appended_to = None if is_complete else stamp_of(source.location or "")
        return Scan(source, target, is_complete)

    def _owner(self, path: str) -> Source | None:
        roots = (source for source in self.sources if source.kind == "folder")
        return next((source for source in roots if folders.covers(source.location or "", path)), None)

    def _folder(self, path: str) -> Scan:
        """A file belongs to one folder source, the outermost, in whatever order the folders were indexed."""
        owner = self._owner(path)
        if owner and owner.location != path:
            if self._name:
                raise UsageError(f"{path} is a part of the source {owner.name}, so it cannot have its own name")
            return Scan(owner, path, not self._append)
        source = self._source("folder", path)
        source.location = path
        for inner in list(self.sources):
            is_inside = inner.kind == "folder" and inner is not source and folders.covers(path, inner.location or "")
            if is_inside and os.path.isdir(inner.location or ""):
                self.sources.remove(inner)
                self.absorbed.append((source, inner))
                source.drives += inner.drives
        return Scan(source, path, not self._append)

    def _files(self, paths: list[str]) -> list[Scan]:
        scans: dict[int, Scan] = {}
        for path in paths:
            source = self._owner(path) or self._source("files", None)
            scans.setdefault(source.id, Scan(source, [], is_complete=False)).target.append(path)
        return list(scans.values())


def _absolute(path: str) -> str:
    """A file keeps its own name, as in a walk, even if it is a link."""
    return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
