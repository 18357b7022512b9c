"""A segment is an immutable folder: the keys and vectors of some items at one moment, and a way to search them."""

from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from lookalike.indexes import calibration
from lookalike.indexes.calibration import Approximation, Calibration
from lookalike.indexes.kinds import IndexChoice
from lookalike.indexes.local import files
from lookalike.indexes.local.vector_file import VectorFile, exact_search
from lookalike.indexes.protocol import Mask, Neighbours
from lookalike.models.encoder import Vectors

_KEYS, _VECTORS, _TEXTS = "keys.npy", "vectors.f32", "texts.npy"


@dataclass(frozen=True)
class Record:
    """What the store keeps of a segment."""

    name: str
    sequence: int  # of the store's last write that it holds
    size: int
    dimensions: int
    kind: str
    target: float
    calibration: dict[str, Any] | None
    seals: dict[str, list[int]] = field(default_factory=dict)

    @property
    def disk_bytes(self) -> int:
        return sum(size for size, _, _ in self.seals.values())

    @property
    def memory_bytes(self) -> int:
        """What searches keep resident, at most."""
        return self.disk_bytes - (self.seals[_VECTORS][0] if self.kind != "flat" else 0)


def _approximation(kind: str) -> type[Approximation]:
    from lookalike.indexes.local.hnsw import Graph
    from lookalike.indexes.local.ivf import Inverted

    return Graph if kind == "hnsw" else Inverted


def write_vectors(folder: Path, batches: Iterable[tuple[list[int], Vectors]]) -> int:
    """The first step, which needs the store. Returns how many there are."""
    folder.mkdir(parents=True)
    keys = [np.zeros(0, np.int64)]
    with (folder / _VECTORS).open("wb") as file:
        for batch, vectors in batches:
            keys.append(np.array(batch, np.int64))
            file.write(np.ascontiguousarray(vectors, "<f4").data)
    np.save(folder / _KEYS, np.concatenate(keys))
    return sum(map(len, keys))


def finish(
    folder: Path, sequence: int, size: int, dimensions: int, choice: IndexChoice, texts: Callable[[], Vectors | None]
) -> Record:
    """Train and tune the index. `texts` gives text queries to tune it on, if it will be searched by any."""
    kind, tuned = choice.kind_for(size, dimensions), None
    if kind != "flat":
        with closing(VectorFile(folder / _VECTORS, size, dimensions)) as vectors:
            _approximation(kind).write(folder, kind, vectors)
            if (probes := texts()) is not None:
                np.save(folder / _TEXTS, probes)
            tuned = vars(calibration.calibrate(_approximation(kind)(folder), vectors, probes, choice.recall))
    return Record(folder.name, sequence, size, dimensions, kind, choice.recall, tuned, files.seal(folder))


def stored_texts(folder: Path) -> Vectors | None:
    return np.load(folder / _TEXTS) if (folder / _TEXTS).exists() else None


class Segment:
    def __init__(self, folder: Path, record: Record) -> None:
        self.keys = np.asarray(np.load(folder / _KEYS, mmap_mode="r"))
        self._file = VectorFile(folder / _VECTORS, record.size, record.dimensions)
        self._calibration = Calibration.from_json(record.calibration) if record.calibration else None
        self._approximation = _approximation(record.kind)(folder) if record.calibration else None

    def search(self, queries: Vectors, k: int, allowed: Mask | None, by_text: bool) -> list[Neighbours]:
        if self._approximation and self._calibration:
            search = calibration.Search(self._approximation, self._file, allowed)
            found = [self._calibration.search(search, query, k, by_text) for query in queries]
        else:
            found = exact_search(self._file.mapped, queries, k, allowed)
        return [Neighbours(self.keys[rows], scores) for rows, scores in found]
