"""List a table's rows as entries with typed metadata.

A column's type is known only after its last value, and records can be read only once. So the rows are spooled, read
once to infer the schema, and read again to be parsed.
"""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from lookalike.filtering.columns import Column
from lookalike.progress import log
from lookalike.sources.entries import Entry, ListingReport
from lookalike.sources.tables.cells import Row, SavePicture, discard_picture
from lookalike.sources.tables.column_map import ColumnMap, History, map_columns
from lookalike.sources.tables.header import header_layout, normalise_name
from lookalike.sources.tables.layouts import LAYOUTS, PLAIN, Layout
from lookalike.sources.tables.options import TableOptions
from lookalike.sources.tables.picture_paths import PathResolver
from lookalike.sources.tables.plain_rows import PlainTable
from lookalike.sources.tables.products import ProductTable
from lookalike.sources.tables.readers import TableReader
from lookalike.sources.tables.rows import RowParser, has_excess_cells
from lookalike.sources.tables.schema import ColumnBatch, infer_schema
from lookalike.sources.tables.spool import Spool


def list_table(
    table: Any,
    options: TableOptions,
    report: ListingReport,
    *,
    save_picture: SavePicture,
    history: History | None = None,
    is_dataset: bool = False,
) -> Iterator[Entry]:
    """Yield an entry for each picture of a table's file, of a data frame or of records.

    A fault in the file is raised before the first entry. A plain table lists products, unless it `is_dataset`: there
    a SKU is no id, and no value is left out as odd, since any column may hold labels.
    """
    return list_rows(
        TableReader(table, options, save_picture),
        report,
        resolve_path=path_resolver(table, options),
        history=history,
        has_layout=True,
        lists_products=not is_dataset,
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
    history: History | None = None,
    has_layout: bool = False,
    lists_products: bool = False,
) -> Iterator[Entry]:
    """Yield the entries of a reader's rows. Without `needs_pictures`, as beside ready vectors, an id is enough."""
    history = history or History(known_columns or {}, is_delta=is_delta)
    rows = reader.rows()
    if needs_pictures:
        rows = (row for row in rows if row[1].count("") < len(row[1]))
    with tempfile.TemporaryFile() as file:
        spool = Spool(file, rows)
        if not reader.header:
            return
        spool.width = len(reader.header)
        layout = _choose_layout(reader, history) if has_layout else PLAIN
        lists_products = lists_products or layout.has_variant_rows
        columns = map_columns(
            reader.name,
            reader.header,
            reader.options,
            layout=layout,
            history=history,
            needs_pictures=needs_pictures,
            lists_products=lists_products,
        )
        table: ProductTable | PlainTable
        if layout.has_variant_rows:
            table = ProductTable(spool, columns)
        else:
            table = PlainTable(spool, columns, history, needs_pictures=needs_pictures, has_variants=lists_products)
        schema = infer_schema(
            reader.name,
            columns,
            _transposed(table.usable_rows(), spool.width),
            reader.options,
            rows=len(spool),
            delimiter=reader.delimiter,
            history=history,
            lists_products=lists_products,
        )
        report.columns |= schema.columns
        if has_layout:
            _report_layout(report, columns, {field.position: field.name for field in schema.fields}, history, reader)
        yield from table.entries(RowParser(reader.name, columns, schema, history, report, resolve_path))


def _choose_layout(reader: TableReader, history: History) -> Layout:
    """Return the layout that the header shows. A delta, which may have too few columns for that, has its source's."""
    layout = header_layout(reader.header, reader.options)
    if layout is PLAIN and history.is_delta and history.layout and not reader.options.layout:
        known = LAYOUTS[history.layout]
        if known.has_id_column([normalise_name(name) for name in reader.header]):
            return known
    return layout


def _report_layout(
    report: ListingReport, columns: ColumnMap, names: Mapping[int, str], history: History, reader: TableReader
) -> None:
    layout = columns.layout
    if layout is not PLAIN and not reader.options.layout:
        log.warning("%s is read as an export of %s", os.path.basename(reader.name), layout.title)
    left_out = [columns.header[position] for position in columns.layout_pictures if position not in columns.pictures]
    if left_out and reader.options.path_column:
        message = "%s: --path-column leaves out the pictures that are only in %s. To take them: --path-column ''"
        log.warning(message, os.path.basename(reader.name), ", ".join(left_out))
    report.layout = layout.name
    report.roles = {role: names[position] for role, position in columns.roles.items() if position in names}
    if not columns.ids:
        return
    report.roles["id"] = columns.header[columns.ids[0]]
    id_name = normalise_name(report.roles["id"])
    if history.layout:
        is_same_column = id_name == normalise_name(history.id_column or "")
        report.has_new_ids = not is_same_column or history.layout != layout.name
    else:
        is_plain_id = id_name == "id" or bool(reader.options.id_column)
        report.has_new_ids = not is_plain_id or layout.has_parent_rows


def _transposed(batches: Iterable[list[Row]], width: int) -> Iterator[ColumnBatch]:
    for batch in batches:
        rows = [cells for _, cells in batch if len(cells) == width or not has_excess_cells(cells, width)]
        if rows:
            yield list(zip(*rows, strict=False))
