"""Put moved files back, by the store's journal or by the record in their destination."""

import os
from collections.abc import Iterator
from pathlib import Path

from lookalike.duplicates.record import Pairs, Record
from lookalike.duplicates.results import Moves
from lookalike.duplicates.safe_move import describe_error, move_file, require_same_bytes
from lookalike.errors import LookalikeError
from lookalike.files import remove_leftovers
from lookalike.images.formats import is_picture_name
from lookalike.results import Skipped
from lookalike.sources.folders import is_under
from lookalike.store import items
from lookalike.store import moves as journal
from lookalike.store.database import Database


def undo_moves(db: Database, dry_run: bool, folder: str | os.PathLike[str] | None = None) -> Moves:
    """Put back all that the collection has moved, or all that was moved to one folder.

    A picture whose old place, or a sidecar's, has been taken stays aside with its sidecars, and can be restored later.
    What an earlier run restored is listed again if that run was killed before it was indexed.
    """
    pending = list(_journalled_moves(db))
    if folder is not None:
        pending = _moves_to(os.path.realpath(os.path.expanduser(folder)), pending)
    moves = Moves()
    for pairs in pending:
        obstacles = {aside: _obstacle(aside, origin) for aside, origin in pairs}
        is_blocked = any(obstacle and os.path.lexists(aside) for aside, obstacle in obstacles.items())
        for aside, origin in pairs:
            reason = obstacles[aside]
            if is_blocked and not _is_back(aside, origin):
                reason = reason or "a file that belongs with it cannot be"
            if reason:
                moves.left.append(Skipped(aside, f"it cannot be restored: {reason}"))
            else:
                _restore(db, aside, origin, dry_run, moves)
    return moves


def _journalled_moves(db: Database) -> Iterator[Pairs]:
    """Yield each picture with the files that went with it, the latest first. It was journalled ahead of them."""
    pairs = []
    for aside, origin in journal.latest_first(db):
        pairs.append((aside, origin))
        if is_picture_name(origin):
            yield pairs
            pairs = []
    if pairs:
        yield pairs


def _moves_to(folder: str, journalled: list[Pairs]) -> list[Pairs]:
    """Return the moves to one folder. The journal comes first, since it follows `relocate`."""
    if not os.path.isdir(folder):
        raise LookalikeError(f"{folder} is not a folder. Name the one that the duplicates were moved to")
    recorded = Record(folder).latest_first()
    ours = [pairs for pairs in journalled if any(is_under(aside, folder) for aside, _ in pairs)]
    if not (recorded or ours):
        raise LookalikeError(f"{folder} has no record of moved duplicates. Name the folder that --move-to was given")
    known = {aside for pairs in ours for aside, _ in pairs}
    unknown = ([pair for pair in pairs if pair[0] not in known] for pairs in recorded)
    # The record also tells of files that went back long ago. One is of interest if it is here, or is nowhere.
    here_or_lost = ([pair for pair in pairs if not _is_back(*pair)] for pairs in unknown)
    not_indexed = [pairs for pairs in journalled if all(aside == origin for aside, origin in pairs)]
    return [*ours, *filter(None, here_or_lost), *not_indexed]


def _is_back(aside: str, origin: str) -> bool:
    return aside == origin or (os.path.lexists(origin) and not os.path.lexists(aside))


def _obstacle(aside: str, origin: str) -> str | None:
    if _is_back(aside, origin):
        return None
    try:
        os.lstat(aside)
        if os.path.lexists(origin):
            require_same_bytes(aside, origin)
    except OSError as error:
        return describe_error(error)
    return None


def _restore(db: Database, aside: str, origin: str, dry_run: bool, moves: Moves) -> None:
    is_back = _is_back(aside, origin)
    if not is_back:
        try:
            size = os.lstat(aside).st_size
            if not dry_run:
                move_file(aside, origin)
        except OSError as error:
            moves.left.append(Skipped(aside, f"it cannot be restored: {describe_error(error)}"))
            return
        moves.bytes += size
    needs_indexing = is_picture_name(origin) and os.path.exists(origin) and not items.keys_with_id(db, origin)
    if needs_indexing or not is_back:
        moves.moved.append((aside, origin))
    if not dry_run:
        remove_leftovers(Path(aside))
        remove_leftovers(Path(origin))
        journal.record_restored(db, aside, origin, needs_indexing)
