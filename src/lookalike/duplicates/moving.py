"""Move extra files aside, and back. Each move is written to the store's journal before it is made."""

import itertools
import os
from pathlib import Path, PurePath

from lookalike.duplicates.results import Duplicate, Duplicates, Group, Moves
from lookalike.duplicates.safe_move import move_file, require_same_bytes
from lookalike.duplicates.sidecars import SidecarFinder
from lookalike.errors import LookalikeError, PictureError, UsageError, cause, remedy
from lookalike.files import remove_leftovers
from lookalike.images.formats import is_picture_name
from lookalike.results import Skipped
from lookalike.sources.contents import read_content
from lookalike.sources.folders import IGNORE_FILE, is_under
from lookalike.sources.tars import is_url_or_member
from lookalike.store import items
from lookalike.store import moves as journal
from lookalike.store.database import Database
from lookalike.store.sources import read_sources


def move_duplicates(
    db: Database,
    found: Duplicates,
    folder: str | os.PathLike[str],
    *,
    copies: bool,
    across_sources: bool,
    dry_run: bool,
) -> Moves:
    """Move each group's extra files into a folder. Call it under the lock for bulk jobs."""
    if found.against:
        raise UsageError("pictures that are checked --against the collection are never moved")
    destination = os.path.realpath(os.path.expanduser(folder))
    _check_destination(Path(destination), db.folder)
    mover = _Mover(db, destination, copies=copies, across_sources=across_sources, dry_run=dry_run)
    if not dry_run:
        mover.resume()
    for group in found.groups:
        if group.kind != "similar":
            mover.move_extras(group)
    return mover.moves


def undo_moves(db: Database, dry_run: bool) -> Moves:
    """Put moved files back. One whose old place has been taken stays where it is, and can be restored later.

    What an earlier run restored is listed again if that run was killed before it was indexed.
    """
    moves = Moves()
    for aside, origin in journal.latest_first(db):
        is_back = aside == origin or (os.path.lexists(origin) and not os.path.lexists(aside))
        if not is_back:
            try:
                moves.bytes += _restore(aside, origin, dry_run)
            except OSError as error:
                moves.left.append(Skipped(aside, f"it cannot be restored: {_describe(error)}"))
                continue
        needs_indexing = is_picture_name(origin) and os.path.exists(origin) and not items.keys_with_id(db, origin)
        if needs_indexing or not is_back:
            moves.moved.append((aside, origin))
        if not dry_run:
            remove_leftovers(Path(aside))
            remove_leftovers(Path(origin))
            journal.record_restored(db, aside, origin, needs_indexing)
    return moves


