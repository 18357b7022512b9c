"""Export stored vectors to a file, together with the model that made them."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Protocol

from lookalike.errors import LookalikeError, UsageError, disk_failure
from lookalike.export.writers import WRITERS, VectorTable
from lookalike.files import open_atomic
from lookalike.models.heads import Head, Heads
from lookalike.store.database import Database
from lookalike.store.encoding import to_json
from lookalike.store.export import ExportRows
from lookalike.store.spaces import Space


class SpaceWithHead(Protocol):
    """A space, and the head that its vectors go through."""

    @property
    def space(self) -> Space: ...

    @property
    def head(self) -> Head: ...


def check_output_path(out: str | os.PathLike[str]) -> Path:
    """Return the path, if its extension names a format that can be written."""
    target = Path(out).expanduser()
    if target.suffix.lower() not in WRITERS:
        raise UsageError(f"vectors go in a file that ends in {' or '.join(WRITERS)}, not {target}")
    return target


def export(db: Database, view: SpaceWithHead, target: Path) -> int:
    """Write a collection's items, within a transaction, and return how many there are."""
    rows = ExportRows(db, view.space)
    write_vectors(rows, view.head, target)
    return len(rows)


def write_vectors(rows: ExportRows, head: Head, target: Path) -> None:
    """Write rows in the format that the path's extension names. An old file stays until the new one is whole."""
    write = WRITERS[target.suffix.lower()]
    try:
        with open_atomic(target) as file:
            write(VectorTable(rows, head, _describe_model(rows.space, head)), file)
    except OSError as error:
        raise LookalikeError(f"cannot write {disk_failure(error, target)}") from None


def _describe_model(space: Space, head: Head) -> dict[str, str]:
    from lookalike.models.model import fingerprint_with

    # A head's output cannot be stored again as its backbone's, so it comes back as vectors with no model.
    can_be_reloaded = space.model.name and not head
    return {
        "fingerprint": fingerprint_with(space.fingerprint, Heads(head)),
        "model": str(space.model),
        "choice": to_json(asdict(space.model)) if can_be_reloaded else "",
    }
