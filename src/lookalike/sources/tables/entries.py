"""List a table's rows as entries with typed metadata.

A column's type is known only after its last value, and records can be read only once. So the rows are spooled, read
once to infer the schema, and read again to be parsed.
"""

import itertools
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from lookalike.errors import UsageError
from lookalike.filtering.columns import Column
from lookalike.progress import count, log
from lookalike.sources.entries import Entry, ListingReport
from lookalike.sources.tables.cells import Cell, Row, SavePicture, as_text, discard_picture
from lookalike.sources.tables.column_map import ColumnMap, History, map_columns
from lookalike.sources.tables.header import header_layout, normalise_name
from lookalike.sources.tables.layouts import LAYOUTS, PLAIN, Layout
from lookalike.sources.tables.options import TableOptions
from lookalike.sources.tables.picture_paths import PathResolver
from lookalike.sources.tables.product_rows import ProductRows
from lookalike.sources.tables.products import NO_PICTURE, ProductParser
from lookalike.sources.tables.readers import TableReader
from lookalike.sources.tables.rows import RowParser, first_value, has_excess_cells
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
        table: _ProductTable | _PlainTable
        if layout.has_variant_rows:
            table = _ProductTable(spool, columns)
        else:
            table = _PlainTable(spool, columns, history, needs_pictures=needs_pictures, has_variants=lists_products)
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


class _ProductTable:
    """A shop's export in which a product has several rows."""

    def __init__(self, spool: Spool, columns: ColumnMap) -> None:
        self._spool = spool
        self._product_rows = ProductRows(columns)

    def usable_rows(self) -> Iterator[list[Row]]:
        for batch in self._spool.batches():
            self._product_rows.add(batch)
            yield batch

    def entries(self, parser: RowParser) -> Iterator[Entry]:
        products = ProductParser(parser)
        for indices in self._product_rows:
            yield from products.entries(self._spool.rows_at(indices))


class _PlainTable:
    """A table each of whose rows is complete. With `has_variants`, a row needs no picture if its id has one."""

    def __init__(
        self, spool: Spool, columns: ColumnMap, history: History, *, needs_pictures: bool, has_variants: bool
    ) -> None:
        self._spool = spool
        self._columns = columns
        self._needs_pictures = needs_pictures
        self._has_variants = has_variants and bool(columns.ids) and columns.layout.has_unique_ids
        self._is_update = has_variants and history.is_delta
        self._inherits = self._has_variants and not history.is_delta
        self._variant_ids: set[int] = set()  # the hashes of those that have rows with a picture and rows without
        self._id_counts: Counter[str] = Counter()

    def usable_rows(self) -> Iterator[list[Row]]:
        """Yield the rows that tell the columns' types, which those of units or of totals do not."""
        if not self._needs_pictures or self._is_update:
            yield from self._spool.batches()
            return
        ids_without_picture: set[int] = set()
        for batch in self._spool.batches():
            usable = [row for row in batch if self._has_picture(row)]
            if self._has_variants and len(usable) < len(batch):
                ids_without_picture.update(self._id_hash(row) for row in batch if not self._has_picture(row))
            yield usable
        ids_without_picture.discard(hash(""))
        if not ids_without_picture:
            return
        for batch in self._spool.batches():
            self._variant_ids |= ids_without_picture.intersection(map(self._id_hash, filter(self._has_picture, batch)))
        for batch in self._spool.batches() if self._variant_ids else ():
            yield [row for row in batch if not self._has_picture(row) and self._id_hash(row) in self._variant_ids]

    def _has_picture(self, row: Row) -> bool:
        return first_value(row[1], self._columns.pictures) != ""

    def _id_hash(self, row: Row) -> int:
        return hash(as_text(first_value(row[1], self._columns.ids)))

    def entries(self, parser: RowParser) -> Iterator[Entry]:
        columns = self._columns
        width = len(columns.header)
        unnamed_columns = [position for position, name in enumerate(columns.header) if not name]
        rows_with_unnamed_values = 0
        first_such_row = 0
        has_own_sku = self._has_variants and columns.roles.get("sku", columns.ids[0]) != columns.ids[0]
        id_names = {field.name for field in parser.schema.fields if field.position in columns.ids}
        previous_id = ""
        previous_metadata: dict[str, Any] = {}
        for row in itertools.chain.from_iterable(self._spool.batches()):
            number, cells = row
            if len(cells) > width and parser.skip_if_too_long(row):
                continue
            locations = parser.locations(cells)
            item_id = self._unique(parser.id(cells)) or (locations[0] if locations else "")
            try:
                box = self._box(parser, cells) if columns.box else ""
                if not locations:
                    self._check_row_without_picture(item_id)
            except UsageError as error:
                parser.skip(number, str(error), item_id, locations[0] if locations else "")
                continue
            if unnamed_columns and first_value(cells, unnamed_columns) != "":
                rows_with_unnamed_values += 1
                first_such_row = first_such_row or number
            metadata = parser.values(row)
            if parser.has_options:
                metadata |= parser.options(cells, cells)
            if item_id == previous_id and metadata.keys() <= id_names and locations and self._inherits and not box:
                metadata = previous_metadata  # the row only names one more picture
            previous_id, previous_metadata = item_id, metadata
            captions = () if columns.caption is None else parser.captions(cells)
            sku = parser.sku(cells) if has_own_sku else ""
            for location in locations:
                yield Entry(item_id, location, metadata, box, captions, number, (), sku)
            if not locations:
                yield Entry(item_id, "", metadata, box, captions, number, (), sku, has_picture=not self._needs_pictures)
        if rows_with_unnamed_values:
            message = "%s: values under no header were left out in %s, from row %d"
            log.warning(message, parser.table_name, count(rows_with_unnamed_values, "row"), first_such_row)

    def _unique(self, item_id: str) -> str:
        if self._columns.layout.has_unique_ids or not item_id:
            return item_id
        self._id_counts[item_id] += 1
        return f"{item_id} ({self._id_counts[item_id]})" if self._id_counts[item_id] > 1 else item_id

    def _box(self, parser: RowParser, cells: Sequence[Cell]) -> str:
        return parser.schema.parse_box([cells[position] for position in self._columns.box])

    def _check_row_without_picture(self, item_id: str) -> None:
        if not self._needs_pictures:
            if not item_id:
                raise UsageError("it has neither an id nor a path")
        elif not item_id or not (self._is_update or hash(item_id) in self._variant_ids):
            raise UsageError(NO_PICTURE if self._columns.pictures else "it has no id")
