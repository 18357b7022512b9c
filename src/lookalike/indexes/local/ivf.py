"""Inverted lists, with RaBitQ codes (Gao and Long, 2024), product codes or whole vectors in them."""

import math
from collections.abc import Sequence
from pathlib import Path

import faiss
import numpy as np

from lookalike.indexes.calibration import Allowed, K
from lookalike.indexes.local import files
from lookalike.indexes.local.vector_file import VectorFile
from lookalike.indexes.protocol import Rows
from lookalike.models.encoder import Vectors
from lookalike.models.heads import unit
from lookalike.progress import progress

_POINTS_A_LIST = 39  # that FAISS wants to train on
_COUNTED_ROWS = 30_000  # of a filter's, to tell which lists it keeps much of
_NEAR_LISTS = 6
_DEPTH_POWER = 0.4  # to find n times as many neighbours, scan n to this power as many vectors
_FAR_COSINE, _FAR_STRETCH = 0.5, 8


class Inverted:
    reaches: Sequence[float] = (*(round(100 * 1.2**step) for step in range(66)), math.inf)  # vectors scanned

    def __init__(self, folder: Path) -> None:
        def mapped(name: str) -> np.ndarray:
            return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))

        self._index = files.map_faiss(folder / "lists.faiss")
        self._directions, self._lengths, self._sizes, self._lists = map(
            mapped, ("directions", "lengths", "sizes", "lists")
        )
        self._is_rabitq = isinstance(self._index, faiss.IndexIVFRaBitQFastScan)
        self._rotation = mapped("rotation") if self._is_rabitq else None
        self._usual_size = self._index.ntotal / len(self._sizes)

    @staticmethod
    def write(folder: Path, kind: str, vectors: VectorFile) -> None:
        size, width, rng = vectors.size, vectors.dimensions, np.random.default_rng(0)
        lists = max(4, min(round(2 * math.sqrt(size)), size // (4 * _POINTS_A_LIST)))
        parts = max(part for part in range(1, max(2, width // 8 + 1)) if width % part == 0)
        codes = {"compressed": "RaBitQfs", "ivf": "Flat", "ivfpq": f"PQ{parts}np"}[kind]
        index = faiss.index_factory(width, f"IVF{lists},{codes}")
        index.cp.niter, index.cp.min_points_per_centroid = 6, 1
        if kind == "ivfpq":
            index.pq.cp.niter, index.pq.cp.min_points_per_centroid, index.pq.cp.max_points_per_centroid = 10, 1, 64
        # RaBitQ keeps one sign for each dimension, so it needs them all to matter alike.
        rotation = faiss.RandomRotationMatrix(width, width) if kind == "compressed" else None
        if rotation:
            rotation.init(0)

        def rotated(block: Vectors) -> Vectors:
            return np.asarray(rotation.apply(block)) if rotation else block

        with progress("Building the index", size, "vectors") as advance:
            sample = rng.choice(size, min(size, max(10_000, _POINTS_A_LIST * lists)), replace=False)
            index.train(rotated(vectors.take(np.sort(sample))))
            for _, block in vectors.blocks():
                index.add(rotated(block))
                advance(len(block))
        files.write_faiss(index, folder / "lists.faiss")

        centres, members = np.asarray(index.quantizer.reconstruct_n()), np.zeros(size, np.min_scalar_type(lists))
        sizes = np.array([index.get_list_size(number) for number in range(lists)])
        for number in np.flatnonzero(sizes).tolist():
            members[faiss.rev_swig_ptr(index.invlists.get_ids(number), int(sizes[number]))] = number
        arrays = {"directions": unit(centres), "lengths": np.linalg.norm(centres, axis=1), "sizes": sizes}
        for name, values in (
            arrays
            | {"lists": members}
            | ({"rotation": faiss.vector_to_array(rotation.A).reshape(width, -1)} if rotation else {})
        ).items():
            np.save(folder / f"{name}.npy", values)

    def candidates(self, query: Vectors, k: int, wanted: int, reach: float, allowed: Allowed | None) -> Rows | None:
        query = query if self._rotation is None else self._rotation @ query
        cosines = self._directions @ query
        lists = self._probes(cosines, reach * (k / K) ** _DEPTH_POWER, allowed)
        # RaBitQ's error grows with the distance from a list's centre. A longer query ranks unit vectors alike, and
        # where that distance is large anyway, as for a text, it leaves the centre little say.
        stretch = _FAR_STRETCH if self._is_rabitq and cosines[lists[0]] < _FAR_COSINE else 1
        lengths = self._lengths[lists]
        distances = stretch**2 + lengths * (lengths - 2 * stretch * cosines[lists])  # squared
        estimates, rows = np.empty(wanted, np.float32), np.empty(wanted, np.int64)
        arrays = (stretch * query, lists, distances, estimates, rows)  # FAISS gets bare pointers to these
        x, assigned, coarse, *out = map(faiss.swig_ptr, arrays)
        selector = faiss.IDSelectorBitmap(len(allowed.bits), faiss.swig_ptr(allowed.bits)) if allowed else None
        parameters = faiss.IVFRaBitQSearchParameters(qb=8) if self._is_rabitq else faiss.SearchParametersIVF()
        parameters.nprobe, parameters.sel = len(lists), selector
        with files.on_one_thread():
            self._index.search_preassigned_c(1, x, wanted, assigned, coarse, *out, False, parameters)
        return rows[rows >= 0]

    def _probes(self, cosines: Vectors, budget: float, allowed: Allowed | None) -> Rows:
        """The nearest lists that hold `budget` vectors. A filter widens that, the more if it leads away."""
        some = math.ceil(min(len(cosines), 8 + 3 * budget / self._usual_size)) if not allowed else len(cosines)
        lists = np.argpartition(-cosines, some - 1)[:some] if some < len(cosines) else np.arange(some)
        lists = lists[np.argsort(-cosines[lists])]
        if allowed:
            share = allowed.size / len(allowed.mask)
            budget /= share**_DEPTH_POWER
            if share < 0.99:
                step = math.ceil(allowed.size / _COUNTED_ROWS)
                counts = np.bincount(self._lists[allowed.sample(step)], minlength=len(cosines)) * step
                near = lists[:_NEAR_LISTS]
                budget *= max(1, share * self._sizes[near].sum() / (counts[near].sum() + 1)) ** 0.7
                lists = lists[counts[lists] > 0] if step == 1 else lists
        return lists[: np.cumsum(self._sizes[lists]).searchsorted(budget) + 1]