class _Mover:
    def __init__(self, db: Database, destination: str, *, copies: bool, across_sources: bool, dry_run: bool) -> None:
        self._db = db
        self._destination = destination
        self._moves_copies = copies
        self._crosses_sources = across_sources
        self._dry_run = dry_run
        self._roots = {source.id: source.location for source in read_sources(db) if source.kind == "folder"}
        self._sidecars = SidecarFinder()
        self._targets_in_use: set[str] = set()
        self._resumed: set[str] = set()
        self.moves = Moves()

    def resume(self) -> None:
        """Finish a move that was killed. If its picture had not arrived yet, it is judged anew like any other."""
        move = journal.under_way(self._db)
        if move is None:
            return
        origin, target = move.pairs[0]
        if os.path.lexists(target):
            self._carry_out(move)
            self._resumed = {path for path, _ in self.moves.moved}
        elif os.path.lexists(origin):
            remove_leftovers(Path(target))
            journal.end(self._db, move, unmoved=move.pairs)

    def move_extras(self, group: Group) -> None:
        """Move all of a group's files but the best. Unless sources may be crossed, each source keeps its own best."""
        best_in_source = {source: file for file in reversed(group.files) for source in file.sources}
        is_intact: dict[str, bool] = {}  # for each file to keep, so that it is read once
        for file in group.files[1:]:
            if file.path in self._resumed:
                continue
            kept = group.files[0] if self._crosses_sources else best_in_source[min(file.sources)]
            reason = self._reason_to_leave(group.kind, kept, file)
            if not reason:
                if kept.path not in is_intact:
                    is_intact[kept.path] = _is_unchanged(kept)
                reason = _risk_of_loss(kept, file, is_intact[kept.path])
            if reason:
                self.moves.left.append(Skipped(file.path, reason))
            else:
                self._move_with_sidecars(file, kept)

    def _reason_to_leave(self, kind: str, kept: Duplicate, file: Duplicate) -> str | None:
        if file.unmovable_reason:
            return file.unmovable_reason
        if kind == "copy" and not self._moves_copies:
            return "it is an edited copy (--copies moves those)"
        if is_url_or_member(kept.path):
            return "the one to keep is at a URL or in a shard"
        if kept is file:
            return "the one to keep is in another source, and this may be its backup (--across-sources moves it)"
        return None

    def _move_with_sidecars(self, file: Duplicate, kept: Duplicate) -> None:
        origins = [file.path, *self._sidecars.find(file.path)]
        targets = self._choose_targets(origins, self._roots.get(min(file.sources)))
        pairs = list(zip(origins, targets, strict=True))
        if self._dry_run:
            self.moves.moved += pairs
            self.moves.bytes += file.bytes
            return
        os.makedirs(self._destination, exist_ok=True)
        Path(self._destination, IGNORE_FILE).touch()
        move = journal.Move(pairs, file.digest.hex(), kept.key, kept.digest == file.digest)
        journal.begin(self._db, move)
        self._carry_out(move)

    def _choose_targets(self, origins: list[str], root: str | None) -> list[str]:
        """Choose the same place under the destination as under the source; where that is taken, a numbered folder."""
        folder = PurePath(origins[0]).parent
        start = PurePath(root).parent if root and is_under(str(folder), root) else folder.anchor
        for numbered in itertools.chain([""], map(str, itertools.count(2))):
            place = PurePath(self._destination, numbered, folder.relative_to(start))
            targets = [str(place / os.path.basename(origin)) for origin in origins]
            if not any(target in self._targets_in_use or os.path.lexists(target) for target in targets):
                break
        self._targets_in_use.update(targets)
        return targets

    def _carry_out(self, move: journal.Move) -> None:
        """Move a picture and then its sidecars. They stay if the picture cannot go."""
        picture, *sidecars = move.pairs
        if not self._try_move(*picture):
            journal.end(self._db, move, unmoved=move.pairs)
            return
        unmoved = [sidecar for sidecar in sidecars if not self._try_move(*sidecar)]
        _, target = picture
        self.moves.bytes += os.lstat(target).st_size
        journal.end(self._db, move, unmoved)

    def _try_move(self, origin: str, target: str) -> bool:
        try:
            move_file(origin, target)
        except OSError as error:
            self.moves.left.append(Skipped(origin, f"it cannot be moved: {_describe(error)}"))
            return False
        self.moves.moved.append((origin, target))
        return True


def _check_destination(folder: Path, collection_folder: str) -> None:
    """Refuse a folder that holds the user's files, since every later `index` passes over it."""
    if is_under(str(folder), collection_folder):
        raise LookalikeError(f"{folder} is within the collection's own folder, which may be deleted. Name another")
    if not folder.exists() or (folder / IGNORE_FILE).exists():
        return
    if not folder.is_dir() or any(not path.name.startswith(".") for path in folder.iterdir()):
        raise LookalikeError(f"{folder} holds other files. Name a new or empty folder to move duplicates to")


def _restore(aside: str, origin: str, dry_run: bool) -> int:
    """Move a file back, or in a dry run raise if that would fail. Return its size."""
    size = os.lstat(aside).st_size
    if not dry_run:
        move_file(aside, origin)
    elif os.path.lexists(origin):
        require_same_bytes(aside, origin)
    return size


def _risk_of_loss(kept: Duplicate, file: Duplicate, is_kept_intact: bool) -> str | None:
    if not is_kept_intact or not os.path.exists(kept.path):
        return f"the one to keep, {kept.path}, is gone or has changed"
    if not _is_unchanged(file):
        return "it is gone or has changed"
    if os.path.samefile(kept.path, file.path):
        return "it is the very file to keep"
    return None


def _is_unchanged(file: Duplicate) -> bool:
    try:
        content = read_content(file.path)
    except PictureError:
        return False
    content.file.close()
    return bool(content.digest == file.digest)


def _describe(error: OSError) -> str:
    return ". ".join(filter(None, [cause(error), remedy(error)]))
