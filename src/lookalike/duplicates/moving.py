"""Moving extra files aside, and back. Nothing is overwritten, and each move is recorded before it is made."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePath

from lookalike import files
from lookalike.duplicates.results import Duplicate, Duplicates, Moves
from lookalike.errors import LookalikeError, PictureError, UsageError, cause, remedy
from lookalike.images.formats import extension, is_picture_name
from lookalike.results import Skipped
from lookalike.sources.contents import digest_of, read_content
from lookalike.sources.folders import IGNORE_FILE, is_under
from lookalike.sources.tars import is_apart
from lookalike.store import items
from lookalike.store import moves as journal
from lookalike.store.database import Database
from lookalike.store.sources import read_sources

_SIDECARS = (".xmp", ".aae", ".json", ".txt", ".dop", ".pp3", ".supplemental-metadata.json")


@dataclass
class Mover:
    db: Database
    folder: str
    copies: bool
    across_sources: bool
    dry_run: bool

    def run(self, found: Duplicates) -> Moves:
        if found.against:
            raise UsageError("pictures that are checked --against the collection are never moved")
        self.folder = os.path.realpath(os.path.expanduser(self.folder))
        self._check_folder()
        roots = {source.id: source.location for source in read_sources(self.db) if source.kind == "folder"}
        moves, names = Moves(), lru_cache(16)(_names_by_stem)
        taken: set[str] = set()
        if not self.dry_run and (stopped := journal.under_way(self.db)):
            self._resume(stopped, moves)
        resumed = {origin for origin, _ in moves.moved}
        for group in (group for group in found.groups if group.kind != "similar"):
            firsts = {source: file for file in reversed(group.files) for source in file.sources}
            sound: dict[str, bool] = {}
            for file in (file for file in group.files[1:] if file.path not in resumed):
                # Unless sources may be crossed, each keeps its own best.
                kept = group.files[0] if self.across_sources else firsts[min(file.sources)]
                refusal = self._refusal(group.kind, kept, file)
                if not refusal and kept.path not in sound:
                    sound[kept.path] = _is_unchanged(kept)
                if refusal := refusal or _danger(kept, file, sound[kept.path]):
                    moves.left.append(Skipped(file.path, refusal))
                    continue
                origins = [file.path, *_sidecars(file.path, names(os.path.dirname(file.path)))]
                targets = self._targets(origins, roots.get(min(file.sources)), taken)
                pairs = list(zip(origins, targets, strict=True))
                if self.dry_run:
                    moves.moved += pairs
                    moves.bytes += file.bytes
                else:
                    self._move(journal.Move(pairs, file.digest.hex(), kept.key, kept.digest == file.digest), moves)
        return moves

    def _check_folder(self) -> None:
        """It is left out of every later walk, so it must hold nothing that the user wants indexed."""
        folder = Path(self.folder)
        if is_under(self.folder, self.db.folder):
            raise LookalikeError(f"{folder} is within the collection's own folder, which may be deleted. Name another")
        is_new = not folder.exists() or (folder / IGNORE_FILE).exists()
        if not is_new and (not folder.is_dir() or any(not path.name.startswith(".") for path in folder.iterdir())):
            raise LookalikeError(f"{folder} holds other files. Name a new or empty folder to move duplicates to")

    def _refusal(self, kind: str, kept: Duplicate, file: Duplicate) -> str | None:
        if file.held_by:
            return file.held_by
        if kind == "copy" and not self.copies:
            return "it is an edited copy (--copies moves those)"
        if is_apart(kept.path):
            return "the one to keep is at a URL or in a shard"
        if kept is file:
            return "the one to keep is in another source, and this may be its backup (--across-sources moves it)"
        return None

    def _targets(self, origins: list[str], root: str | None, taken: set[str]) -> list[str]:
        """The same place under the folder as under the source. Where that is taken, in a numbered folder."""
        parent = PurePath(origins[0]).parent
        inner = parent.relative_to(PurePath(root).parent if root and is_under(str(parent), root) else parent.anchor)
        number = 1
        while True:
            place = os.path.join(self.folder, str(number) if number > 1 else "", inner)
            targets = [os.path.normpath(os.path.join(place, os.path.basename(origin))) for origin in origins]
            if not any(target in taken or os.path.lexists(target) for target in targets):
                taken.update(targets)
                return targets
            number += 1

    def _move(self, move: journal.Move, moves: Moves) -> None:
        os.makedirs(self.folder, exist_ok=True)
        Path(self.folder, IGNORE_FILE).touch()
        journal.begin(self.db, move)
        self._carry_out(move, moves)

    def _resume(self, move: journal.Move, moves: Moves) -> None:
        """If the picture had not arrived when the run was killed, it is judged anew like any other."""
        origin, target = move.pairs[0]
        if os.path.lexists(target):
            self._carry_out(move, moves)
        elif os.path.lexists(origin):
            files.clear_remains(Path(target))
            journal.end(self.db, move, unmoved=move.pairs)

    def _carry_out(self, move: journal.Move, moves: Moves) -> None:
        unmoved = []
        for origin, target in move.pairs:
            try:
                _rename(origin, target)
            except OSError as error:
                moves.left.append(Skipped(origin, f"it cannot be moved: {_why(error)}"))
                if (origin, target) == move.pairs[0]:
                    return journal.end(self.db, move, unmoved=move.pairs)
                unmoved.append((origin, target))
            else:
                moves.moved.append((origin, target))
        moves.bytes += os.lstat(move.pairs[0][1]).st_size
        return journal.end(self.db, move, unmoved)


def undo(db: Database, dry_run: bool) -> Moves:
    """A file whose old place has been taken stays where it is, and can be restored later.

    What an earlier run restored is listed again if it was killed before that was indexed.
    """
    moves = Moves()
    for moved, origin in journal.latest_first(db):
        is_back = moved == origin or (os.path.lexists(origin) and not os.path.lexists(moved))
        try:
            if not is_back:
                size = os.lstat(moved).st_size
                if not dry_run:
                    _rename(moved, origin)
                elif os.path.lexists(origin):
                    _require_same(moved, origin)
                moves.bytes += size
        except OSError as error:
            moves.left.append(Skipped(moved, f"it cannot be restored: {_why(error)}"))
            continue
        needs_indexing = is_picture_name(origin) and os.path.exists(origin) and not items.keys_of(db, origin)
        if needs_indexing or not is_back:
            moves.moved.append((moved, origin))
        if not dry_run:
            files.clear_remains(Path(moved))
            files.clear_remains(Path(origin))
            journal.restored(db, moved, origin, needs_indexing)
    return moves


def _why(error: OSError) -> str:
    return ". ".join(filter(None, [cause(error), remedy(error)]))


def _danger(kept: Duplicate, file: Duplicate, is_sound: bool) -> str | None:
    if not is_sound or not os.path.exists(kept.path):
        return f"the one to keep, {kept.path}, is gone or has changed"
    if not _is_unchanged(file):
        return "it is gone or has changed"
    return "it is the very file to keep" if os.path.samefile(kept.path, file.path) else None


def _is_unchanged(file: Duplicate) -> bool:
    with suppress(PictureError), (content := read_content(file.path)).file:
        return bool(content.digest == file.digest)
    return False


def _names_by_stem(folder: str) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    with suppress(OSError):
        for name in os.listdir(folder):
            names.setdefault(name.lower().partition(".")[0], []).append(name)
    return names


def _sidecars(path: str, names: dict[str, list[str]]) -> Iterator[str]:
    """`a.jpg.xmp` is its own. `a.xmp` is too, unless another picture or a video is called `a`."""
    folder, name = os.path.split(path)
    stem, beside = os.path.splitext(name.lower())[0], names.get(name.lower().partition(".")[0], [])
    others = (one for one in beside if one != name and os.path.splitext(one.lower())[0] == stem)
    is_shared = any(is_picture_name(one) or extension(one) in (".mov", ".mp4") for one in others)
    wanted = {start + end for start in (name.lower(), *[stem] * (not is_shared)) for end in _SIDECARS}
    yield from (
        place for one in sorted(beside) if one.lower() in wanted and os.path.isfile(place := os.path.join(folder, one))
    )


def _rename(origin: str, target: str) -> None:
    """It replaces no file, and goes on from wherever a kill stopped it. The target is never there in part."""
    if not os.path.lexists(target):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        try:
            return os.rename(origin, target)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
        _copy(origin, target)
        try:
            return _unlink(origin)
        except OSError:
            if os.path.lexists(origin):
                _unlink(target)
            raise
    files.clear_remains(Path(target))
    if os.path.lexists(origin):
        _require_same(origin, target)
        _unlink(origin)
    return None


def _unlink(path: str) -> None:
    if os.name == "nt":  # which deletes no read-only file
        os.chmod(path, stat.S_IWRITE)
    os.unlink(path)


def _copy(origin: str, target: str) -> None:
    """To another drive. The copy is read back before it gets its name."""
    with files.staged(Path(target)) as partial:
        with open(origin, "rb") as source, partial.open("x+b") as copy:
            shutil.copyfileobj(source, copy)
            files.flush(copy)
            if digest_of(copy) != digest_of(source):
                raise OSError(errno.EIO, "the copy differs from the file")
        with suppress(OSError):
            shutil.copystat(origin, partial)
        if os.path.lexists(target):
            raise _taken(target)
        os.rename(partial, target)
    files.flush_folder(Path(target).parent)


def _require_same(origin: str, target: str) -> None:
    """Two files with the same bytes, and not one file by two ways, as a kill between copying and unlinking leaves."""
    if os.path.islink(target) or not os.path.isfile(target) or os.path.samefile(origin, target):
        raise _taken(target)
    with open(origin, "rb") as first, open(target, "rb") as second:
        if digest_of(first) != digest_of(second):
            raise _taken(target)


def _taken(target: str) -> OSError:
    return FileExistsError(errno.EEXIST, f"another file is at {target}. Move that one away, and run the command again")
