"""Match the patterns of `index --exclude`, which are written as in a `.gitignore`."""

import fnmatch
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

from lookalike.errors import UsageError
from lookalike.images.formats import is_object
from lookalike.sources import locations

_ANY_FOLDERS = "**"


class Exclusions:
    """The patterns of a source whose folder is `root`. Case and the composition of accents do not count.

    A pattern matches the end of a path, in whole names. One that starts with a slash matches from the root.
    """

    def __init__(self, root: str, patterns: Iterable[str]) -> None:
        self._root_length = len(locations.join(root, ""))
        self._patterns = [_compile(pattern) for pattern in patterns]

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def matches(self, path: str) -> bool:
        """Return whether a pattern matches this very file or folder, which is under the root."""
        if not self._patterns:
            return False
        names = _fold(path[self._root_length :]).split("/")
        return any(_match(names, len(names), steps, len(steps)) for steps in self._patterns)

    def covers(self, path: str) -> bool:
        """Return whether a pattern matches the path, or a folder that it is in."""
        return any(self.matches(step) for step in locations.self_and_parents(path) if len(step) > self._root_length)


def stored_pattern(pattern: str, folder: str, root: str) -> str:
    """Return a pattern that was given for a folder as the source at `root` keeps it. A path is read as that path."""
    if not isinstance(pattern, str) or not pattern.strip("/\\. "):
        raise UsageError(f"--exclude takes a name, a path or a pattern such as '*.png', not {pattern!r}")
    below_folder = _path_below(pattern, folder)
    pattern = pattern.replace(os.sep, "/").rstrip("/") if below_folder is None else f"/{below_folder}"
    if pattern.startswith("./"):
        pattern = pattern.removeprefix(".")
    return moved_pattern(pattern, folder, root)


def moved_pattern(pattern: str, folder: str, root: str) -> str:
    """Return the pattern for `root` that matches what this one does for a folder in it."""
    if folder == root:
        return pattern
    subfolder = _escape(folder[len(locations.join(root, "")) :].replace(os.sep, "/"))
    return f"/{subfolder}{pattern}" if pattern.startswith("/") else f"/{subfolder}/{_ANY_FOLDERS}/{pattern}"


def _path_below(pattern: str, folder: str) -> str | None:
    """Return the rest of a pattern that spells a way into the folder, such as `photos/private` or `~/photos/*.png`."""
    inside = locations.join(folder, "")
    is_a_path = os.path.isabs(pattern) or is_object(pattern) or pattern.startswith(("~", ".."))
    if "\0" in pattern or not (is_a_path or not os.path.join(os.getcwd(), "").startswith(inside)):
        return None
    if is_object(pattern):
        spellings = [locations.resolve(pattern)]
    else:
        path = os.path.abspath(os.path.expanduser(pattern))
        steps = reversed(list(locations.self_and_parents(path)))  # links are resolved only as far as the folder
        spellings = [os.path.realpath(step) + path[len(step) :] for step in steps]
    below = next((spelling[len(inside) :] for spelling in spellings if spelling.startswith(inside)), None)
    return below.replace(os.sep, "/") if below else None


def _compile(pattern: str) -> list[Callable[[str], bool] | None]:
    """Return a test for each name in a pattern, and None for any number of folders. `*/a/*` is read as `find` does."""
    anchored = pattern if pattern.startswith("/") else f"{_ANY_FOLDERS}/{pattern.removeprefix('*/')}"
    return [None if name == _ANY_FOLDERS else _name_test(name) for name in _fold(anchored).split("/") if name]


def _name_test(pattern: str) -> Callable[[str], bool]:
    expression = re.compile(fnmatch.translate(pattern))
    return lambda name: name == pattern or bool(expression.match(name))  # a folder may be called `[old]`


def _match(names: Sequence[str], end: int, steps: Sequence[Callable[[str], bool] | None], count: int) -> bool:
    """Return whether the first `count` steps match the first `end` names."""
    if not count:
        return not end
    test = steps[count - 1]
    if test is None:
        return any(_match(names, shorter, steps, count - 1) for shorter in range(end + 1))
    return end > 0 and test(names[end - 1]) and _match(names, end - 1, steps, count - 1)


def _escape(path: str) -> str:
    return re.sub(r"[*?[]", r"[\g<0>]", path)


def _fold(path: str) -> str:
    return unicodedata.normalize("NFC", path).lower().replace(os.sep, "/")
