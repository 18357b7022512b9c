"""Recognise, open and list ready vectors: an .npz, an .npy, Parquet, Arrow, a data frame, a matrix or a dict.

Every command that takes ready vectors comes through here.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lookalike.errors import PictureError, SourceError
from lookalike.filtering.columns import Column
from lookalike.images.formats import extension, is_object
from lookalike.sources.entries import Entry, ListingReport
from lookalike.sources.exported_variants import VARIANTS_COLUMN, decode_variants
from lookalike.sources.locations import open_binary
from lookalike.sources.tables.cells import as_cell, discard_picture
from lookalike.sources.tables.entries import list_rows, path_resolver
from lookalike.sources.tables.formats import is_table_name
from lookalike.sources.tables.header import normalise_name
from lookalike.sources.tables.layouts import BOX_COLUMNS
from lookalike.sources.tables.options import TableOptions
from lookalike.sources.tables.picture_paths import PathResolver
from lookalike.sources.tables.readers import TableReader
from lookalike.sources.vector_readers import IN_MEMORY, ArrowReader, NumpyReader, VectorReader, vector_column

BOXES = "boxes"  # a column with all four corners, as text or as numbers
_ROUNDING = 1e-6  # a vector whose length is this close to 1 keeps its bytes
_NOTICEABLE = 1e-2  # one whose length is further from 1 than this was not meant to have unit length


class UnitBlock(NamedTuple):
    """Some rows of vectors, scaled to unit length."""

    vectors: NDArray[np.float32]
    rescaled: int  # how many of them had another length


def holds_vectors(source: Any) -> bool:
    """Return whether a file, given by its path, or an object in memory has ready vectors."""
    if isinstance(source, str):
        if extension(source) == ".parquet":
            return vector_column(_parquet_columns(source)) is not None
        return extension(source) in (".npz", ".npy")
    if isinstance(source, np.ndarray):
        return source.ndim == 2 and source.dtype.kind == "f"
    if isinstance(source, Mapping):  # with any other key, it is one record
        return "vectors" in source or "embeddings" in source
    names = source.column_names if hasattr(source, "column_names") else getattr(source, "columns", ())
    return vector_column(names) is not None


def _parquet_columns(path: str) -> list[str]:
    import pyarrow.parquet

    try:
        with open_binary(path) as file:
            return list(pyarrow.parquet.read_schema(file).names)
    except (OSError, ValueError, NotImplementedError, PictureError):  # reading it as a table says why
        return []


def is_ready_vectors(source: Any, options: TableOptions) -> bool:
    """Return whether a source's vectors are used. A table's are not if an option names its pictures, to be embedded."""
    is_table = is_table_name(source) if isinstance(source, str) else hasattr(source, "columns")
    if is_table and (options.path_column or options.path_template):
        return False
    return holds_vectors(source)


def open_vectors(source: Any) -> VectorReader:
    """Return the reader for a source that holds vectors."""
    if isinstance(source, Mapping):
        return NumpyReader(IN_MEMORY, source)
    if isinstance(source, np.ndarray):
        return NumpyReader(IN_MEMORY, {"vectors": source})
    if not isinstance(source, str) or extension(source) == ".parquet":
        return ArrowReader(source)
    if extension(source) != ".npy":
        return NumpyReader.from_npz(source)
    if is_object(source):
        raise SourceError(f"{source}: an .npy is read only from a disk. Download it, or save it as an .npz")
    return NumpyReader.from_npy(source)


def unit_blocks(reader: VectorReader) -> Iterator[UnitBlock]:
    """Yield the vectors as float32 of unit length. A zero, NaN or infinite one is refused by its row."""
    start = 0
    for block in reader.blocks():
        with np.errstate(all="ignore"):
            lengths = np.sqrt(np.einsum("ij,ij->i", block, block, dtype=np.float64, casting="same_kind"))
        bad_rows = np.flatnonzero(~np.isfinite(lengths) | (lengths == 0))
        if len(bad_rows):
            fault = "is zero" if lengths[bad_rows[0]] == 0 else "holds NaN or infinity"
            raise SourceError(f"{reader.name}: the vector in row {start + bad_rows[0]:,}, counting from 0, {fault}")
        deviations = np.abs(lengths - 1)
        is_unit = deviations < _ROUNDING
        scaled = block if is_unit.all() else block / np.where(is_unit, 1, lengths)[:, None]
        yield UnitBlock(np.ascontiguousarray(scaled, "<f4"), int(np.count_nonzero(deviations > _NOTICEABLE)))
        start += len(block)


def has_ids(reader: VectorReader, options: TableOptions) -> bool:
    """Return whether the rows have ids, or paths to serve as ids. If not, a row's id is its number from 0."""
    naming = {"id", "path", *map(normalise_name, options.path_column)}
    if options.id_column:
        naming.add(normalise_name(options.id_column))
    return bool(options.path_template) or any(normalise_name(name) in naming for name in reader.column_names)


def vector_path_resolver(reader: VectorReader, options: TableOptions) -> PathResolver:
    """Return the resolver for the paths beside the vectors, which are relative to their file as a table's are."""
    return path_resolver(None if reader.name == IN_MEMORY else reader.name, options)


def box_corners(box: Any) -> Sequence[Any]:
    """Return the corners in a value of the column `boxes`, or none if it is empty."""
    cell = as_cell(box)
    if isinstance(cell, tuple):
        return cell
    return str(cell).split(",") if cell != "" else []


def list_vectors(
    reader: VectorReader,
    options: TableOptions,
    report: ListingReport,
    *,
    known_columns: Mapping[str, Column] | None = None,
    is_delta: bool = False,
) -> Iterator[Entry]:
    """Yield one entry for each vector, with its row counted from 1. A row that cannot be used is an error."""
    variant_cells: dict[int | None, Any] = {}  # by row, from 1
    entries = list_rows(
        TableReader(_table_records(reader, options, variant_cells), options, discard_picture, name=reader.name),
        report,
        resolve_path=vector_path_resolver(reader, options),
        needs_pictures=False,
        known_columns=known_columns,
        is_delta=is_delta,
    )
    previous_row = None
    for entry in entries:
        if entry.row != previous_row:  # of a row that names several pictures, the vector is the first's
            yield _with_variants(reader, entry, variant_cells.pop(entry.row, None), report)
        previous_row = entry.row
    if report.skipped:
        first = report.skipped[0]
        raise row_error(reader, (first.row or 1) - 1, first.reason)


def row_error(reader: VectorReader, row: int, reason: str) -> SourceError:
    """Return the error for a row, counted from 0, whose columns cannot be used."""
    return SourceError(f"{reader.name}: row {row:,}, counting from 0: {reason}")


def _with_variants(reader: VectorReader, entry: Entry, cell: Any, report: ListingReport) -> Entry:
    try:
        return entry._replace(variants=decode_variants(cell, report.columns)) if cell else entry
    except (ValueError, RecursionError):
        raise row_error(reader, (entry.row or 1) - 1, f"`{VARIANTS_COLUMN}` is not as `export` writes it") from None


def _table_records(
    reader: VectorReader, options: TableOptions, variant_cells: dict[int | None, Any]
) -> Iterator[dict[str, Any]]:
    needs_ids = not has_ids(reader, options)
    for number, record in enumerate(reader.records()):
        record.update(zip(BOX_COLUMNS, box_corners(record.pop(BOXES, None)), strict=False))
        if cell := record.pop(VARIANTS_COLUMN, None):
            variant_cells[number + 1] = cell
        if needs_ids:
            record["id"] = number
        yield record
