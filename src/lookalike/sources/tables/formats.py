"""A reader for each table format. A new format is one function here, and one line in `TABLE_FORMATS`.

A reader returns `Rows` if the format is a grid of cells with a header somewhere near its top, and `Records` if each
value comes with its column's name. It infers no types. The file stays open until the rows have been read.
"""

import csv
import gzip
import io
import itertools
import json
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import IO, Any, NamedTuple

import numpy as np

from lookalike.errors import SourceError
from lookalike.images.formats import extension
from lookalike.sources.tables.cells import Cell, Row, as_cell
from lookalike.sources.tables.header import MAX_COLUMNS, MAX_HEADER_ROW, HeaderScore, find_header, normalise_name
from lookalike.sources.tables.options import TableOptions

MAX_LINE_LENGTH = 4 * 1024**2
MAX_COMPRESSION_RATIO = 100  # for a workbook that unpacks to over 100 MB. Real ones stay far below
_DELIMITERS = ",;\t|"  # of those that fit equally well, the first is taken
_SNIFFED_LENGTH = 100_000  # of a line, which keeps it under the csv module's limit for a cell
_SPREADSHEET_COLUMNS = 16_384  # a spreadsheet may write all of its columns, though they are empty
_ARROW_BATCH_ROWS = 256


class Rows(NamedTuple):
    """Numbered rows of cells, among them the header and any titles above it."""

    rows: Iterator[Row]
    delimiter: str = ""


class Records(NamedTuple):
    """Numbered mappings from a column's name to any Python value."""

    records: Iterator[tuple[int, Mapping[Any, Any]]]


def read_csv(file: IO[bytes], path: str, options: TableOptions) -> Rows:
    """Read delimited text, with the delimiter that gives the best header."""
    lines = _decode_lines(file, path, options)
    top = list(itertools.islice(lines, MAX_HEADER_ROW))

    def header_score(delimiter: str) -> HeaderScore:
        readers = (csv.reader([line[:_SNIFFED_LENGTH]], delimiter=delimiter, skipinitialspace=True) for line in top)
        return find_header([next(reader) for reader in readers], options).score

    delimiter = max(_DELIMITERS, key=header_score)
    return Rows(_split_lines(itertools.chain(top, lines), delimiter, path), delimiter)


def read_json_lines(file: IO[bytes], path: str, options: TableOptions) -> Records:
    """Read one JSON object from each line that is not blank."""
    return Records(_parse_json_lines(_decode_lines(file, path, options), path))


def read_parquet(file: IO[bytes], path: str, options: TableOptions) -> Records:
    """Read a Parquet file in batches."""
    import pyarrow.parquet

    batches = pyarrow.parquet.ParquetFile(file).iter_batches(_ARROW_BATCH_ROWS)
    return Records(enumerate(_arrow_records(batches), 1))


def read_xlsx(file: IO[bytes], path: str, options: TableOptions) -> Rows:
    """Read the sheet that the options name, else the one that lists pictures."""
    import openpyxl

    with zipfile.ZipFile(file) as archive:
        unpacked_size = sum(member.file_size for member in archive.infolist())
    packed_size = file.seek(0, io.SEEK_END)
    if unpacked_size > MAX_COMPRESSION_RATIO * max(packed_size, 1024**2):
        raise SourceError(f"{path} is over the limit of unpacking to {MAX_COMPRESSION_RATIO} times its size")
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions
        workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
    return Rows(_sheet_rows(_choose_sheet(workbook, path, options)))


class TableFormat(NamedTuple):
    """A kind of table file, known by its extension."""

    name: str
    extensions: tuple[str, ...]
    read: Callable[[IO[bytes], str, TableOptions], Rows | Records]
    may_be_gzipped: bool = False


TABLE_FORMATS = (
    TableFormat("CSV", (".csv", ".txt"), read_csv, may_be_gzipped=True),
    TableFormat("TSV", (".tsv",), read_csv, may_be_gzipped=True),
    TableFormat("JSON Lines", (".jsonl", ".ndjson"), read_json_lines, may_be_gzipped=True),
    TableFormat("Parquet", (".parquet",), read_parquet),
    TableFormat("xlsx", (".xlsx", ".xlsm"), read_xlsx),
)


def table_format(path: str) -> TableFormat | None:
    """Return the format that a file's name says it has, if it is a table's."""
    is_gzipped = extension(path) == ".gz"
    suffix = extension(path[: -len(".gz")] if is_gzipped else path)
    for candidate in TABLE_FORMATS:
        if suffix in candidate.extensions and (candidate.may_be_gzipped or not is_gzipped):
            return candidate
    return None


def is_table_name(path: str) -> bool:
    """Return whether the name has the extension of a table format."""
    return table_format(path) is not None


def _list_names(may_be_gzipped: bool) -> str:
    *others, last = (one.name for one in TABLE_FORMATS if one.may_be_gzipped == may_be_gzipped)
    return f"{', '.join(others)} and {last}"


TABLE_FORMAT_NAMES = f"{_list_names(may_be_gzipped=True)} (gzipped too), {_list_names(may_be_gzipped=False)}"


def read_in_memory(table: Any) -> Records:
    """Read a pandas, Polars or Arrow table, or any iterable of mappings or of pictures."""
    records: Iterable[Any]
    if hasattr(table, "itertuples"):
        records = _pandas_records(table)
    elif hasattr(table, "iter_rows"):
        records = table.iter_rows(named=True)
    elif hasattr(table, "to_batches"):
        records = _arrow_records(table.to_batches(_ARROW_BATCH_ROWS))
    else:
        records = (one if isinstance(one, Mapping) else {"path": one} for one in table)
    return Records(enumerate(records, 1))


