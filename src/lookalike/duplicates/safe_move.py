"""Move one file, also to another drive, so that nothing is overwritten and a kill loses nothing."""

import errno
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from lookalike.errors import cause, remedy
from lookalike.files import flush, flush_folder, remove_leftovers, temporary_path
from lookalike.sources.contents import digest_of


def move_file(origin: str, target: str) -> None:
    """Move a file, or finish a move that was killed. The target is never there in part."""
    if os.path.lexists(target):
        remove_leftovers(Path(target))
        if os.path.lexists(origin):
            require_same_bytes(origin, target)
            _unlink(origin)
        return
    os.makedirs(os.path.dirname(target), exist_ok=True)
    try:
        os.rename(origin, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _move_to_another_drive(origin, target)


def require_same_bytes(origin: str, target: str) -> None:
    """Raise unless these are two separate files with the same bytes, as a kill after copying leaves them."""
    if os.path.islink(target) or not os.path.isfile(target) or os.path.samefile(origin, target):
        raise _target_taken(target)
    with open(origin, "rb") as first, open(target, "rb") as second:
        if digest_of(first) != digest_of(second):
            raise _target_taken(target)


def describe_error(error: OSError) -> str:
    """Give the cause of a failed move, and any remedy."""
    return ". ".join(filter(None, [cause(error), remedy(error)]))


def _move_to_another_drive(origin: str, target: str) -> None:
    _copy_and_verify(origin, target)
    try:
        _unlink(origin)
    except OSError:
        if os.path.lexists(origin):
            _unlink(target)
        raise


def _copy_and_verify(origin: str, target: str) -> None:
    """Copy a file under a temporary name, read the copy back, and only then give it its name."""
    with temporary_path(Path(target)) as partial:
        with open(origin, "rb") as source, partial.open("x+b") as copy:
            shutil.copyfileobj(source, copy)
            flush(copy)
            if digest_of(copy) != digest_of(source):
                raise OSError(errno.EIO, "the copy differs from the file")
        with suppress(OSError):
            shutil.copystat(origin, partial)
        if os.path.lexists(target):
            raise _target_taken(target)
        os.rename(partial, target)
    flush_folder(Path(target).parent)


def _unlink(path: str) -> None:
    if os.name == "nt":  # which deletes no read-only file
        os.chmod(path, stat.S_IWRITE)
    os.unlink(path)


def _target_taken(target: str) -> OSError:
    return FileExistsError(errno.EEXIST, f"another file is at {target}. Move that one away, and run the command again")
