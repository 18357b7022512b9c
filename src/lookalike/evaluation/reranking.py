"""The ranks that `search --rerank` would give."""

import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

from lookalike.evaluation.scoring import TILE, Geometry, Scored, nearest
from lookalike.evaluation.tasks import Task
from lookalike.images.decoding import Decoded
from lookalike.matching.patches import CANDIDATES, Array, second_opinion
from lookalike.metrics import Floats, Integers, Ranks
from lookalike.models.encoder import Vectors
from lookalike.models.model import Model
from lookalike.parallel import cores
from lookalike.progress import progress

_BATCH = 64


class Reranker:
    """Embeds each picture's patches once, into a temporary file: they are a hundred times its vector."""

    def __init__(self, model: Model, vectors: Vectors, read: Callable[[int], Decoded]) -> None:
        self._model, self._vectors, self._read = model, vectors, read
        self._has_patches = np.zeros(len(vectors), bool)
        with tempfile.TemporaryFile() as file:
            shape = (len(vectors), *model.embed_patches([]).shape[1:])
            self._patches: Array = np.memmap(file, np.float16, "w+", shape=shape)

    def __call__(self, task: Task, geometry: Geometry, scored: Scored) -> Ranks:
        blocks = np.split(scored.queries, range(TILE, len(scored.queries), TILE))
        items, scores = map(
            np.concatenate, zip(*(nearest(task, geometry, one, CANDIDATES + 1) for one in blocks), strict=True)
        )
        is_candidate = scores > scores[:, -1:] + 2 * geometry.tolerance  # a tie across the cut stays behind it
        self._embed(np.union1d(task.queries[scored.queries], task.gallery[items[is_candidate]]))
        in_gallery = np.bincount(task.gallery, minlength=len(self._vectors)).astype(np.float32)
        centre = in_gallery @ self._vectors / len(task.gallery)
        old = scored.ranks
        new = np.stack([old.above, old.tied, old.correct_above, old.correct_tied])

        def rerank(place: int) -> None:
            query, candidates = scored.queries[place], items[place][is_candidate[place]]
            is_correct = np.isin(candidates, task.pairs(np.array([query]))[0])
            if 0 < is_correct.sum() < len(candidates):  # else no order changes a figure
                rows = np.concatenate([task.queries[[query]], task.gallery[candidates]])
                opinion: Floats = second_opinion(self._vectors[rows], self._patches[rows], centre).astype(float)
                top = Ranks.of(opinion[None].round(6), is_correct[None])
                entries = slice(old.first[place], old.first[place] + is_correct.sum())
                new[:, entries] = top.above, top.tied, top.correct_above, top.correct_tied

        with threadpool_limits(1, "blas"), ThreadPoolExecutor(cores()) as pool:
            list(pool.map(rerank, range(len(scored.queries))))
        return Ranks(old.matches, *new)

    def _embed(self, rows: Integers) -> None:
        rows = rows[~self._has_patches[rows]]
        with progress("Embedding patches", len(rows)) as advance:
            for start in range(0, len(rows), _BATCH):
                batch = rows[start : start + _BATCH]
                self._patches[batch] = self._model.embed_patches(map(self._read, batch.tolist()))
                advance(len(batch))
        self._has_patches[rows] = True
