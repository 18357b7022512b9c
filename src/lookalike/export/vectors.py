"""A collection's vectors and metadata as an .npz or Parquet file, which `index` reads back. Memory stays flat."""

import json
import os
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from lookalike.errors import LookalikeError, UsageError, disk_failure
from lookalike.files import whole_file, write_whole
from lookalike.indexes.local.index import View
from lookalike.models.heads import Heads
from lookalike.parallel import batched
from lookalike.store import items, spaces
from lookalike.store.database import Database, to_json, to_text

_OWN = ("vectors", "ids", "paths", "boxes", "fingerprint", "model", "choice")
_ROWS = 4096


def check_name(out: str | os.PathLike[str]) -> Path:
    target = Path(out).expanduser()
    if target.suffix.lower() not in (".npz", ".parquet"):
        raise UsageError(f"vectors go in a file that ends in .npz or .parquet, not {target}")
    return target


def export(db: Database, view: View, target: Path) -> int:
    """Within a transaction. An old file stays until the new one is whole. Returns how many rows there are."""
    try:
        with whole_file(target) as file:
            (_write_npz if target.suffix.lower() == ".npz" else _write_parquet)(db, view, file)
    except OSError as error:
        raise LookalikeError(f"cannot write {disk_failure(error, target)}") from None
    return items.count_items(db)


def save_table(path: str | os.PathLike[str], table: str, may_replace: bool) -> None:
    """Write CSV text. A file of that name may be a catalogue, so at most one with the same header is replaced."""
    content = table.encode("utf-8-sig", "backslashreplace")  # Excel needs the mark to read UTF-8
    own = content.splitlines()[0] if may_replace else content
    with suppress(FileNotFoundError), open(path, "rb") as file:
        if (start := file.read(len(own) + (not may_replace))) and start != own:
            raise LookalikeError(f"{path} is another table, so it is left as it is. Choose another name")
    write_whole(path, content)


def _scalars(view: View) -> dict[str, str]:
    """A head's output cannot be stored again as its backbone's, so it comes back as vectors with no model."""
    from lookalike.models.model import fingerprint_with

    space, is_plain = view.space, view.space.model.name and not view.head
    return {
        "fingerprint": fingerprint_with(space.fingerprint, Heads(view.head)),
        "model": str(space.model),
        "choice": to_json(asdict(space.model)) if is_plain else "",
    }


def _column_kinds(db: Database) -> dict[str, tuple[str, bool]]:
    """For each column, its JSON type, and whether every item has a value."""
    rows = db.execute(
        """SELECT cell.key, group_concat(DISTINCT replace(cell.type, 'false', 'true')), count(*)
        FROM catalogue CROSS JOIN json_each(metadata) AS cell GROUP BY cell.key"""
    )
    size, kinds = items.count_items(db), {}
    for name, found, number in rows:
        types = set(found.split(","))
        if len(types) > 1:
            types = {"array" if "array" in types else "real" if types == {"integer", "real"} else "text"}
        kinds[name] = types.pop(), number == size
    return kinds


def _values(db: Database, name: str | None, column: str = "metadata") -> Iterator[Any]:
    """Of one of an item's own fields, or of the metadata's column `name`."""
    for (value,) in db.execute(f"SELECT {column} FROM catalogue ORDER BY key"):
        value = to_text(value) if isinstance(value, bytes) else value
        yield json.loads(value).get(name) if name else items.path_of(db, value) if column == "location" else value


def _free(name: str) -> str:
    return f"{name}_" if name in (*_OWN, "vector", "id", "path") else name


def _write_npz(db: Database, view: View, out: IO[bytes]) -> None:
    """An array has no empty cells: numbers get NaN, and the rest becomes text, with lists as JSON."""
    rows = items.count_items(db)
    with zipfile.ZipFile(out, "w") as archive:

        def write(name: str, kind: str, shape: tuple[int, ...], pieces: Iterable[Any]) -> None:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                npy.write_array_header_1_0(file, {"descr": kind, "fortran_order": False, "shape": shape})
                for piece in pieces:
                    file.write(np.asarray(piece, kind).tobytes())

        def write_texts(name: str, *source: Any) -> None:
            def texts() -> Iterator[str]:
                return (
                    "" if v is None else v if isinstance(v, str) else json.dumps(v, ensure_ascii=False)
                    for v in _values(db, *source)
                )

            write(name, f"<U{max(map(len, texts()), default=0) or 1}", (rows,), batched(texts(), _ROWS))

        vectors = (view.head(batch) for _, batch in spaces.read_vectors(db, view.space))
        write("vectors", "<f4", (rows, view.dimensions), vectors)
        for name, column in (("ids", "id"), ("paths", "location"), ("boxes", "box")):
            write_texts(name, None, column)
        for name, (kind, is_full) in _column_kinds(db).items():
            if kind in ("integer", "real") or (kind == "true" and is_full):
                numbers = {"integer": "<i8", "true": "|b1"}.get(kind, "<f8") if is_full else "<f8"
                write(_free(name), numbers, (rows,), batched(_values(db, name), _ROWS))
            else:
                write_texts(_free(name), name)
        for name, text in _scalars(view).items():
            write(name, f"<U{len(text) or 1}", (), [[text]])


def _write_parquet(db: Database, view: View, out: IO[bytes]) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    def valid(text: Any) -> str | None:
        return None if text is None else str(text).encode(errors="backslashreplace").decode()

    def as_list(value: Any) -> Any:
        return None if value is None else list(map(valid, value if isinstance(value, list) else [value]))

    types = {"integer": pa.int64(), "real": pa.float64(), "true": pa.bool_(), "array": pa.list_(pa.string())}
    kinds = {name: kind for name, (kind, _) in _column_kinds(db).items()}
    own = [(name, pa.string()) for name in ("id", "path", "boxes")]
    fields = [*own, *((_free(name), types.get(kind, pa.string())) for name, kind in kinds.items())]
    schema = pa.schema([*fields, ("vector", pa.list_(pa.float32(), view.dimensions))], metadata=_scalars(view))
    with pyarrow.parquet.ParquetWriter(out, schema, use_dictionary=False) as writer:
        for keys, vectors in spaces.read_vectors(db, view.space):
            found = items.read_items(db, keys)
            rows = [found[key] for key in keys]
            columns: list[Any] = [
                [valid(text or None) for text in texts]
                for texts in zip(*((r.id, r.path, r.box) for r in rows), strict=True)
            ]
            for name, kind in kinds.items():
                convert = {"text": valid, "array": as_list}.get(kind, lambda value: value)
                columns.append([convert(row.metadata.get(name)) for row in rows])
            columns.append(pa.FixedSizeListArray.from_arrays(view.head(vectors).ravel(), view.dimensions))
            writer.write_batch(pa.record_batch(columns, schema=schema))
