"""A dataset's vectors, cached by content, space and precision, so that a second run embeds nothing."""

import hashlib
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from lookalike.datasets.dataset import Dataset
from lookalike.embedding.pipeline import Pipeline, Read
from lookalike.errors import PictureError
from lookalike.metrics import Integers
from lookalike.models.backbone import Backbone
from lookalike.models.cache import cache_folder, exclusively
from lookalike.models.encoder import Vectors
from lookalike.models.onnx.runtime import GRAPH_VERSION
from lookalike.parallel import batched
from lookalike.progress import progress
from lookalike.results import Skipped
from lookalike.sources.contents import read_content
from lookalike.store import items, spaces
from lookalike.store.database import Database, to_blob
from lookalike.store.staging import Task

_TEXT = "text"  # in the place of a box
_A_COMMIT, _A_READ = 128, 10_000


@dataclass(frozen=True)
class Embedded:
    vectors: Vectors  # (the dataset's rows, dimensions), zero where not embedded
    digests: dict[int, bytes]  # of the rows that were
    skipped: list[Skipped]


class VectorCache:
    """A store like a collection's, with no items. Several processes may use one at once."""

    def __init__(self, model: Backbone) -> None:
        self.model, self.embedded = model, 0
        folder = cache_folder() / "vectors" / f"{model.fingerprint}-{model.precision}-v{GRAPH_VERSION}"
        self.db, self._rate_file = Database(str(folder)), folder / "rate"
        with exclusively(folder), self.db.bulk_job(create=True), self.db.writing():
            self._space = spaces.save_space(self.db, model.fingerprint, model.choice, model.dimensions)
            self.db.execute("CREATE TABLE IF NOT EXISTS checksums (digest, box, checksum, PRIMARY KEY (digest, box))")

    def close(self) -> None:
        self.db.close()

    @property
    def rate(self) -> float | None:
        """Pictures a second through the model on all cores, when it last embedded enough to tell."""
        with suppress(OSError, ValueError):
            return float(self._rate_file.read_text())
        return None

    def pictures(self, data: Dataset, rows: Integers) -> Embedded:
        db = self.db
        found = Embedded(np.zeros((len(data), self.model.dimensions), np.float32), {}, [])

        def write(read: Read) -> None:
            found.digests[read.task.number] = read.digest

        def skip(task: Task, reason: str) -> None:
            found.skipped.append(Skipped(task.location, reason, data.name if task.row else None, task.row))

        tasks = (Task(n, data.locations[n], data.boxes[n], None, None, None, 0, data.rows[n]) for n in rows.tolist())
        pipeline = Pipeline(db, self._space, lambda: self.model)
        with db.errors():
            pipeline.run(tasks, len(rows), write, skip)
        found.vectors[list(found.digests)] = self._read([(one, data.boxes[row]) for row, one in found.digests.items()])
        self.embedded += pipeline.embedded
        if pipeline.rate:
            self._rate_file.write_text(f"{pipeline.rate:.1f}")
        return found

    def texts(self, texts: Sequence[str]) -> Vectors:
        names = [(hashlib.sha256(to_blob(text)).digest(), _TEXT) for text in texts]
        return self.named(names, lambda places: self.model.embed_texts(texts[n] for n in places), "texts")

    def named(self, names: Sequence[tuple[bytes, str]], embed: Callable[[list[int]], Vectors], unit: str) -> Vectors:
        """The vectors of a digest and a box each. `embed` is given the places of those that are not cached."""
        new = [n for n, name in enumerate(names) if not self.has(*name)]
        with progress("Embedding", len(new), unit) as advance:
            for start in range(0, len(new), _A_COMMIT):
                batch = new[start : start + _A_COMMIT]
                self.save([(*names[n], vector) for n, vector in zip(batch, embed(batch), strict=True)])
                advance(len(batch))
        return self._read(names)

    def has(self, digest: bytes, box: str) -> bool:
        with self.db.errors():
            return spaces.find_vector(self.db, self._space, digest, box) is not None

    def save(self, vectors: Iterable[tuple[bytes, str, Vectors]]) -> None:
        with self.db.writing():
            self.embedded += sum(spaces.save_vector(self.db, self._space, *entry) for entry in vectors)

    def share_known(self, data: Dataset, rows: Integers) -> float:
        """How much of these pictures is cached. It fetches nothing."""
        known = 0
        for row in rows.tolist():
            with suppress(PictureError), (content := read_content(data.locations[row])).file:
                known += self.has(content.digest, data.boxes[row])
        return known / len(rows)

    def thumbnail(self, digest: bytes, box: str) -> bytes | None:
        with self.db.errors():
            return items.stored_thumbnail(self.db, digest, box)

    def _read(self, names: Sequence[tuple[bytes, str]]) -> Vectors:
        """SQLite keeps no checksums, so a vector gets one when it is first read: in the run that made it."""
        db, vectors = self.db, np.empty((len(names), self.model.dimensions), np.float32)
        for batch in batched(enumerate(names), _A_READ):
            with db.writing():
                for place, name in batch:
                    vector = spaces.find_vector(db, self._space, *name)
                    known = db.one("SELECT checksum FROM checksums WHERE (digest, box) = (?, ?)", name)
                    if vector is None or known not in (None, checksum := zlib.crc32(vector.data)):
                        raise db.damaged("a vector has changed")
                    if known is None:
                        db.execute("INSERT INTO checksums VALUES (?, ?, ?)", (*name, checksum))
                    vectors[place] = vector
        return vectors
