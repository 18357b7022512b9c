"""The check of a path that a report is to be written to."""

import os

from lookalike.errors import UsageError

HTML_EXTENSIONS = (".html", ".htm")


def check_output_path(path: str | os.PathLike[str], *extensions: str) -> str:
    """Return the path with `~` expanded, if it has one of the extensions and lies in a folder that exists.

    Call it before the work, so that none is lost to a mistyped folder, and no dataset is overwritten by a slip.
    """
    path = os.path.expanduser(path)
    if not path.lower().endswith(extensions):
        raise UsageError(f"cannot write {path}: its name must end in {' or '.join(extensions)}")
    if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
        raise UsageError(f"cannot write {path}: it must be a file in a folder that exists")
    return path
