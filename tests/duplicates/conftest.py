import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from lookalike import Collection


@dataclass
class Drive:
    """A folder of files, and the collection that it is indexed into. Names are relative to the folder."""

    folder: Path
    collection: Collection
    written: int = 0

    @property
    def aside(self):
        return self.folder.parent / "aside"

    def put(self, files):
        """Write files, each an hour younger than the last, and index the folder."""
        for name, content in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            self.written += 1
            os.utime(path, (1.6e9 + 3600 * self.written,) * 2)
        self.collection.index(self.folder)
        return self

    def name(self, path):
        return Path(path).relative_to(self.folder).as_posix()

    def groups(self, **options):
        return [(group.kind, *map(self.name, group.paths)) for group in self.collection.duplicates(**options)]

    def move(self, found=None, **options):
        """Move duplicates, copies too, and return the names that have gone from the folder."""
        before = self.names()
        found = self.collection.duplicates() if found is None else found
        self.collection.move_duplicates(found, self.aside, **{"copies": True} | options)
        return before - self.names()

    def names(self):
        return {self.name(path) for path in self.folder.rglob("*") if path.is_file()}


@pytest.fixture
def drive(collection, tmp_path):
    return Drive(tmp_path / "drive", collection)
