"""Inverted lists (IVF), with RaBitQ codes (Gao and Long, 2024), product codes or whole vectors in them."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from lookalike.indexes.calibration import K
from lookalike.indexes.local import faiss_calls
from lookalike.indexes.local.refine import IdSelector
from lookalike.indexes.local.vector_file import VectorFile
from lookalike.indexes.protocol import Rows, Scores
from lookalike.models.arrays import Vectors
from lookalike.models.heads import l2_normalise
from lookalike.progress import progress

_FILE = "lists.faiss"
_POINTS_PER_CENTROID = 39  # that FAISS wants to train on
_MIN_TRAINING_SAMPLE = 10_000

_CODES_POWER = 0.4  # to find n times as many neighbours, scan n to this power as many codes
_NEARLY_ALL = 0.99  # a filter that keeps this share cannot lead away from the query
_COUNTED_ROWS = 30_000  # of a filter's, to tell which lists it keeps much of
_NEAR_LISTS = 6  # in which a filter's share is compared with its share of all
_SCARCITY_POWER = 0.7  # if it is n times lower there, scan n to this power as many codes
_FAR_COSINE = 0.5  # with the nearest centroid
_FAR_QUERY_LENGTH = 8


class IvfIndex:
    """An approximate index whose breadth is the number of codes to scan. nprobe follows from the lists' sizes."""

    breadths: Sequence[float] = (*(round(100 * 1.2**step) for step in range(66)), math.inf)

    def __init__(self, folder: Path) -> None:
        self._index = faiss_calls.map_index(folder / _FILE)
        self._centroid_directions = _map_array(folder / "directions.npy")
        self._centroid_lengths = _map_array(folder / "lengths.npy")
        self._list_sizes = _map_array(folder / "sizes.npy")
        self._list_of_row = _map_array(folder / "lists.npy")
        self._is_rabitq = isinstance(self._index, faiss.IndexIVFRaBitQFastScan)
        self._rotation = _map_array(folder / "rotation.npy") if self._is_rabitq else None
        self._mean_list_size = self._index.ntotal / len(self._list_sizes)

    @staticmethod
    def write(folder: Path, kind: str, vectors: VectorFile) -> None:
        """Train the centroids and the codes, add the vectors, and write all into the folder."""
        index = _untrained_index(kind, vectors.size, vectors.dimensions)
        rotation = None
        if kind == "compressed":  # RaBitQ keeps one sign for each dimension, so it needs them all to matter alike
            rotation = faiss.RandomRotationMatrix(vectors.dimensions, vectors.dimensions)
            rotation.init(0)
            np.save(folder / "rotation.npy", faiss.vector_to_array(rotation.A).reshape(vectors.dimensions, -1))

        def rotate(block: Vectors) -> Vectors:
            return np.asarray(rotation.apply(block)) if rotation else block

        sample_size = min(vectors.size, max(_MIN_TRAINING_SAMPLE, _POINTS_PER_CENTROID * index.nlist))
        sample = np.random.default_rng(0).choice(vectors.size, sample_size, replace=False)
        with progress("Building the index", vectors.size, "vectors") as advance:
            index.train(rotate(vectors.take(np.sort(sample))))
            for _, block in vectors.blocks():
                index.add(rotate(block))
                advance(len(block))
        faiss_calls.write_index(index, folder / _FILE)
        _write_lists(index, folder)

    def candidates(
        self, query: Vectors, k: int, shortlist: int, breadth: float, selector: IdSelector | None
    ) -> Rows | None:
        """Return the allowed rows with the best estimated scores in the nearest lists."""
        if self._rotation is not None:
            query = self._rotation @ query
        cosines = self._centroid_directions @ query
        lists = self._lists_to_probe(cosines, breadth * (k / K) ** _CODES_POWER, selector)

        # RaBitQ's error grows with the distance from a list's centroid. A longer query ranks unit vectors alike, and
        # where that distance is large anyway, as for a text, it leaves the centroid little say.
        is_far = self._is_rabitq and cosines[lists[0]] < _FAR_COSINE
        length = _FAR_QUERY_LENGTH if is_far else 1
        centroid_lengths = self._centroid_lengths[lists]
        squared_distances = length**2 + centroid_lengths * (centroid_lengths - 2 * length * cosines[lists])
        return self._scan(length * query, lists, squared_distances, shortlist, selector)

    def _scan(
        self, query: Vectors, lists: Rows, distances: Scores, shortlist: int, selector: IdSelector | None
    ) -> Rows:
        """Scan the lists, whose centroids lie at these squared distances. FAISS gets bare pointers to the arrays."""
        estimates = np.empty(shortlist, np.float32)
        rows = np.empty(shortlist, np.int64)
        parameters = faiss.IVFRaBitQSearchParameters(qb=8) if self._is_rabitq else faiss.SearchParametersIVF()
        parameters.nprobe = len(lists)
        if selector:
            bitmap = selector.bitmap()
            faiss_selector = faiss.IDSelectorBitmap(len(bitmap), faiss.swig_ptr(bitmap))
            parameters.sel = faiss_selector
        with faiss_calls.on_one_thread():
            self._index.search_preassigned_c(
                1,
                faiss.swig_ptr(query),
                shortlist,
                faiss.swig_ptr(lists),
                faiss.swig_ptr(distances),
                faiss.swig_ptr(estimates),
                faiss.swig_ptr(rows),
                False,  # store_pairs
                parameters,
            )
        return rows[rows >= 0]

    def _lists_to_probe(self, cosines: Scores, max_codes: float, selector: IdSelector | None) -> Rows:
        """Return the nearest lists that hold `max_codes` codes together, nearest first."""
        if selector:
            lists, max_codes = self._widen_for_filter(np.argsort(-cosines), max_codes, selector)
        else:
            ample_nprobe = 8 + 3 * max_codes / self._mean_list_size
            lists = _nearest_lists(cosines, math.ceil(min(len(cosines), ample_nprobe)))
        nprobe = np.cumsum(self._list_sizes[lists]).searchsorted(max_codes) + 1
        return lists[:nprobe]

    def _widen_for_filter(self, lists: Rows, max_codes: float, selector: IdSelector) -> tuple[Rows, float]:
        """Return the lists worth probing, and the codes to scan: more for a narrow filter, or one that leads away."""
        share = selector.size / len(selector.mask)
        max_codes /= share**_CODES_POWER
        if share >= _NEARLY_ALL:
            return lists, max_codes
        step = math.ceil(selector.size / _COUNTED_ROWS)
        allowed_in_list = np.bincount(self._list_of_row[selector.sample(step)], minlength=len(lists)) * step
        near = lists[:_NEAR_LISTS]
        scarcity = share * self._list_sizes[near].sum() / (allowed_in_list[near].sum() + 1)
        max_codes *= max(1, scarcity) ** _SCARCITY_POWER
        if step == 1:  # the counts are exact, so a list with none can be skipped
            lists = lists[allowed_in_list[lists] > 0]
        return lists, max_codes