def arrow_values(column: Any) -> list[Any]:
    """Return an Arrow array's values. 32-bit floats become numpy's, so that 19.99 keeps its short text."""
    import pyarrow

    values: list[Any] = column.to_pylist()
    if column.type == pyarrow.float32():
        return [None if value is None else np.float32(value) for value in values]
    return values


def _arrow_records(batches: Iterable[Any]) -> Iterator[Mapping[str, Any]]:
    for batch in batches:
        names = batch.schema.names
        for values in zip(*map(arrow_values, batch.columns), strict=True):
            yield dict(zip(names, values, strict=True))


def _pandas_records(frame: Any) -> Iterator[Mapping[Any, Any]]:
    if frame.index.name is not None and frame.index.name not in frame.columns:
        frame = frame.reset_index()
    names = list(frame.columns)
    for values in frame.itertuples(index=False, name=None):
        yield dict(zip(names, values, strict=True))


def _decode_lines(file: IO[bytes], path: str, options: TableOptions) -> Iterator[str]:
    """Yield the lines of a text file, gzipped or not, with their line ends and without byte-order marks."""
    unpacked: Any = gzip.GzipFile(fileobj=file) if extension(path) == ".gz" else file
    try:
        with io.TextIOWrapper(unpacked, options.encoding or "utf-8", newline="") as text:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_LENGTH), ""), 1):
                if len(line) >= MAX_LINE_LENGTH:
                    raise SourceError(f"{path}, line {number}: over the limit of 4 MB a line")
                yield line.lstrip("\ufeff")
    except UnicodeError:
        raise SourceError(
            f"{path} is not {options.encoding or 'UTF-8'} text. Save it as UTF-8, or name its "
            "encoding: --encoding cp1252 for Excel's Western CSV, --encoding utf-16 for its Unicode text"
        ) from None


def _split_lines(lines: Iterator[str], delimiter: str, path: str) -> Iterator[Row]:
    number = 0
    row_length = 0

    def bounded_lines() -> Iterator[str]:
        """Limit the length of a row, which goes on over many lines within quotes."""
        nonlocal row_length
        for line in lines:
            row_length += len(line)
            if row_length > MAX_LINE_LENGTH:
                raise csv.Error("over the limit of 4 MB a row")
            yield line

    try:
        for cells in csv.reader(bounded_lines(), delimiter=delimiter, skipinitialspace=True, strict=True):
            number += 1
            row_length = 0
            if len(cells) > MAX_COLUMNS:
                if len(cells) > _SPREADSHEET_COLUMNS or any(cells[MAX_COLUMNS:]):
                    raise SourceError(f"{path}, row {number}: over the limit of {MAX_COLUMNS:,} columns")
                del cells[MAX_COLUMNS:]
            yield number, list(map(str.strip, cells))
    except csv.Error as error:
        reason = "over the limit of 128 kB a cell" if "field limit" in str(error) else error
        raise SourceError(f"{path}, row {number + 1}: {reason}. A quote may be stray, or the file cut off") from None


def _parse_json_lines(lines: Iterator[str], path: str) -> Iterator[tuple[int, Mapping[Any, Any]]]:
    is_empty = True
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except RecursionError:
            raise SourceError(f"{path}, line {number}: not one JSON object (nested too deeply)") from None
        except ValueError as error:
            reason = getattr(error, "msg", error)
            raise SourceError(f"{path}, line {number}: not one JSON object ({reason})") from None
        if not isinstance(record, dict):
            raise SourceError(f"{path}, line {number}: not one JSON object")
        is_empty = False
        yield number, record
    if is_empty:  # a failed export must not pass for a shop with no products
        raise SourceError(f"{path} is empty")


def _choose_sheet(workbook: Any, path: str, options: TableOptions) -> Any:
    def lists_pictures(sheet: Any) -> bool:
        top = [cells for _, cells in itertools.islice(_sheet_rows(sheet), MAX_HEADER_ROW)]
        return find_header(top, options).score.has_picture_column

    if options.sheet:
        wanted = normalise_name(options.sheet)
        sheets = [sheet for sheet in workbook.worksheets if normalise_name(sheet.title) == wanted]
    else:
        sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    if not sheets:
        raise SourceError(f"{path} has no sheet {options.sheet!r}, only {', '.join(workbook.sheetnames)}")
    with_pictures = list(filter(lists_pictures, sheets))
    if len(with_pictures) > 1:
        titles = " and ".join(sheet.title for sheet in with_pictures)
        raise SourceError(f"{path}: the sheets {titles} list pictures. Choose with --sheet")
    return with_pictures[0] if with_pictures else sheets[0]


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # many programs write a wrong size
    for number, sheet_cells in enumerate(sheet.iter_rows(), 1):
        cells = list(map(_sheet_cell, sheet_cells))
        while cells and cells[-1] == "":
            cells.pop()
        yield number, cells


def _sheet_cell(cell: Any) -> Cell:
    if isinstance(cell.value, int) and re.fullmatch("00+", cell.number_format or ""):
        return f"{cell.value:0{len(cell.number_format)}}"  # a code that is shown with leading zeros
    return as_cell(cell.value)
