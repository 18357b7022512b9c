"""What the store keeps of each remote collection that it has made. A record is written before its collection is."""

import json
import os
import socket
from dataclasses import asdict, dataclass, field
from uuid import uuid4

from lookalike.indexes.kinds import IndexChoice
from lookalike.indexes.local.index import View
from lookalike.store.database import Database, to_json

PREFIX = "remote "  # of their names in the table `indexes`


@dataclass(frozen=True)
class Home:
    """Where the store was. A copy has the same records, and must leave those collections to the original."""

    host: str
    folder: str
    inode: int

    @classmethod
    def of(cls, db: Database) -> "Home":
        return cls(socket.gethostname(), db.folder, os.stat(db.folder).st_ino)

    def is_now(self, here: "Home") -> bool:
        """A restored backup has another inode, a container another host, and a moved folder another name."""
        if self.folder == here.folder:
            return self.host == here.host or self.inode == here.inode
        return (self.host, self.inode) == (here.host, here.inode) and not _is_folder(self.folder, self.inode)


def _is_folder(path: str, inode: int) -> bool:
    """A snapshot of a file system keeps its inodes."""
    return os.path.isdir(path) and not os.path.islink(path) and os.stat(path).st_ino == inode


@dataclass
class Record:
    kind: str
    url: str
    view: str
    home: Home
    name: str = field(default_factory=lambda: f"Lookalike_{uuid4().hex[:16]}")  # Weaviate insists on the capital
    mark: str = field(default_factory=lambda: f"Kept by Lookalike, {uuid4().hex}")
    born: int | None = None  # the store's sequence when it was created, or None until it is
    cursor: list[int] = field(
        default_factory=lambda: [0, 0]
    )  # the sequence and the key of the last change that was sent
    sequence: int = 0  # at which it was last found to agree with the store. Readers rely on it up to there
    size: int = 0  # at that moment
    fields: list[str] = field(default_factory=list)  # of its rows' numbers
    outsized: list[int] = field(default_factory=list)  # keys of items that it cannot hold in full
    measured_size: int = 0
    efforts: dict[str, int] = field(default_factory=dict)  # for pictures and for texts
    recall: dict[str, float] = field(default_factory=dict)

    def emptied(self) -> "Record":
        return Record(self.kind, self.url, self.view, self.home, self.name, self.mark)


def read_all(db: Database) -> list[Record]:
    rows = db.execute("SELECT segments FROM indexes WHERE name GLOB ?", (f"{PREFIX}*",))
    return [Record(**own | {"home": Home(**own["home"])}) for own in (json.loads(text) for (text,) in rows)]


def find(db: Database, choice: IndexChoice, view: View) -> Record | None:
    """It may be the record of another store, of which this one is a copy."""
    wanted = (choice.kind, choice.url, view.name)
    return next((record for record in read_all(db) if (record.kind, record.url, record.view) == wanted), None)


def is_own(db: Database, record: Record) -> bool:
    return record.home.is_now(Home.of(db))


def save(db: Database, record: Record) -> None:
    """Unless it is stored as it is, so that a mere check writes nothing."""
    values = (PREFIX + record.name, to_json(asdict(record)))
    if not db.one("SELECT 1 FROM indexes WHERE (name, segments) = (?, ?)", values):
        with db.writing():
            db.execute("INSERT OR REPLACE INTO indexes VALUES (?, ?)", values)


def forget(db: Database, record: Record) -> None:
    with db.writing():
        db.execute("DELETE FROM indexes WHERE name = ?", (PREFIX + record.name,))