def _nearest_lists(cosines: Scores, count: int) -> Rows:
    if count == len(cosines):
        return np.argsort(-cosines)
    lists = np.argpartition(-cosines, count - 1)[:count]
    return lists[np.argsort(-cosines[lists])]


def _untrained_index(kind: str, size: int, dimensions: int) -> Any:
    nlist = max(4, min(round(2 * math.sqrt(size)), size // (4 * _POINTS_PER_CENTROID)))
    most_subquantizers = max(1, dimensions // 8)
    subquantizers = max(count for count in range(1, most_subquantizers + 1) if dimensions % count == 0)
    codes = {"compressed": "RaBitQfs", "ivf": "Flat", "ivfpq": f"PQ{subquantizers}np"}[kind]
    index = faiss.index_factory(dimensions, f"IVF{nlist},{codes}")
    index.cp.niter = 6
    index.cp.min_points_per_centroid = 1
    if kind == "ivfpq":
        index.pq.cp.niter = 10
        index.pq.cp.min_points_per_centroid = 1
        index.pq.cp.max_points_per_centroid = 64
    return index


def _write_lists(index: Any, folder: Path) -> None:
    """Write what the choice of lists needs: their centroids, their sizes, and the list of each row."""
    centroids = np.asarray(index.quantizer.reconstruct_n())
    sizes = np.array([index.get_list_size(number) for number in range(index.nlist)])
    list_of_row = np.zeros(index.ntotal, np.min_scalar_type(index.nlist))
    for number in np.flatnonzero(sizes).tolist():
        rows = faiss.rev_swig_ptr(index.invlists.get_ids(number), int(sizes[number]))
        list_of_row[rows] = number
    np.save(folder / "directions.npy", l2_normalise(centroids))
    np.save(folder / "lengths.npy", np.linalg.norm(centroids, axis=1))
    np.save(folder / "sizes.npy", sizes)
    np.save(folder / "lists.npy", list_of_row)


def _map_array(path: Path) -> NDArray[Any]:
    return np.asarray(np.load(path, mmap_mode="r"))
