"""Inverted lists, with RaBitQ codes (Gao and Long, 2024), product codes or whole vectors in them.

No fixed number of lists is probed. A first look at the nearest few tells how far off the k-th neighbour is, and
then every list that may well hold something nearer is scanned. So an easy query costs little, and a hard one, a
large k or a narrow filter gets what it needs.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from lookalike.encoders.protocol import Vectors
from lookalike.indexes import files
from lookalike.indexes.calibration import Allowed
from lookalike.indexes.protocol import Rows
from lookalike.indexes.vectors import VectorFile
from lookalike.progress import progress

_POINTS_A_LIST = 39  # that FAISS wants to train on
_FIRST_LISTS = 6
_COUNTED_ROWS = 100_000  # a filter that keeps up to so many is worth counting by list, to skip the lists without any


class Inverted:
    # A vector in a list of radius r, whose centre is d from the query, is at d² + r² - 2 r d cos(angle) from it,
    # squared. The reach is the largest such cosine that the search allows for.
    reaches: Sequence[float] = (*(round(0.02 * 1.09**step, 4) for step in range(45)), math.inf)

    def __init__(self, folder: Path) -> None:
        self._index = files.map_faiss(folder / "lists.faiss")
        self._centres, self._lists = (
            np.asarray(np.load(folder / f"{n}.npy", mmap_mode="r")) for n in ("centres", "lists")
        )
        self._squares, self._spreads, self._sizes = np.load(folder / "shapes.npy")
        is_rabitq = isinstance(self._index, faiss.IndexIVFRaBitQFastScan)
        self._parameters = faiss.IVFRaBitQSearchParameters(qb=8) if is_rabitq else faiss.SearchParametersIVF()

    @staticmethod
    def write(folder: Path, kind: str, vectors: VectorFile) -> None:
        size, width = vectors.size, vectors.dimensions
        lists = max(4, min(round(2 * math.sqrt(size)), size // (4 * _POINTS_A_LIST)))
        parts = max(part for part in range(1, max(2, width // 8 + 1)) if width % part == 0)
        codes = {"compressed": "RaBitQfs", "ivf": "Flat", "ivfpq": f"PQ{parts}np"}[kind]
        index = faiss.index_factory(width, f"IVF{lists},{codes}")
        index.cp.niter, index.cp.min_points_per_centroid = 8, 1
        if kind == "ivfpq":
            index.pq.cp.niter, index.pq.cp.min_points_per_centroid, index.pq.cp.max_points_per_centroid = 10, 1, 64
        with progress("Building the index", size, "vectors") as advance:
            sample = np.random.default_rng(0).choice(
                size, min(size, max(10_000, _POINTS_A_LIST * lists)), replace=False
            )
            index.train(vectors.take(np.sort(sample)))
            for _, block in vectors.blocks():
                index.add(block)
                advance(len(block))
        files.write_faiss(index, folder / "lists.faiss")

        centres, members = index.quantizer.reconstruct_n(), np.zeros(size, np.min_scalar_type(lists))
        for number in (number for number in range(lists) if index.get_list_size(number)):
            members[faiss.rev_swig_ptr(index.invlists.get_ids(number), index.get_list_size(number))] = number
        squares, sizes, products = (centres**2).sum(axis=1), np.bincount(members, minlength=lists), np.zeros(lists)
        for start, block in vectors.blocks():
            own = members[start : start + len(block)]
            products += np.bincount(own, np.einsum("ij,ij->i", block, centres[own]), lists)
        spreads = (1 + squares - 2 * products / np.maximum(sizes, 1)).clip(1e-6)  # mean squared radii
        for name, values in (
            ("centres", centres),
            ("lists", members),
            ("shapes", np.array([squares, spreads, sizes], np.float32)),
        ):
            np.save(folder / f"{name}.npy", values)

    def candidates(self, query: Vectors, k: int, wanted: int, reach: float, allowed: Allowed | None) -> Rows | None:
        distances = np.maximum(1 + self._squares - 2 * (self._centres @ query), 1e-9)  # squared, as are all here
        sizes = self._sizes
        if allowed and allowed.size <= _COUNTED_ROWS:
            sizes = np.bincount(self._lists[allowed.rows], minlength=len(sizes))
        selector = allowed and faiss.IDSelectorBitmap(len(allowed.bits), faiss.swig_ptr(allowed.bits))
        self._parameters.sel = selector
        scale = 2 * np.sqrt(self._spreads * distances)
        usual = np.where(sizes > 0, distances + self._spreads, np.inf)

        found, rows = np.zeros(0, np.float32), np.zeros(0, np.int64)
        bounds, step, radius = usual - min(reach, 1) * scale, _FIRST_LISTS, math.inf
        lists = np.argsort(bounds)[: np.count_nonzero(sizes)]
        bounds, done = bounds[lists] - (0 if reach <= 1 else math.inf), 0
        while (end := min(done + step, int(bounds.searchsorted(radius)))) > done:
            estimates, more = self._scan(query, lists[done:end], distances, wanted)
            found, rows = np.concatenate([found, estimates]), np.concatenate([rows, more])
            order = found.argsort()[:wanted]
            found, rows, done, step = found[order], rows[order], end, 5 * step
            radius = found[k - 1] if len(found) >= k else math.inf
        self._parameters.sel = None
        return rows

    def _scan(self, query: Vectors, lists: Rows, distances: Vectors, wanted: int) -> tuple[NDArray[Any], Rows]:
        estimates, rows, coarse = np.empty(wanted, np.float32), np.empty(wanted, np.int64), distances[lists]
        self._parameters.nprobe = len(lists)
        arrays = (query, lists, coarse, estimates, rows)
        x, assigned, coarse_at, estimates_at, rows_at = map(faiss.swig_ptr, arrays)
        self._index.search_preassigned_c(
            1, x, wanted, assigned, coarse_at, estimates_at, rows_at, False, self._parameters
        )
        is_real = rows >= 0
        return estimates[is_real], rows[is_real]
