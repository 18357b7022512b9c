"""Ready vectors with their metadata, from an .npz, Parquet, Arrow, a data frame or a dict of arrays.

Vectors are read in blocks, as often as they are needed, and never held whole.
"""

import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, Protocol

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from lookalike.errors import PictureError, SourceError
from lookalike.images.formats import extension, is_object
from lookalike.progress import log
from lookalike.sources import locations
from lookalike.sources.locations import open_binary
from lookalike.sources.tables.layouts import plain

MAX_DIMENSIONS = 65_536
PLURALS = {"ids": "id", "paths": "path", "labels": "label", "splits": "split", "roles": "role"}
_VECTOR_NAMES = ("vectors", "vector", "embeddings", "embedding")
_LONGEST_LIST = 32
_BLOCK_BYTES, _ROWS = 16 * 1024**2, 4096


class Arrays(Protocol):
    name: str
    scalars: dict[str, str]  # such as the fingerprint

    def blocks(self) -> Iterator[NDArray[Any]]:
        """(rows, dimensions) each, of any kind of number."""

    def records(self) -> Iterator[dict[str, Any]]:
        """All but the vector, for each row."""


def holds_vectors(source: Any) -> bool:
    if isinstance(source, str):
        if extension(source) == ".parquet":
            import pyarrow.parquet

            # If it cannot be read, reading it as a table says why.
            with suppress(OSError, ValueError, PictureError), open_binary(source) as file:
                return _vector_column(pyarrow.parquet.read_schema(file).names) is not None
        return extension(source) in (".npz", ".npy")
    if isinstance(source, np.ndarray):
        return source.ndim == 2 and source.dtype.kind == "f"
    if isinstance(source, Mapping):
        return "vectors" in source or "embeddings" in source
    return _vector_column(getattr(source, "column_names", getattr(source, "columns", ()))) is not None


def open_arrays(source: Any) -> Arrays:
    if isinstance(source, np.ndarray | Mapping):
        return _Numpy("the vectors", source if isinstance(source, Mapping) else {"vectors": source})
    if not isinstance(source, str) or extension(source) == ".parquet":
        return _Arrow(source)
    with reading(source):
        if extension(source) == ".npy" and is_object(source):
            raise SourceError(f"{source}: an .npy is read only from a disk. Download it, or save it as an .npz")
        if extension(source) == ".npy":
            return _Numpy(source, {"vectors": np.load(source, mmap_mode="r")})
        with open_binary(source) as file, zipfile.ZipFile(file) as archive:
            names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        return _Numpy(source, {name: _Member(source, name) for name in names})


def reading(name: str) -> AbstractContextManager[None]:
    return locations.reading(name, "plain arrays")


def unit_blocks(arrays: Arrays) -> Iterator[tuple[NDArray[np.float32], int]]:
    """Each block at unit length, with how many of its rows were not. Rows count from 0, as arrays' do."""
    start = 0
    with reading(arrays.name):
        for block in arrays.blocks():
            if block.ndim != 2 or block.dtype.kind not in "fiu" or not 0 < block.shape[1] <= MAX_DIMENSIONS:
                raise SourceError(f"{arrays.name}: `vectors` must be rows of 1 to {MAX_DIMENSIONS:,} numbers")
            with np.errstate(all="ignore"):
                lengths = np.sqrt(np.einsum("ij,ij->i", block, block, dtype=np.float64))
            if len(bad := np.flatnonzero(~np.isfinite(lengths) | (lengths == 0))):
                fault = "is zero" if lengths[bad[0]] == 0 else "holds NaN or infinity"
                raise SourceError(f"{arrays.name}: the vector in row {start + bad[0]:,}, counting from 0, {fault}")
            is_unit = block.dtype == np.float32 and np.abs(lengths - 1).max(initial=0) < 1e-6
            scaled = block if is_unit else block / np.where(np.abs(lengths - 1) < 1e-6, 1, lengths)[:, None]
            yield np.ascontiguousarray(scaled, "<f4"), int(np.count_nonzero(np.abs(lengths - 1) > 1e-2))
            start += len(block)


def _vector_column(names: Any) -> str | None:
    return next((name for wanted in _VECTOR_NAMES for name in names if plain(str(name)) == wanted), None)


def _wrong_width(name: str, widths: NDArray[Any], start: int, usual: int) -> SourceError:
    row = int(np.argmax(widths != usual))
    return SourceError(
        f"{name}: the vector in row {start + row:,}, counting from 0, has {widths[row]} numbers, not {usual}"
    )


class _Member:
    """An array in an .npz."""

    def __init__(self, path: str, name: str) -> None:
        self._path, self._name = path, f"{name}.npy"
        with self._opened():
            if self.dtype.hasobject:
                raise SourceError(
                    f"{path}: `{name}` holds Python objects, which are not safe to load. Save it with .astype(str), "
                    "or if it is the vectors, give them all one width"
                )

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        with open_binary(self._path) as stored, zipfile.ZipFile(stored) as archive, archive.open(self._name) as file:
            header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
            self.shape, self._is_fortran, self.dtype = header(file)
            yield file

    def pieces(self, rows: int) -> Iterator[NDArray[Any]]:
        with self._opened() as file:
            if not self.shape or (self._is_fortran and len(self.shape) > 1):
                whole = np.frombuffer(file.read(), self.dtype).reshape(self.shape, order="F")
                yield from _pieces(whole, rows) if self.shape else [whole]
                return
            for start in range(0, self.shape[0], rows):
                shape = (min(rows, self.shape[0] - start), *self.shape[1:])
                yield np.frombuffer(file.read(int(np.prod(shape)) * self.dtype.itemsize), self.dtype).reshape(shape)
            file.read(1)  # the archive compares its checksum at the end


