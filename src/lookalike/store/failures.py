"""What users are told when a store is absent, damaged or cannot be written."""

import os
from pathlib import Path

from lookalike.errors import CollectionError
from lookalike.models.cache import cache_folder
from lookalike.store import schema

UNWRITABLE = "The collection's folder and its files must be writable, on a disk with room"
_FULL = (
    "The disk, or the one for temporary files, may be full. "
    "Make room and run the command again; the work so far is kept"
)
_ADVICE = {  # by the start of SQLite's name for the error
    "SQLITE_FULL": _FULL,
    "SQLITE_IOERR": _FULL,
    "SQLITE_BUSY": "Another program has been writing to it for a minute. Run the command again when that has ended",
    "SQLITE_READONLY": UNWRITABLE,
    "SQLITE_CANTOPEN": UNWRITABLE,
}


def advice_for(error: Exception) -> str | None:
    """Return the way out of a SQLite error that comes from the disk or a lock, and None for any other error."""
    return next((advice for start, advice in _ADVICE.items() if _sqlite_name(error).startswith(start)), None)


def is_corruption(error: Exception) -> bool:
    """Return whether SQLite itself says that the file is damaged."""
    return _sqlite_name(error).startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def no_collection(folder: str) -> CollectionError:
    """Return the error for a folder that holds no collection."""
    return CollectionError(
        f"there is no collection in {folder}. Make one with `lookalike index FOLDER`, or name another with --collection"
    )


def damaged(folder: str, symptom: str) -> CollectionError:
    """Return the error for a damaged store."""
    if Path(folder).is_relative_to(cache_folder() / "vectors"):
        advice = f"It is only a cache: delete {folder} and run the command again"
    else:
        advice = (
            "Restore the collection's folder from a backup, or rename the folder and index again. "
            f"Uploaded pictures are in its {schema.UPLOADS}"
        )
    return CollectionError(f"{os.path.join(folder, schema.FILE_NAME)} is damaged ({symptom}). {advice}")


def _sqlite_name(error: Exception) -> str:
    return getattr(error, "sqlite_errorname", "")
