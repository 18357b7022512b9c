"""Bare vectors for any source, with no collection left behind."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Unpack

from lookalike.collection import Scratch
from lookalike.errors import CollectionError, LookalikeError, SourceError, UsageError, disk_failure
from lookalike.export.vectors import check_name
from lookalike.files import workplace
from lookalike.models.choices import InputSize, ModelChoice, ModelName
from lookalike.results import IndexReport
from lookalike.sources.tables.options import TableArguments
from lookalike.store.database import Database


def embed(
    *sources: Any,
    out: str | os.PathLike[str],
    model: ModelName | None = None,
    speed: str | None = None,
    input_size: InputSize | None = None,
    resize: str | None = None,
    device: str | None = None,
    ray: str | None = None,
    **table_options: Unpack[TableArguments],
) -> IndexReport:
    """Write an .npz or a Parquet file as `Collection.export` does, in the sources' order. A stopped run resumes."""
    target = check_name(out)
    if not sources:
        raise UsageError("embed takes at least one source")
    choice = ModelChoice().changed(model, speed, input_size, resize)
    try:
        with _scratch_folder(target, choice) as folder, Scratch(folder, device=device) as scratch:
            report = scratch.index(
                *sources, model=model, speed=speed, input_size=input_size, resize=resize, ray=ray, **table_options
            )
            if not report.added:
                why = f", such as {report.skipped[0]}" if report.skipped else ""
                raise SourceError(f"{target} was not written: there is no picture that can be read{why}")
            scratch.export(target)
    except OSError as error:
        raise LookalikeError(f"cannot write {disk_failure(error, target)}") from None
    return report


@contextmanager
def _scratch_folder(target: Path, choice: ModelChoice) -> Iterator[Path]:
    """For a collection with no items. It has the vectors of a run that stopped, if that had the same model."""
    from filelock import FileLock, Timeout

    place = workplace(target, "embedding")
    folder = workplace(place / str(choice).replace(os.sep, " "), "vectors")
    try:
        place.mkdir(exist_ok=True)
        held = FileLock(place / "lock", blocking=False).acquire()
    except Timeout:
        raise LookalikeError(f"another command is writing {target}. Wait for it, or name another file") from None
    except OSError as error:
        error.filename = None  # the user knows nothing of this folder
        raise
    is_worth_keeping = False
    try:
        with held:
            if not _keep_only_vectors(folder):
                for other in place.glob("*.vectors"):
                    shutil.rmtree(other)
            try:
                yield folder
            except BaseException:
                is_worth_keeping = _has_vectors(folder)
                raise
    finally:
        if not is_worth_keeping:
            shutil.rmtree(place, ignore_errors=True)


def _keep_only_vectors(folder: Path) -> bool:
    with suppress(CollectionError), closing(Database(str(folder))) as db, db.writing():
        for statement in ("DELETE FROM items", "DELETE FROM sources", "UPDATE state SET space = NULL"):
            db.execute(statement)
        return True
    return False


def _has_vectors(folder: Path) -> bool:
    with suppress(CollectionError), closing(Database(str(folder))) as db, db.reading():
        return bool(db.one("SELECT 1 FROM vectors"))
    return False
