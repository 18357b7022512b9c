"""Each kind of table as a header and numbered rows of cells."""

import csv
import gzip
import io
import itertools
import json
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import IO, Any, TypeAlias

import numpy as np

from lookalike.errors import SourceError
from lookalike.images.formats import extension
from lookalike.sources.locations import open_binary, reading
from lookalike.sources.tables.cells import as_cell, is_picture
from lookalike.sources.tables.layouts import names_picture, plain
from lookalike.sources.tables.options import TableOptions
from lookalike.sources.tables.type_inference import Cell

Row: TypeAlias = tuple[int, Sequence[Cell]]
Keep: TypeAlias = Callable[[Any], str]  # writes a picture that is in memory, and gives its path

MAX_COLUMNS = 2_000
MAX_LINE = 4 * 1024**2
MAX_UNPACKING = 100  # times its size, for a workbook that unpacks to over 100 MB. Real ones stay far below
_SHEET_COLUMNS = 16_384  # a spreadsheet may write all of its own, though they are empty
HEADER_ROWS = 50  # the header is looked for this far down
_DELIMITED, _JSON_LINES = (".csv", ".tsv", ".txt"), (".jsonl", ".ndjson")
TABLE_KINDS = "CSV, TSV and JSON Lines (gzipped too), Parquet and xlsx"


def _kind(path: str) -> str:
    return extension(path[:-3] if extension(path) == ".gz" else path)


def is_table_name(path: str) -> bool:
    return _kind(path) in _DELIMITED + _JSON_LINES or extension(path) in (".parquet", ".xlsx", ".xlsm")


