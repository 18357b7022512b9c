"""Bare vectors for any source, as an .npz file."""

import os
import tempfile
import zipfile
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from lookalike.collection.catalogue import Collection
from lookalike.datasets.options import TableArguments
from lookalike.encoders.choices import InputSize, ModelName
from lookalike.errors import LookalikeError, SourceError, UsageError, cause
from lookalike.results import IndexReport
from lookalike.store import items, spaces
from lookalike.store.database import Database, to_text


def embed(
    *sources: Any,
    out: str | os.PathLike[str],
    model: ModelName | None = None,
    speed: str | None = None,
    input_size: InputSize | None = None,
    resize: str | None = None,
    **table_options: Unpack[TableArguments],
) -> IndexReport:
    """Write the arrays `ids`, `paths`, `boxes` and `vectors`, in the sources' order.

    `fingerprint` and `model` say which space they are in. An old file stays until the new one is whole.
    """
    target = Path(out).expanduser()
    if not sources or target.suffix.lower() != ".npz":
        raise UsageError(f"embed takes at least one source, and writes a file that ends in .npz, not {target}")
    try:
        with tempfile.TemporaryDirectory(prefix=".lookalike-", dir=target.parent) as folder:
            with Collection(folder) as scratch:
                report = scratch.index(
                    *sources, model=model, speed=speed, input_size=input_size, resize=resize, **table_options
                )
            if not report.added:
                why = f", such as {report.skipped[0]}" if report.skipped else ""
                raise SourceError(f"{target} was not written: there is no picture that can be read{why}")
            with closing(Database(folder)) as db, db.reading():
                _export(db, Path(folder, "vectors.npz"))
            Path(folder, "vectors.npz").replace(target)
    except OSError as error:
        raise LookalikeError(f"cannot write {target}: {cause(error)}") from None
    return report


def _export(db: Database, path: Path) -> None:
    """Arrays go out in pieces, so that memory stays flat."""
    space, rows = spaces.required_space(db), items.count_items(db)
    with zipfile.ZipFile(path, "w") as archive:

        def write(name: str, kind: str, shape: tuple[int, ...], pieces: Iterable[NDArray[Any] | list[str]]) -> None:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                npy.write_array_header_1_0(file, {"descr": kind, "fortran_order": False, "shape": shape})
                for piece in pieces:
                    file.write(np.asarray(piece, kind).tobytes())

        write("vectors", "<f4", (rows, space.dimensions), (batch for _, batch in spaces.read_vectors(db, space)))
        for name, column in (("ids", "id"), ("paths", "location"), ("boxes", "CAST(box AS BLOB)")):
            width = db.one(f"SELECT max(length({column}), 1) FROM items ORDER BY 1 DESC LIMIT 1")
            texts = db.execute(f"SELECT {column} FROM items ORDER BY key")
            write(name, f"<U{width}", (rows,), ([to_text(text)] for (text,) in texts))
        for name, text in (("fingerprint", space.fingerprint), ("model", str(space.model))):
            write(name, f"<U{len(text)}", (), [[text]])
