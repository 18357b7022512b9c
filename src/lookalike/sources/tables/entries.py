"""List a table's rows as entries with typed metadata.

A column's type is known only after its last value, and records can be read only once. So the rows are spooled, read
once to infer the schema, and read again to be parsed.
"""

import itertools
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lookalike.errors import UsageError
from lookalike.filtering.columns import Column
from lookalike.progress import count, log
from lookalike.results import Skipped
from lookalike.sources.entries import Entry, ListingReport
from lookalike.sources.tables.cells import Cell, Row, SavePicture, as_text, discard_picture
from lookalike.sources.tables.layouts import Layout, detect_layout
from lookalike.sources.tables.options import TableOptions
from lookalike.sources.tables.picture_paths import PathResolver, picture_paths
from lookalike.sources.tables.readers import TableReader
from lookalike.sources.tables.schema import ColumnBatch, Schema, infer_schema
from lookalike.sources.tables.spool import read_spool, write_spool


def list_table(
    table: Any,
    options: TableOptions,
    report: ListingReport,
    *,
    save_picture: SavePicture,
    known_columns: Mapping[str, Column] | None = None,
    is_delta: bool = False,
) -> Iterator[Entry]:
    """Yield an entry for each picture of a table's file, of a data frame or of records.

    A fault in the file is raised before the first entry. `known_columns` are those that the source already has:
    their spelling stays, and a delta must fit their types.
    """
    return list_rows(
        TableReader(table, options, save_picture),
        report,
        resolve_path=path_resolver(table, options),
        known_columns=known_columns,
        is_delta=is_delta,
    )


def parse_metadata(record: Mapping[str, Any], report: ListingReport, known_columns: Mapping[str, Column]) -> Entry:
    """Parse a record with an id and no picture as one more row of a table that has these columns."""
    reader = TableReader([record], TableOptions(), discard_picture, name="the metadata")
    (entry,) = list_rows(reader, report, needs_pictures=False, known_columns=known_columns, is_delta=True)
    return entry


def path_resolver(table: Any, options: TableOptions) -> PathResolver:
    """Return the resolver for paths relative to the given root, else to the file's folder, else to the current one."""
    default_root = os.path.dirname(table) if isinstance(table, str) else ""
    return PathResolver(options.root or default_root or os.getcwd())


def list_rows(
    reader: TableReader,
    report: ListingReport,
    *,
    resolve_path: Callable[[str], str] = str,
    needs_pictures: bool = True,
    known_columns: Mapping[str, Column] | None = None,
    is_delta: bool = False,
) -> Iterator[Entry]:
    """Yield the entries of a reader's rows. Without `needs_pictures`, as beside ready vectors, an id is enough."""
    rows = reader.rows()
    if needs_pictures:
        rows = ((number, cells) for number, cells in rows if cells.count("") < len(cells))
    with tempfile.TemporaryFile() as spool:
        write_spool(spool, rows)
        if not reader.header:
            return
        width = len(reader.header)
        layout = detect_layout(reader.name, reader.header, reader.options, needs_pictures=needs_pictures)
        schema = infer_schema(
            reader.name,
            layout,
            _columns_for_inference(read_spool(spool, width), layout, width, needs_pictures),
            reader.options,
            delimiter=reader.delimiter,
            known_columns=known_columns,
            is_delta=is_delta,
        )
        report.columns |= {field.name: field.column for field in schema.fields}
        parser = _RowParser(reader.name, reader.header, layout, schema, resolve_path, needs_pictures)
        yield from parser.parse(itertools.chain.from_iterable(read_spool(spool, width)), report)


def _columns_for_inference(
    batches: Iterable[list[Row]], layout: Layout, width: int, needs_pictures: bool
) -> Iterator[ColumnBatch]:
    """Transpose the batches, without the rows that name no picture, such as those of units or of totals."""
    for batch in batches:
        rows = [cells for _, cells in batch if not _has_excess_cells(cells, width)]
        if needs_pictures:
            rows = [cells for cells in rows if _has_any_value(cells, layout.pictures)]
        if rows:
            yield list(zip(*rows, strict=False))


def _has_excess_cells(cells: Sequence[Cell], width: int) -> bool:
    return len(cells) > width and any(cell != "" for cell in cells[width:])


def _has_any_value(cells: Sequence[Cell], positions: Iterable[int]) -> bool:
    for position in positions:  # noqa: SIM110  (once a row, where `any` is slow)
        if cells[position] != "":
            return True
    return False


@dataclass(frozen=True)
class _RowParser:
    """Turns the rows of one table into entries."""

    table_name: str
    header: Sequence[str]
    layout: Layout
    schema: Schema
    resolve_path: Callable[[str], str]
    needs_pictures: bool

    def parse(self, rows: Iterable[Row], report: ListingReport) -> Iterator[Entry]:
        layout = self.layout
        unnamed_columns = [position for position, name in enumerate(self.header) if not name]
        rows_with_unnamed_values = 0
        first_such_row = 0
        for number, cells in rows:
            item_id = "" if layout.id is None else as_text(cells[layout.id])
            locations = list(map(self.resolve_path, picture_paths(layout, cells)))
            if item_id and not locations and not self.needs_pictures:
                locations = [""]
            first_location = locations[0] if locations else ""
            item_id = item_id or first_location
            try:
                self._check_row(cells, locations)
                box = self._box(cells)
            except UsageError as error:
                report.skipped.append(Skipped(first_location, str(error), self.table_name, number))
                if item_id:
                    report.skipped_ids.add(item_id)
                continue
            if unnamed_columns and _has_any_value(cells, unnamed_columns):
                rows_with_unnamed_values += 1
                first_such_row = first_such_row or number
            metadata = self._metadata(cells)
            captions = () if layout.caption is None else _captions(cells[layout.caption])
            for location in locations:
                yield Entry(item_id, location, metadata, box, captions, number)
        if rows_with_unnamed_values:
            message = "%s: values under no header were left out in %s, from row %d"
            log.warning(message, self.table_name, count(rows_with_unnamed_values, "row"), first_such_row)

    def _check_row(self, cells: Sequence[Cell], locations: Sequence[str]) -> None:
        width = len(self.header)
        if _has_excess_cells(cells, width):
            raise UsageError(f"{len(cells)} cells under {width} headers: a value may lack its quotes")
        if not locations:
            raise UsageError("no picture is named" if self.needs_pictures else "it has neither an id nor a path")

    def _box(self, cells: Sequence[Cell]) -> str:
        if not self.layout.box:
            return ""
        return self.schema.parse_box([cells[position] for position in self.layout.box])

    def _metadata(self, cells: Sequence[Cell]) -> dict[str, Any]:
        metadata = {}
        for field in self.schema.fields:
            cell = cells[field.position]
            value = None if cell == "" else field.parse(cell)
            if value is not None:
                metadata[field.name] = value
        return metadata


def _captions(cell: Cell) -> tuple[str, ...]:
    if isinstance(cell, tuple):
        return tuple(map(as_text, cell))
    return () if cell == "" else (str(cell),)