class Grid:
    """`header` is complete once the rows have been read, since each record may bring new columns."""

    def __init__(self, name: str, options: TableOptions, keep: Keep) -> None:
        self.name, self._options, self._keep = name, options, keep
        self.header: list[str] = []
        self.delimiter = ""

    def read_file(self) -> Iterator[Row]:
        kind = _kind(self.name)
        with reading(self.name), self._text_errors(), open_binary(self.name) as file:
            if kind in _DELIMITED:
                yield from self._delimited(self._lines(file))
            elif kind in _JSON_LINES:
                yield from self._records(self._json_lines(self._lines(file)))
            elif kind == ".parquet":
                yield from self._records(enumerate(_parquet_records(file), 1))
            else:
                yield from self._workbook(file)

    def read_records(self, records: Any) -> Iterator[Row]:
        """From a pandas, Polars or Arrow table, or any iterable of mappings or of pictures."""
        if hasattr(records, "itertuples"):
            frame = records
            if frame.index.name is not None and frame.index.name not in frame.columns:
                frame = frame.reset_index()
            records = (dict(zip(frame.columns, row, strict=True)) for row in frame.itertuples(False, None))
        elif hasattr(records, "iter_rows"):
            records = records.iter_rows(named=True)
        elif hasattr(records, "to_batches"):
            records = arrow_records(records.to_batches(256))
        numbered = ((n, one if isinstance(one, Mapping) else {"path": one}) for n, one in enumerate(records, 1))
        return self._records(numbered)

    @contextmanager
    def _text_errors(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise SourceError(
                f"{self.name} is not {self._options.encoding or 'UTF-8'} text. Save it as UTF-8, or name its "
                "encoding: --encoding cp1252 for Excel's Western CSV, --encoding utf-16 for its Unicode text"
            ) from None

    def _lines(self, stored: IO[bytes]) -> Iterator[str]:
        unpacked: Any = gzip.open(stored) if extension(self.name) == ".gz" else stored  # noqa: SIM115
        with io.TextIOWrapper(unpacked, self._options.encoding or "utf-8", newline="") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), ""), 1):
                if len(line) >= MAX_LINE:
                    raise SourceError(f"{self.name}, line {number}: over the limit of 4 MB a line")
                yield line.lstrip("\ufeff")

    def _delimited(self, lines: Iterator[str]) -> Iterator[Row]:
        top = list(itertools.islice(lines, HEADER_ROWS))

        def fitness(delimiter: str) -> tuple[bool, int]:
            split = [next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True)) for line in top]
            return self._find_header(split)[1]

        self.delimiter = max(",;\t|", key=fitness)
        return self._under_header(self._split(itertools.chain(top, lines)))

    def _split(self, lines: Iterator[str]) -> Iterator[Row]:
        number = length = 0

        def measured() -> Iterator[str]:
            """Within quotes, one row goes on over many lines."""
            nonlocal length
            for line in lines:
                if (length := length + len(line)) > MAX_LINE:
                    raise csv.Error("over the limit of 4 MB a row")
                yield line

        try:
            for cells in csv.reader(measured(), delimiter=self.delimiter, skipinitialspace=True, strict=True):
                number, length = number + 1, 0
                if len(cells) > MAX_COLUMNS:
                    if len(cells) > _SHEET_COLUMNS or any(cells[MAX_COLUMNS:]):
                        raise SourceError(f"{self.name}, row {number}: over the limit of {MAX_COLUMNS:,} columns")
                    del cells[MAX_COLUMNS:]
                yield number, list(map(str.strip, cells))
        except csv.Error as error:
            reason = "over the limit of 128 kB a cell" if "field limit" in str(error) else error
            raise SourceError(
                f"{self.name}, row {number + 1}: {reason}. A quote may be stray, or the file cut off"
            ) from None

    def _workbook(self, file: IO[bytes]) -> Iterator[Row]:
        import openpyxl

        with zipfile.ZipFile(file) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > MAX_UNPACKING * max(file.seek(0, io.SEEK_END), 1024**2):
            raise SourceError(f"{self.name} is over the limit of unpacking to {MAX_UNPACKING} times its size")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        with closing(book):
            wanted = self._options.sheet
            sheets = [
                sheet
                for sheet in book.worksheets
                if (plain(sheet.title) == plain(wanted) if wanted else sheet.sheet_state == "visible")
            ]
            if not sheets:
                raise SourceError(f"{self.name} has no sheet {wanted!r}, only {', '.join(book.sheetnames)}")
            tops = ([cells for _, cells in itertools.islice(_sheet_rows(sheet), HEADER_ROWS)] for sheet in sheets)
            fitting = [sheet for sheet, top in zip(sheets, tops, strict=True) if self._find_header(top)[1][0]]
            if len(fitting) > 1:
                titles = " and ".join(sheet.title for sheet in fitting)
                raise SourceError(f"{self.name}: the sheets {titles} list pictures. Choose with --sheet")
            yield from self._under_header(_sheet_rows((fitting or sheets)[0]))

    def _find_header(self, top: Sequence[Sequence[Cell]]) -> tuple[int, tuple[bool, int]]:
        """The header's place; whether it names the picture, and how many cells it has.

        It is the first row that names the picture's column, unless that is a title ("Photos") or a note
        ("Path: C:") and a wider one follows. Failing that it is the widest row, for the error to quote.
        """
        best = (0, (False, 0))
        for place, cells in enumerate(top):
            names = [str(cell) for cell in cells[:MAX_COLUMNS] if str(cell).strip()]
            fitness = any(names_picture(name, self._options) for name in names), len(names)
            if fitness > best[1]:
                best = place, fitness
            if fitness[0] and fitness[1] > 2:
                break
        return best

    def _under_header(self, rows: Iterator[Row]) -> Iterator[Row]:
        top = list(itertools.islice(rows, HEADER_ROWS))
        if not any(cell != "" for _, cells in top for cell in cells):
            raise SourceError(f"{self.name} is empty")
        place, _ = self._find_header([cells for _, cells in top])
        header = top[place][1]
        self._add_columns(map(str, header))
        for row in itertools.chain(top[place + 1 :], rows):
            if row[1] != header:  # exports that were joined repeat it
                yield row

    def _add_columns(self, names: Iterable[str]) -> None:
        self.header += (" ".join(name.split()) for name in names)
        if len(self.header) > MAX_COLUMNS:
            raise SourceError(f"{self.name} is over the limit of {MAX_COLUMNS:,} columns")

    def _json_lines(self, lines: Iterator[str]) -> Iterator[tuple[int, Mapping[Any, Any]]]:
        record = None
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                record = json.loads(line)
            except (ValueError, RecursionError) as error:
                reason = "nested too deeply" if isinstance(error, RecursionError) else getattr(error, "msg", error)
                raise SourceError(f"{self.name}, line {number}: not one JSON object ({reason})") from None
            if not isinstance(record, dict):
                raise SourceError(f"{self.name}, line {number}: not one JSON object")
            yield number, record
        if record is None:  # a failed export must not pass for a shop with no products
            raise SourceError(f"{self.name} is empty")

    def _records(self, records: Iterable[tuple[int, Mapping[Any, Any]]]) -> Iterator[Row]:
        places: dict[str, int] = {}
        columns: dict[Any, tuple[int, bool]] = {}  # a record's key: its place, and whether it holds pictures
        for number, record in records:
            for key in (key for key in record if key not in columns):
                place = places.setdefault(plain(str(key)), len(places))
                if place == len(self.header):
                    self._add_columns([str(key)])
                columns[key] = place, names_picture(str(key), self._options)
            cells: list[Cell] = [""] * len(self.header)
            try:
                for key, value in record.items():
                    place, holds_pictures = columns[key]
                    cells[place] = as_cell(self._located(value) if holds_pictures else value)
            except RecursionError:
                raise SourceError(f"{self.name}, row {number}: nested too deeply") from None
            yield number, cells

    def _located(self, value: Any) -> Any:
        if isinstance(value, Mapping):  # as Hugging Face's data sets store pictures
            value = value.get("bytes") or value.get("path")
        if isinstance(value, list | tuple):
            return [self._located(one) for one in value]
        return self._keep(value) if is_picture(value) else value


def _parquet_records(file: IO[bytes]) -> Iterator[Mapping[str, Any]]:
    import pyarrow.parquet

    return arrow_records(pyarrow.parquet.ParquetFile(file).iter_batches(256))


def arrow_records(batches: Iterable[Any]) -> Iterator[Mapping[str, Any]]:
    import pyarrow

    for batch in batches:
        narrow = [field.name for field in batch.schema if field.type == pyarrow.float32()]
        for record in batch.to_pylist():
            yield record | {name: np.float32(record[name]) for name in narrow if record[name] is not None}


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    def value(cell: Any) -> Cell:
        if isinstance(cell.value, int) and re.fullmatch("00+", cell.number_format or ""):
            return f"{cell.value:0{len(cell.number_format)}}"  # a code that is shown with leading zeros
        return as_cell(cell.value)

    sheet.reset_dimensions()  # many programs write a wrong size
    for number, cells in enumerate(sheet.iter_rows(), 1):
        row = [value(cell) for cell in cells]
        while row and row[-1] == "":
            row.pop()
        yield number, row
