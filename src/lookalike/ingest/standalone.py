"""Listing sources as `index` does, but with no collection: for `embed`, and for checks against a collection."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from lookalike.filtering.columns import Column
from lookalike.ingest.arguments import normalise_sources
from lookalike.ingest.comparison import add_scan
from lookalike.ingest.listing import list_scan, report_left_out
from lookalike.ingest.planning import Scan, plan_scans
from lookalike.ingest.ready_vectors import ReadyVectors
from lookalike.models.arrays import Vectors
from lookalike.results import IndexReport, Skipped
from lookalike.sources.entries import Entry
from lookalike.sources.tables.options import TableArguments, check_table_arguments
from lookalike.store.listing import ListedEntries, standalone_entries
from lookalike.store.sources import Source, merged_columns


class ListedPicture(NamedTuple):
    """An entry, with what else is known of it before its picture is read."""

    entry: Entry
    stamp: str | None  # for a shard's member, it says where in the shard the picture lies
    source: Source
    table: str | None  # what messages call the table that has the entry's row
    vector: Vectors | None  # only if its source is ready vectors

    def skipped(self, reason: str) -> Skipped:
        """Return the report's line for this picture, if it cannot be read."""
        return Skipped(self.entry.location, reason, self.table, self.entry.row)


@dataclass
class Listing:
    """All that some sources list. It has a length, and can be iterated more than once."""

    _entries: ListedEntries
    _scans: list[Scan]
    ready_vectors: dict[int, ReadyVectors]  # by their sources' ids

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[ListedPicture]:
        return self.read()

    def read(self, *, with_variants: bool = False) -> Iterator[ListedPicture]:
        """Yield the pictures. Their variants' values are pooled into their metadata, unless those are asked for."""
        scans = {scan.source.id: scan for scan in self._scans}
        vectors = {source: ready.read_rows() for source, ready in self.ready_vectors.items()}
        for source, entry, stamp in self._entries.read(with_variants=with_variants):
            scan = scans[source]
            vector = next(vectors[source]) if source in vectors else None
            yield ListedPicture(entry, stamp, scan.source, scan.table_name(entry.row), vector)

    @property
    def columns(self) -> dict[str, Column]:
        """The columns of all the sources."""
        return merged_columns([scan.source for scan in self._scans])

    @property
    def skipped(self) -> list[Skipped]:
        """The rows, folders and shards that could not be listed."""
        return [skipped for scan in self._scans for skipped in scan.report.skipped]

    def add_to(self, report: IndexReport) -> None:
        """Add to a report what listing left out, and how it read the tables."""
        report_left_out(self._scans, report)
        report.skipped += self.skipped
        report.odd_cells = [cell for scan in self._scans for cell in scan.report.odd_cells]
        report.layouts = {scan.source.name: scan.report.layout for scan in self._scans if scan.report.layout}


@contextmanager
def list_sources(
    sources: Sequence[Any], folder: str | os.PathLike[str], table_options: TableArguments | None = None
) -> Iterator[Listing]:
    """Read and check any sources that `index` takes, and yield their listing.

    Pictures that are given in memory, and shards' tables of contents, are written under `folder`.
    The caller owns that folder, and it is left out of any folder that is listed.
    """
    scans = plan_scans([], normalise_sources(sources), check_table_arguments(table_options or {})).scans
    ready_vectors = {}
    with standalone_entries() as entries:
        for scan in scans:
            if scan.source.kind == "vectors":
                ready = ReadyVectors(scan)
                ready.add_to(entries)
                ready_vectors[scan.source.id] = ready
            else:
                add_scan(entries, scan, list_scan(scan, os.path.realpath(folder)))
            scan.source.columns |= scan.report.columns
        yield Listing(entries, scans, ready_vectors)