def _pieces(values: Any, rows: int) -> Iterator[Any]:
    if isinstance(values, _Member):
        return values.pieces(rows)
    return (values[start : start + rows] for start in range(0, len(values), rows))


class _Numpy:
    def __init__(self, name: str, arrays: Mapping[str, Any]) -> None:
        def shape(values: Any) -> tuple[int, ...]:
            return tuple(getattr(values, "shape", (len(values),) if isinstance(values, list | tuple | range) else ()))

        self.name, column = name, _vector_column(arrays)
        if column is None or not shape(arrays[column]):
            raise SourceError(f"{name} has no array `vectors`, only {', '.join(arrays) or 'nothing'}")
        self._vectors, self._size = arrays[column], shape(arrays[column])[0]
        self._width = (
            shape(self._vectors)[1:]
            or (np.size(self._vectors[0]) if self._size and not isinstance(self._vectors, _Member) else 1,)
        )[0]
        others = {str(key): values for key, values in arrays.items() if key != column}
        if wide := [key for key, values in others.items() if np.prod(shape(values)[1:]) > _LONGEST_LIST]:
            log.warning("%s: left out %s, with too many numbers in a row to be metadata", name, ", ".join(wide))
        self._columns = {
            PLURALS.get(key, key): values for key, values in others.items() if shape(values) and key not in wide
        }
        self.scalars = {
            key: str(next(values.pieces(1)) if isinstance(values, _Member) else values)
            for key, values in others.items()
            if not shape(values)
        }
        for key, values in self._columns.items():
            if shape(values)[0] != self._size:
                raise SourceError(f"{name}: `{key}` has {shape(values)[0]:,} values for {self._size:,} vectors")

    def blocks(self) -> Iterator[NDArray[Any]]:
        rows = max(1, _BLOCK_BYTES // (4 * self._width or 1))
        for number, piece in enumerate(_pieces(self._vectors, rows)):
            if isinstance(piece, list | tuple) or getattr(piece, "dtype", None) == np.dtype(object):
                piece = list(piece)
                if ((widths := np.array(list(map(np.size, piece)))) != self._width).any():
                    raise _wrong_width(self.name, widths, number * rows, self._width)
            yield np.asarray(piece)

    def records(self) -> Iterator[dict[str, Any]]:
        with reading(self.name):
            columns = [map(_as_values, _pieces(values, _ROWS)) for values in self._columns.values()]
            for pieces in zip(*columns, strict=True) if columns else ():
                yield from (dict(zip(self._columns, row, strict=True)) for row in zip(*pieces, strict=True))
            yield from ({} for _ in range(0 if columns else self._size))


def _as_values(piece: Any) -> Any:
    """Narrow floats stay numpy's, so that they keep their short text."""
    if not isinstance(piece, np.ndarray):
        return list(piece)
    kind = piece.dtype.kind
    piece = np.strings.decode(piece, "utf-8") if kind == "S" else piece.astype("M8[s]") if kind == "M" else piece
    return piece if kind == "f" and piece.dtype != np.float64 else piece.tolist()


class _Arrow:
    def __init__(self, source: Any) -> None:
        import pyarrow
        import pyarrow.parquet

        self.name = source if isinstance(source, str) else "the vectors"
        with reading(self.name):
            self._table = None if isinstance(source, str) else pyarrow.table(source)
            if self._table is None:
                with open_binary(source) as file:
                    schema = pyarrow.parquet.read_schema(file)
        schema = schema if self._table is None else self._table.schema
        self._column = _vector_column(schema.names)
        self._others = [name for name in schema.names if name != self._column and not name.startswith("__index_level")]
        self.scalars = {os.fsdecode(key): os.fsdecode(value) for key, value in (schema.metadata or {}).items()}

    def _batches(self, columns: list[Any]) -> Iterator[Any]:
        import pyarrow.parquet

        if self._table is not None:
            yield from self._table.select(columns).to_batches(_ROWS)
            return
        with open_binary(self.name) as file:
            yield from pyarrow.parquet.ParquetFile(file, buffer_size=1024**2, pre_buffer=False).iter_batches(
                _ROWS, columns=columns
            )

    def blocks(self) -> Iterator[NDArray[Any]]:
        start, usual = 0, None
        for column in (batch.column(0) for batch in self._batches([self._column]) if len(batch)):
            if not hasattr(column, "value_lengths"):
                raise SourceError(f"{self.name}: `{self._column}` must hold lists of numbers, not {column.type}")
            widths = column.value_lengths().fill_null(0).to_numpy()
            usual = int(widths[0]) if usual is None else usual
            if (widths != usual).any():
                raise _wrong_width(self.name, widths, start, usual)
            yield column.flatten().to_numpy(zero_copy_only=False).reshape(len(column), usual)
            start += len(column)

    def records(self) -> Iterator[dict[str, Any]]:
        from lookalike.sources.tables.readers import arrow_records

        with reading(self.name):
            for record in arrow_records(self._batches(self._others)):
                yield {PLURALS.get(key, key): value for key, value in record.items()}
