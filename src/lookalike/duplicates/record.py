"""The record of moves that a destination keeps of itself, so that they can be undone without the collection.

It is the destination's ignore file, with a line of JSON for each picture and the files that went with it. Lines are
only added, each before its move. So a line may tell of a file that never came, or that has gone back.
"""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lookalike.files import flush
from lookalike.sources.folders import IGNORE_FILE, is_under

Pairs = Sequence[tuple[str, str]]


class Record:
    """The record in one destination."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._path = Path(folder, IGNORE_FILE)
        self._lines = self._path.read_bytes().split(b"\n") if self._path.is_file() else [b""]

    def add(self, moves: Pairs) -> None:
        """Write down the origins and targets of a picture and its companions, unless a killed run has just done so."""
        files = [{"file": os.path.relpath(target, self._folder), "from": origin} for origin, target in moves]
        line = json.dumps({"destination": self._folder, "files": files}).encode()
        if self._lines[-2:] == [line, b""]:
            return
        os.makedirs(self._folder, exist_ok=True)
        with self._path.open("ab") as file:
            file.write((b"\n" if self._lines[-1] else b"") + line + b"\n")  # a full disk may have cut the last one off
            flush(file)
        self._lines = [line, b""]

    def latest_first(self) -> list[Pairs]:
        """Return the moves as the places of their files here and their origins. A later use of a name holds."""
        moves: list[Pairs] = []
        seen: set[str] = set()
        for line in reversed(self._lines):
            with suppress(ValueError, LookupError, TypeError):
                entry = json.loads(line)
                pairs = [self._locate(file["file"], file["from"], entry["destination"]) for file in entry["files"]]
                pairs = [(aside, origin) for aside, origin in pairs if aside not in seen]
                if pairs and all(is_under(aside, self._folder) for aside, _ in pairs):
                    seen.update(aside for aside, _ in pairs)
                    moves.append(pairs)
        return moves

    def _locate(self, name: str, origin: str, old_destination: str) -> tuple[str, str]:
        """Follow an archive that has moved together with the destination, as on a drive with another name."""
        if old_destination != self._folder:
            with suppress(ValueError):  # they were on two drives of Windows
                moved = os.path.normpath(os.path.join(self._folder, os.path.relpath(origin, old_destination)))
                if os.path.isdir(os.path.dirname(moved)):
                    origin = moved
        return os.path.normpath(os.path.join(self._folder, name)), origin
