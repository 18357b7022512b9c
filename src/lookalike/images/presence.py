"""Tell whether pictures' files are still there, without waiting for a drive that does not answer."""

import os
import re
import threading
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, TypeAlias

from lookalike.images.formats import is_url

Missing: TypeAlias = Literal["gone", "away"]

PATIENCE_SECONDS = 0.5  # for one answer from a drive
_DRIVE_DEPTH = 3  # folders in the longest usual mount point, /media/user/drive
_END_OF_SHARD = re.compile(r"(?<=\.tar)[/\\]", re.IGNORECASE)  # in the path of a member

_overdue: dict[str, "_Check"] = {}  # by drive, so that a dead share holds one thread and delays one search


def missing_files(paths: Iterable[str]) -> dict[str, Missing]:
    """Return those of the paths that have no file now. URLs are not asked.

    A file is `gone` if its folder shows other things, and `away` if the folder is missing, empty or does not answer.
    """
    by_drive = defaultdict(list)
    for path in dict.fromkeys(paths):
        if path and not is_url(path):
            by_drive[_drive_of(path)].append(path)

    missing: dict[str, Missing] = {}
    checks = {}
    for drive, on_drive in by_drive.items():
        earlier = _overdue.get(drive)
        if earlier and earlier.is_alive():
            missing |= dict.fromkeys(on_drive, "away")
        else:
            checks[drive] = _Check(on_drive)
            checks[drive].start()
    for drive, check in checks.items():
        missing |= check.wait()
        if check.is_alive():
            _overdue[drive] = check
    return missing


class _Check(threading.Thread):
    """Looks for some files. It is a daemon, since a call to a dead share cannot be interrupted."""

    def __init__(self, paths: list[str]) -> None:
        super().__init__(daemon=True)
        self._paths = paths
        self._answers: list[Missing | None] = []

    def run(self) -> None:
        for path in self._paths:
            self._answers.append(_look_for(path))

    def wait(self) -> dict[str, Missing]:
        """Wait while answers keep coming, and return the missing files. Those with no answer are away."""
        answered = -1
        while self.is_alive() and answered < len(self._answers):
            answered = len(self._answers)
            self.join(PATIENCE_SECONDS)
        answers = list(self._answers)
        missing = {path: answer for path, answer in zip(self._paths, answers, strict=False) if answer}
        return missing | dict.fromkeys(self._paths[len(answers) :], "away")


def _drive_of(path: str) -> str:
    return os.sep.join(os.path.dirname(path).split(os.sep)[: _DRIVE_DEPTH + 1])


def _look_for(path: str) -> Missing | None:
    if os.path.isfile(path):
        return None
    if any(os.path.isfile(path[: end.start()]) for end in _END_OF_SHARD.finditer(path)):
        return None
    try:
        with os.scandir(os.path.dirname(path)) as children:
            return "gone" if any(not child.name.startswith(".") for child in children) else "away"
    except (OSError, ValueError):
        return "away"
