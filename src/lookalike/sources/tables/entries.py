"""The one table reader: rows to entries with typed metadata.

A column's type is known only after its last value, and records can be read only once. So rows go to a
temporary file first, and memory stays flat.
"""

import functools
import itertools
import os
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import IO, Any

from lookalike.errors import SourceError, UsageError
from lookalike.filtering.conditions import Column
from lookalike.images.boxes import Box
from lookalike.progress import count, log
from lookalike.results import Skipped
from lookalike.sources.entries import Entry, Findings
from lookalike.sources.tables.layouts import Layout, plain
from lookalike.sources.tables.options import TableOptions
from lookalike.sources.tables.picture_paths import Locator, fill_template, split_pictures
from lookalike.sources.tables.readers import Grid, Keep, Row
from lookalike.sources.tables.type_inference import READINGS, Cell, Survey, as_text, converter, read_each_way

_CHUNK_ROWS, _CHUNK_BYTES = 2_000, 4 * 1024**2
_BOX = -1  # stands among the places for the four columns of a box, which are surveyed as one
_REMEMBERED = 500_000  # values, shared among the columns, that need not be parsed again


def read_table(
    table: str | Iterable[Any],
    options: TableOptions,
    findings: Findings,
    keep: Keep,
    earlier: Mapping[str, Column],
    is_delta: bool = False,
    beside_vectors: str | None = None,
    *,
    name: str = "records",
    locate: Callable[[str], str] | None = None,
) -> Iterator[Entry]:
    """Entries from a file's path or from records. A fault in the file is raised before the first entry.

    `earlier` are the columns that the source had: their spelling stays, and a delta must fit their types.
    `beside_vectors` names the file of ready vectors whose records these are. They need no picture.
    `name` is what messages call other records, and `locate` turns a cell into a location.
    """
    are_vectors = bool(beside_vectors)
    grid = Grid(table if isinstance(table, str) else beside_vectors or name, options, keep)
    root = options.root or (os.path.dirname(table) if isinstance(table, str) else os.getcwd())
    with tempfile.TemporaryFile() as spool:
        rows = grid.read_file() if isinstance(table, str) else grid.read_records(table)
        filled = (row for row in rows if are_vectors or row[1].count("") < len(row[1]))
        _spool(filled, spool)
        if not grid.header:
            return
        layout = Layout.of(grid.name, grid.header, options, needs_pictures=not are_vectors)
        spelling = {plain(name): name for name in earlier}
        names = {place: spelling.get(plain(grid.header[place]), grid.header[place]) for place in layout.metadata}
        types = _settle_types(
            grid, layout, spool, options, are_vectors, {n: earlier.get(name) for n, name in names.items()}
        )
        read_box = functools.partial(_box, types[_BOX][0].reading)
        for place, column in names.items():
            findings.columns[column] = _fit(grid.name, column, types[place], earlier.get(column), is_delta)
        readers = [(n, name, converter(findings.columns[name], _REMEMBERED // len(names))) for n, name in names.items()]
        yield from _entries(grid, layout, spool, readers, read_box, locate or Locator(root), findings, are_vectors)


def _spool(rows: Iterator[Row], spool: IO[bytes]) -> None:
    """In chunks of bounded weight, so that long rows never gather in memory."""
    chunk, weight = [], 0
    for row in map(pickle.dumps, rows):
        chunk.append(row)
        if (weight := weight + len(row)) > _CHUNK_BYTES or len(chunk) == _CHUNK_ROWS:
            pickle.dump(chunk, spool)
            chunk, weight = [], 0
    pickle.dump(chunk, spool)


def _chunks(spool: IO[bytes], width: int) -> Iterator[list[Row]]:
    """The rows again, short ones padded."""
    end = spool.seek(0, os.SEEK_END)
    spool.seek(0)
    while spool.tell() < end:
        chunk: Iterator[Row] = map(pickle.loads, pickle.load(spool))
        yield [(n, cells if len(cells) >= width else [*cells, *[""] * (width - len(cells))]) for n, cells in chunk]


def _is_too_long(cells: Sequence[Cell], width: int) -> bool:
    return len(cells) > width and any(cell != "" for cell in cells[width:])


def _settle_types(
    grid: Grid,
    layout: Layout,
    spool: IO[bytes],
    options: TableOptions,
    are_vectors: bool,
    earlier: Mapping[int, Column | None],
) -> dict[int, tuple[Column, Survey]]:
    memory = _REMEMBERED // len(grid.header)
    surveys = {place: Survey(() if place in layout.always_text else READINGS, memory) for place in layout.metadata}
    corners, width = Survey(("point", "comma"), memory), len(grid.header)
    naming = layout.pictures or [part for part in layout.template if isinstance(part, int)]
    for chunk in _chunks(spool, width):
        whole = [  # a row of units or of totals names no picture, and has no say
            cells
            for _, cells in chunk
            if (are_vectors or any(cells[place] != "" for place in naming)) and not _is_too_long(cells, width)
        ]
        for place, survey in surveys.items():
            survey.see([cells[place] for cells in whole])
        corners.see(cell for cells in whole for place in layout.box if _readings_of(cell := cells[place]))
    surveys[_BOX] = corners

    # A table is written in one locale, so a column with no doubt speaks for the others.
    certain = {survey.readings[0] for survey in surveys.values() if len(survey.readings) == 1}
    types = {}
    for place, survey in surveys.items():
        agreed = certain.intersection(survey.readings)
        before = earlier.get(place)
        plain_point = grid.delimiter != ";" and "," not in str(survey.ambiguous)
        hints = [
            options.decimal,
            options.date_order,
            agreed.pop() if len(agreed) == 1 else None,
            before.reading if before else None,
            "point" if plain_point and survey.ambiguous else None,
        ]
        types[place] = Column("list") if place in layout.lists else survey.settle(hints), survey
    return types


def _fit(table: str, name: str, found: tuple[Column, Survey], before: Column | None, is_delta: bool) -> Column:
    """The column's type, given what the source's other rows already hold."""
    column, survey = found
    if column.why_text and survey.readings:
        log.warning("%s: %s is kept as text, since %s", table, name, column.why_text)
    if before and is_delta and before.type in ("text", "list") and column.type != "list":
        return before
    if before and before.type != "text" and survey.readings and not (survey.has_values or survey.has_lists):
        return before  # no values today
    if before and is_delta and column.type not in (before.type, "list"):
        reason = column.why_text or f"this table's values are {column.type}"
        raise SourceError(f"{table}: {name} is a {before.type} column in this source, but {reason}")
    if before and before.type != "text" and column.why_text and not survey.readings:
        log.warning("%s: %s was a %s column, and is now text, since %s", table, name, before.type, column.why_text)
    return column


def _entries(
    grid: Grid,
    layout: Layout,
    spool: IO[bytes],
    readers: Sequence[tuple[int, str, Callable[[Cell], Any]]],
    read_box: Callable[[list[Cell]], str],
    locate: Callable[[str], str],
    findings: Findings,
    are_vectors: bool,
) -> Iterator[Entry]:
    width = len(grid.header)
    nameless = [place for place, name in enumerate(grid.header) if not name]
    rows_with_nameless_values, first_of_them = 0, 0
    for row, cells in itertools.chain.from_iterable(_chunks(spool, width)):
        if layout.template:
            written = fill_template(layout.template, cells)
        else:
            written = [one for place in layout.pictures for one in split_pictures(cells[place])]
        locations = list(map(locate, written))
        product = "" if layout.id is None else as_text(cells[layout.id])
        locations = locations or [""] * bool(are_vectors and product)
        try:
            if _is_too_long(cells, width):
                raise UsageError(f"{len(cells)} cells under {width} headers: a value may lack its quotes")
            if not locations:
                raise UsageError("it has neither an id nor a path" if are_vectors else "no picture is named")
            box = read_box([cells[place] for place in layout.box]) if layout.box else ""
        except UsageError as error:
            findings.skipped.append(Skipped(locations[0] if locations else "", str(error), grid.name, row))
            findings.skipped_ids.update([product] if product else locations[:1])
            continue
        if nameless and any(cells[place] != "" for place in nameless):
            rows_with_nameless_values += 1
            first_of_them = first_of_them or row

        metadata = {
            name: value
            for place, name, read in readers
            if (cell := cells[place]) != "" and (value := read(cell)) is not None
        }
        text = "" if layout.text is None else cells[layout.text]
        captions = tuple(map(as_text, text)) if isinstance(text, tuple) else (str(text),) if text != "" else ()
        for location in locations:
            yield Entry(product or locations[0], location, metadata, box, captions, row)
    if rows_with_nameless_values:
        rows = count(rows_with_nameless_values, "row")
        log.warning("%s: values under no header were left out in %s, from row %d", grid.name, rows, first_of_them)


def _readings_of(cell: Cell) -> dict[str, Any]:
    """What a corner is with a decimal point, and with a decimal comma."""
    if isinstance(cell, str) and cell.isdecimal():
        return {}  # it says nothing of the table's spelling, and nearly all are such
    return read_each_way(cell, ("point", "comma"))


def _box(decimal: str | None, cells: list[Cell]) -> str:
    if all(cell == "" for cell in cells):
        return ""
    corners = []
    for cell in cells:
        readings = _readings_of(cell)
        if decimal not in readings and len(set(readings.values())) > 1:
            meanings = " or ".join(map(str, readings.values()))
            raise UsageError(f"the box's {cell!r} may be {meanings}. Give --decimal point or --decimal comma")
        corners.append(readings.get(decimal or "", next(iter(readings.values()), cell)))
    return str(Box.of(corners))
