"""Split delimited text into rows of cells."""

import csv
import itertools
import re
from collections.abc import Iterator

from lookalike.errors import SourceError
from lookalike.sources.tables.cells import Row
from lookalike.sources.tables.header import MAX_COLUMNS, MAX_HEADER_ROW, find_header, header_layout
from lookalike.sources.tables.layouts import PLAIN
from lookalike.sources.tables.options import TableOptions
from lookalike.sources.tables.text_files import MAX_LINE_LENGTH

_DELIMITERS = ",;\t|"  # of those that fit equally well, the first is taken
_MAX_CELL_LENGTH = 128 * 1024
_SNIFFED_LENGTH = 100_000  # of a line, which keeps it under the csv module's limit for a cell
_SPREADSHEET_COLUMNS = 16_384  # a spreadsheet may write all of its columns, though they are empty
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*+)"')
_OPEN_CELL = re.compile(r'"(?:[^"]|"")*+')
_WITHIN_QUOTES = re.compile(r'(?:[^"]|"")*+')


def split_delimited(lines: Iterator[str], path: str, options: TableOptions) -> tuple[Iterator[Row], str]:
    """Return the rows, and the delimiter that gives the best header."""
    top = list(itertools.islice(lines, MAX_HEADER_ROW))

    def top_rows(delimiter: str) -> list[list[str]]:
        return [next(csv.reader([line[:_SNIFFED_LENGTH]], delimiter=delimiter, skipinitialspace=True)) for line in top]

    delimiter = max(_DELIMITERS, key=lambda delimiter: find_header(top_rows(delimiter), options).score)
    rows = top_rows(delimiter)
    header = rows[find_header(rows, options).position] if rows else []
    layout = header_layout(header, options)
    all_lines = itertools.chain(top, lines)
    if delimiter == "\t" and not layout.quotes_cells:
        return _split_at_tabs(all_lines, len(header), path), delimiter
    # A shop's descriptions may have pictures written into their HTML.
    max_cell_length = _MAX_CELL_LENGTH if layout is PLAIN else MAX_LINE_LENGTH
    return _split_lines(all_lines, delimiter, max_cell_length, path), delimiter


def _split_lines(lines: Iterator[str], delimiter: str, max_cell_length: int, path: str) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))  # which the whole process shares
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
            if row_length > max_cell_length and max(map(len, cells)) > max_cell_length:
                raise csv.Error("over the limit of 128 kB a cell")
            number += 1
            row_length = 0
            yield number, _stripped(cells, number, path)
    except csv.Error as error:
        raise SourceError(f"{path}, row {number + 1}: {error}. A quote may be stray, or the file cut off") from None


def _split_at_tabs(lines: Iterator[str], width: int, path: str) -> Iterator[Row]:
    """Split lines in which a quote is an ordinary character, unless a spreadsheet has quoted a whole cell."""
    for number, line in enumerate(_join_quoted_lines(lines, width), 1):
        cells = line.split("\t")
        if '"' in line:
            cells = _unquoted(cells, width)
        yield number, _stripped(cells, number, path)


def _join_quoted_lines(lines: Iterator[str], width: int) -> Iterator[str]:
    """Join a line that ends within quotes to the next, unless the two have more cells than a row."""
    parts: list[str] = []
    tabs = 0
    length = 0
    for line in lines:
        if parts and (tabs + line.count("\t") >= width or length > MAX_LINE_LENGTH):
            yield "".join(parts)
            parts = []
        if not parts:
            tabs = length = 0
        _, tab, last_cell = line.rpartition("\t")
        ends_within_quotes = (_WITHIN_QUOTES if parts and not tab else _OPEN_CELL).fullmatch(last_cell)
        parts.append(line)
        tabs += line.count("\t")
        length += len(line)
        if not ends_within_quotes:
            yield "".join(parts)
            parts = []
    if parts:
        yield "".join(parts)


def _unquoted(cells: list[str], width: int) -> list[str]:
    if len(cells) > width:  # a quoted cell may hold tabs
        cells = re.findall(r'(?:^|\t)("(?:[^"]|"")*+"(?=\t|\s*$)|[^\t]*)', "\t".join(cells))
    matches = (_QUOTED_CELL.fullmatch(cell.strip()) for cell in cells)
    return [match[1].replace('""', '"') if match else cell for match, cell in zip(matches, cells, strict=True)]


def _stripped(cells: list[str], number: int, path: str) -> list[str]:
    if len(cells) > MAX_COLUMNS:
        if len(cells) > _SPREADSHEET_COLUMNS or any(map(str.strip, cells[MAX_COLUMNS:])):
            raise SourceError(f"{path}, row {number}: over the limit of {MAX_COLUMNS:,} columns")
        del cells[MAX_COLUMNS:]
    return list(map(str.strip, cells))
