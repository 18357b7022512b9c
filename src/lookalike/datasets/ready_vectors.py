"""Read the ids, paths, boxes and metadata of ready vectors as a dataset's columns.

They get the roles and the types that `index` gives them. But they are parsed a column at a time and each distinct
value once, so that a large gallery takes little time and little memory beside its vectors.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lookalike.datasets.columns import Texts, label_text, object_array
from lookalike.errors import UsageError
from lookalike.sources.tables.cells import Cell, as_cell, as_picture_cell, as_text, discard_picture
from lookalike.sources.tables.column_map import ColumnMap, map_columns
from lookalike.sources.tables.fields import Field
from lookalike.sources.tables.header import is_picture_column, normalise_name
from lookalike.sources.tables.layouts import BOX_COLUMNS
from lookalike.sources.tables.options import TableOptions
from lookalike.sources.tables.picture_paths import PathResolver, picture_paths
from lookalike.sources.tables.schema import Schema, infer_schema
from lookalike.sources.vector_readers import VectorReader
from lookalike.sources.vectors import BOXES, box_corners, has_ids, row_error, vector_path_resolver


class VectorColumns(NamedTuple):
    """All that ready vectors have besides the vectors."""

    ids: Texts
    locations: Texts
    boxes: Texts
    metadata: dict[str, Texts]


def read_vector_columns(reader: VectorReader, options: TableOptions) -> VectorColumns:
    """Read the columns beside the vectors. Rows may share an id, or lack one."""
    header, columns = _read_cells(reader, options)
    column_map = map_columns(reader.name, header, options, needs_pictures=False)
    schema = infer_schema(reader.name, column_map, [columns], options, rows=reader.size)
    size = reader.size

    locations = np.full(size, "", object)
    if column_map.pictures:
        locations = object_array(_locations(columns, column_map, vector_path_resolver(reader, options)), size)
    boxes = np.full(size, "", object)
    if column_map.box:
        boxes = object_array(_boxes(reader, [columns[position] for position in column_map.box], schema), size)
    if not has_ids(reader, options):
        ids = object_array(map(str, range(size)), size)
    elif not column_map.ids:
        ids = locations
    else:
        ids = object_array(map(as_text, columns[column_map.ids[0]]), size)
        ids = np.where(ids == "", locations, ids)
    metadata = {field.name: _parse_column(field, columns[field.position]) for field in schema.fields}
    return VectorColumns(ids, locations, boxes, metadata)


def _read_cells(reader: VectorReader, options: TableOptions) -> tuple[list[str], list[list[Cell]]]:
    """Return a header and its columns of cells, with four columns in the place of `boxes`."""
    by_name: dict[str, list[Cell]] = {name: [] for name in reader.column_names}
    picture_cell = functools.partial(as_picture_cell, save_picture=discard_picture)
    shared: dict[Cell, Cell] = {}  # so that equal cells are one object
    for batch in reader.column_batches():
        for name, values in zip(reader.column_names, batch, strict=True):
            convert = picture_cell if is_picture_column(name, options) else as_cell
            by_name[name] += [shared.setdefault(cell, cell) for cell in map(convert, values)]

    boxes = by_name.pop(BOXES, [])
    if any(map(box_corners, boxes)):
        for number, name in enumerate(BOX_COLUMNS):
            by_name[name] = [_corner(box, number) for box in boxes]

    # As in records, the spellings of one name are one column, with the first spelling and the last values.
    header: dict[str, str] = {}
    columns: dict[str, list[Cell]] = {}
    for name, cells in by_name.items():
        header.setdefault(normalise_name(name), " ".join(name.split()))
        columns[normalise_name(name)] = cells
    return list(header.values()), list(columns.values())


def _corner(box: Cell, number: int) -> Cell:
    corners = box_corners(box)
    return as_cell(corners[number]) if number < len(corners) else ""


def _locations(columns: Sequence[Sequence[Cell]], column_map: ColumnMap, resolve_path: PathResolver) -> Iterator[str]:
    for cells in zip(*columns, strict=True):
        paths = picture_paths(column_map, cells)
        yield resolve_path(paths[0]) if paths else ""


def _boxes(reader: VectorReader, corner_columns: Sequence[Sequence[Cell]], schema: Schema) -> Iterator[str]:
    for row, corners in enumerate(zip(*corner_columns, strict=True)):
        try:
            yield schema.parse_box(corners)
        except UsageError as error:
            raise row_error(reader, row, str(error)) from None


def _parse_column(field: Field, cells: Sequence[Cell]) -> Texts:
    @functools.cache
    def parse(cell: Cell) -> str:
        return "" if cell == "" else label_text(field.parse(cell))

    return object_array(map(parse, cells), len(cells))
