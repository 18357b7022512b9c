"""The hidden folder beside `embed`'s output, which holds its vectors until the file is written."""

import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from lookalike.errors import CollectionError, LookalikeError
from lookalike.files import temporary_folder_for
from lookalike.models.choices import ModelChoice
from lookalike.store import vector_cache
from lookalike.store.database import Database


@contextmanager
def checkpoint_folder(target: Path, choice: ModelChoice) -> Iterator[Path]:
    """Yield the folder for a vector cache. It has the vectors of a run that stopped, if that had the same model.

    Its parent is the caller's to write in too. Both are deleted, unless this run stops with vectors in the cache.
    """
    parent = temporary_folder_for(target, "embedding")
    folder = temporary_folder_for(parent / str(choice).replace(os.sep, " "), "vectors")
    lock = _lock(parent, target)
    is_worth_keeping = False
    try:
        with lock:
            if not _has_vectors(folder):
                for stale in parent.glob("*.vectors"):  # another model's, or damaged
                    shutil.rmtree(stale)
            try:
                yield folder
            except BaseException:
                is_worth_keeping = _has_vectors(folder)
                raise
    finally:
        if not is_worth_keeping:
            shutil.rmtree(parent, ignore_errors=True)


def _lock(folder: Path, target: Path) -> AbstractContextManager[Any]:
    from filelock import FileLock, Timeout

    try:
        folder.mkdir(exist_ok=True)
        return FileLock(folder / "lock", blocking=False).acquire()
    except Timeout:
        raise LookalikeError(f"another command is writing {target}. Wait for it, or name another file") from None
    except OSError as error:
        error.filename = None  # the user knows nothing of this folder
        raise


def _has_vectors(folder: Path) -> bool:
    with suppress(CollectionError), closing(Database(str(folder))) as db, db.reading():
        return vector_cache.has_vectors(db)
    return False
