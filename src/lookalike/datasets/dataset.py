"""A table, a folder or ready vectors as a dataset: pictures with labels, captions, splits and roles."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lookalike.datasets import pairs
from lookalike.errors import SourceError, suggestion
from lookalike.images.formats import extension, is_object
from lookalike.results import Skipped
from lookalike.sources import folders, shards
from lookalike.sources import locations as places
from lookalike.sources.entries import Entry, Findings
from lookalike.sources.tables.cells import as_cell
from lookalike.sources.tables.entries import read_table
from lookalike.sources.tables.layouts import plain
from lookalike.sources.tables.options import TableOptions
from lookalike.sources.tables.readers import TABLE_KINDS, Keep, is_table_name
from lookalike.sources.tables.type_inference import as_text
from lookalike.sources.vectors import PLURALS

SPLITS = {
    **dict.fromkeys(["train", "training", "bounding_box_train"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_ROLE_FOLDERS = {"query": "query", "gallery": "gallery", "bounding_box_test": "gallery"}
_MAX_CAPTION_BYTES = 100_000

Texts = NDArray[np.object_]


@dataclass(frozen=True)
class Dataset:
    """Columns of equal length. The empty text is "no value"."""

    name: str
    ids: Texts
    locations: Texts  # empty for ready vectors that come without paths
    boxes: Texts
    captions: Texts  # of tuples
    rows: Texts  # of row numbers, or of None
    columns: dict[str, Texts]
    skipped: list[Skipped] = field(default_factory=list)
    vectors: NDArray[np.floating] | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def column(self, name: str) -> Texts | None:
        own = {plain(spelling): values for spelling, values in self.columns.items()}
        return ({"id": self.ids} | own).get(plain(name))

    def required(self, name: str) -> Texts:
        values = self.column(name)
        if values is None:
            listed = f" Its columns are {', '.join(self.columns)}." if self.columns else ""
            raise SourceError(f"{self.name} has no column {name!r}.{listed}{suggestion(name, self.columns)}")
        return values

    def with_columns(self, **columns: Texts) -> "Dataset":
        others = {name: values for name, values in self.columns.items() if plain(name) not in columns}
        return replace(self, columns=others | columns)

    def where(self, row: int) -> str:
        """How a message names a picture."""
        return str(self.locations[row] or f"vector {self.ids[row]}")


def texts(values: Iterable[Any], size: int) -> Texts:
    return np.fromiter(values, object, size)


def read_dataset(source: Any, options: TableOptions, keep: Keep) -> Dataset:
    """From a path, from records or a data frame, or from a mapping of arrays that has `vectors`."""
    if isinstance(source, Mapping):
        return _from_arrays("the vectors", source)
    findings = Findings()
    if not isinstance(source, str | os.PathLike):
        if not isinstance(source, Iterable) and not hasattr(source, "to_batches"):
            raise SourceError(f"a dataset is a path, records or a dict of arrays, not {type(source).__name__}")
        records = list(source) if isinstance(source, Iterator) else source  # they are read twice
        return _from_entries("records", _table_entries(records, options, findings, keep), findings, options)
    path = places.resolved(source) if is_object(os.fspath(source)) else os.path.abspath(os.path.expanduser(source))
    if not (kind := places.kind_of(path)):
        raise SourceError(f"{path if is_object(path) else source} does not exist")
    if shards.holds_shards(path) if kind == "folder" else extension(path) == ".tar":
        return _from_entries(path, _shard_entries(path, kind, options, findings), findings, options)
    if kind == "folder":
        return _from_entries(path, _folder_entries(places.resolved(path), findings), findings, options)
    if extension(path) == ".npz":
        with places.reading(path, "an .npz of plain arrays"), places.open_binary(path) as file, np.load(file) as arrays:
            return _from_arrays(path, dict(arrays))
    if not is_table_name(path):
        raise SourceError(f"{source} is not a folder, a .tar, an .npz or a table. Tables are {TABLE_KINDS}")
    return _from_entries(path, _table_entries(path, options, findings, keep), findings, options)


def _table_entries(table: Any, options: TableOptions, findings: Findings, keep: Keep) -> Iterator[Entry]:
    if columns := pairs.comparing_columns(table, options, keep):
        return pairs.as_classes(pairs.read_comparisons(table, columns, options, findings, keep))
    return read_table(table, options, findings, keep, {})


def _shard_entries(path: str, kind: str, options: TableOptions, findings: Findings) -> Iterator[Entry]:
    found = shards.find(path, path, findings) if kind == "folder" else {path: places.current_stamp(path) or ""}
    with tempfile.TemporaryDirectory(prefix="lookalike-") as folder:
        yield from (
            entry for entry, _ in shards.read_shards(path, found, shards.Listings(folder), options, findings, {})
        )


def _folder_entries(root: str, findings: Findings) -> Iterator[Entry]:
    """The first levels may be a split and a role, and the rest is the label."""
    for entry in (folders.entry(path, root) for files in folders.files(root, root, findings) for path, _ in files):
        steps, columns = entry.metadata.get("folder", "").split("/"), dict(entry.metadata)
        if steps[0].lower() in SPLITS:
            columns["split"] = steps.pop(0)
        if steps and steps[0].lower() in _ROLE_FOLDERS:
            columns["role"] = _ROLE_FOLDERS[steps.pop(0).lower()]
            columns.setdefault("split", "test")
        if any(steps):
            columns["label"] = "/".join(steps)
        yield entry._replace(metadata=columns, captions=_captions(Path(entry.location), findings))


def _captions(picture: Path, findings: Findings) -> tuple[str, ...]:
    """One a line."""
    path = picture.with_suffix(".txt")
    with suppress(OSError):
        if path.is_file():
            try:
                with path.open(encoding="utf-8-sig") as file:
                    return tuple(filter(None, map(str.strip, file.read(_MAX_CAPTION_BYTES).splitlines())))
            except UnicodeError:
                findings.skipped.append(Skipped(str(path), "the caption is not UTF-8 text"))
    return ()


def _from_entries(name: str, entries: Iterable[Entry], findings: Findings, options: TableOptions) -> Dataset:
    """Rows that differ only in their caption are one picture."""
    merged: dict[tuple[Any, ...], Entry] = {}
    telling = {plain(options.label_column or "label"), "split", "role", "is_query", "is_gallery"}
    for entry in entries:
        deciding = (str(value) for column, value in entry.metadata.items() if plain(column) in telling)
        key = (entry.id, entry.location, entry.box, *deciding)
        first = merged.setdefault(key, entry)
        if first is not entry:
            merged[key] = first._replace(captions=first.captions + entry.captions)
    found, size = list(merged.values()), len(merged)
    if not size:
        why = f": {findings.skipped[0]}" if findings.skipped else ""
        raise SourceError(f"{name} has no pictures{why}")
    names = dict.fromkeys(column for entry in found for column in entry.metadata)
    columns = {column: texts((_text(entry.metadata.get(column)) for entry in found), size) for column in names}
    ids, locations, _, boxes, captions, rows = (texts(values, size) for values in zip(*found, strict=True))
    return Dataset(name, ids, locations, boxes, captions, rows, columns, findings.skipped)


def _from_arrays(name: str, arrays: Mapping[str, Any]) -> Dataset:
    vectors = np.asarray(arrays.get("vectors"))
    if vectors.ndim != 2 or not vectors.size or vectors.dtype.kind not in "fiu":
        raise SourceError(f"{name} must have `vectors`: an array of numbers with a row for each item")
    size, columns = len(vectors), {}
    for column, values in arrays.items():
        if column == "vectors" or not np.ndim(values):
            continue
        if len(values) != size:
            raise SourceError(f"{name}: `{column}` has {len(values):,} values for {size:,} vectors")
        if np.ndim(values) == 1:
            name_of_one = PLURALS.get(column, column)
            columns[name_of_one] = texts(map(str, values), size) if name_of_one == "path" else _as_texts(values)
    empty = np.full(size, "", object)
    ids = columns.pop("id") if "id" in columns else np.arange(size).astype(object)
    locations, boxes = columns.pop("path", empty), columns.pop("boxes", empty)
    return Dataset(name, ids, locations, boxes, texts([()] * size, size), np.full(size, None), columns, [], vectors)


def _text(value: Any) -> str:
    """Spacing never tells two labels apart."""
    return " ".join(as_text(as_cell(value)).replace("\0", " ").split())


def _as_texts(values: Sequence[Any]) -> Texts:
    """Equal values share one text."""
    known: dict[Any, str] = {}

    def text(value: Any) -> str:
        if value not in known:
            known[value] = _text(value.decode(errors="replace") if isinstance(value, bytes) else value)
        return known[value]

    return texts(map(text, values.tolist() if hasattr(values, "tolist") else values), len(values))
