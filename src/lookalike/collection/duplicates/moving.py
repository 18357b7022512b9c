"""Moving extra files aside, and back. Nothing is overwritten, and each move is recorded before it is made."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePath

from lookalike.collection.duplicates.reports import Duplicate, Duplicates, Moves
from lookalike.datasets.contents import digest_of, read_content
from lookalike.datasets.folders import IGNORE_FILE, is_under
from lookalike.errors import LookalikeError, PictureError, UsageError, cause
from lookalike.images.formats import extension, is_picture_name, is_url
from lookalike.results import Skipped
from lookalike.store import items
from lookalike.store.database import Database, to_blob, to_text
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
        for group in (group for group in found.groups if group.kind != "similar"):
            firsts = {source: file for file in reversed(group.files) for source in file.sources}
            sound: dict[str, bool] = {}
            for file in group.files[1:]:
                # Unless sources may be crossed, each keeps its own best.
                kept = group.files[0] if self.across_sources else firsts[min(file.sources)]
                refusal = self._refusal(group.kind, kept, file)
                if not refusal and kept.path not in sound:
                    sound[kept.path] = _is_unchanged(kept)
                if refusal := refusal or _danger(kept, file, sound[kept.path]):
                    moves.left.append(Skipped(file.path, refusal))
                    continue
                origins = [file.path, *_sidecars(file.path, names(os.path.dirname(file.path)))]
                self._move(
                    file,
                    list(zip(origins, self._targets(origins, roots.get(min(file.sources)), taken), strict=True)),
                    moves,
                )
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
        if is_url(kept.path):
            return "the one to keep is at a URL"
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

    def _move(self, file: Duplicate, pairs: list[tuple[str, str]], moves: Moves) -> None:
        db = self.db
        for origin, target in pairs:
            try:
                if not self.dry_run:
                    os.makedirs(os.path.dirname(target), exist_ok=True)
                    Path(self.folder, IGNORE_FILE).touch()
                    with db.writing():
                        db.execute("INSERT OR REPLACE INTO moves VALUES (?, ?)", (to_blob(target), to_blob(origin)))
                    _rename(origin, target)
            except OSError as error:
                moves.left.append(Skipped(origin, f"it cannot be moved: {cause(error)}"))
                if origin == file.path:
                    return
            else:
                moves.moved.append((origin, target))
        moves.bytes += file.bytes
        if not self.dry_run:
            with db.writing():
                items.remove_items(db, "digest = ? AND location = ?", (file.digest, to_blob(file.path)))


def undo(db: Database, dry_run: bool) -> Moves:
    """A file whose old place has been taken stays where it is, and can be restored later."""
    moves = Moves()
    for blob, origin in db.execute("SELECT * FROM moves ORDER BY rowid DESC").fetchall():
        moved, origin = to_text(blob), to_text(origin)
        try:
            if os.path.lexists(origin) and os.path.lexists(moved) and not os.path.samefile(origin, moved):
                raise FileExistsError(errno.EEXIST, f"another file is at {origin}")
            if not os.path.lexists(origin):
                moves.bytes += os.lstat(moved).st_size
                if not dry_run:
                    os.makedirs(os.path.dirname(origin), exist_ok=True)
                    _rename(moved, origin)
                moves.moved.append((moved, origin))
            elif os.path.lexists(moved) and not dry_run:
                os.unlink(moved)  # a kill left a second name for the same file
        except OSError as error:
            moves.left.append(Skipped(moved, f"it cannot be restored: {cause(error)}"))
            continue
        if not dry_run:
            with db.writing():
                db.execute("DELETE FROM moves WHERE target = ?", (blob,))
    return moves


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
    """Unlike `os.rename` it never replaces a file. Across drives the origin goes once its copy has been read back."""
    try:
        os.link(origin, target)
    except FileExistsError:
        raise
    except OSError:
        with open(origin, "rb") as source, open(target, "x+b") as copy:
            try:
                shutil.copyfileobj(source, copy)
                copy.flush()
                os.fsync(copy.fileno())
                if digest_of(copy) != digest_of(source):
                    raise OSError(errno.EIO, "the copy differs from the file") from None
            except BaseException:
                copy.close()
                os.unlink(target)
                raise
        with suppress(OSError):
            shutil.copystat(origin, target)
    try:
        os.unlink(origin)
    except OSError:
        if os.path.lexists(origin):
            os.unlink(target)
        raise
