"""The tokens that enter the first trained block. The frozen blocks below it run on the fast int8 graph."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np

from lookalike.errors import LookalikeError, PictureError
from lookalike.evaluation.vectors import VectorCache
from lookalike.metrics import Integers
from lookalike.models.backbone import Backbone
from lookalike.models.encoder import Vectors
from lookalike.parallel import cores
from lookalike.progress import progress
from lookalike.sources.contents import read_content
from lookalike.training.augmentation import augment
from lookalike.training.data import Material

_BATCH = 64


class Activations:
    """Those of plain pictures are kept in a file, as float16, and survive a kill."""

    def __init__(self, material: Material, cache: VectorCache, block: int, augmentation: str, folder: Path) -> None:
        self._material, self._cache, self._backbone = material, cache, cache.model
        self._block, self._augmentation = block, augmentation
        preprocessor, split = cache.model.preprocessor, material.split
        self.is_cached = split.val | split.test | (split.train & (augmentation == "none"))
        blank = np.zeros((preprocessor.height, preprocessor.width, 3), np.uint8)
        shape = (len(material.data), *self._backbone.tokens(blank, block, with_vector=False)[0].shape)
        files = folder / "tokens.npy", folder / "filled.npy"
        is_new = not files[1].exists()
        needed = 2 * shape[1] * shape[2] * np.count_nonzero(self.is_cached)
        if is_new and needed > shutil.disk_usage(folder).free:
            raise LookalikeError(
                f"the cached activations need {needed / 1e9:,.1f} GB, which {folder} lacks. Set LOOKALIKE_CACHE to "
                "a larger disk, or give --augmentation light, which caches next to nothing and is slower"
            )
        self._tokens = np.lib.format.open_memmap(files[0], "w+" if is_new else "r+", np.float16, shape)
        self._filled = np.lib.format.open_memmap(files[1], "w+" if is_new else "r+", bool, shape[:1])

    def fill(self, rows: Integers) -> None:
        """One pass over each picture also gives the cache its frozen vector. Unreadable ones are left for later."""
        rows = rows[~self._filled[rows]]
        with progress("Caching activations", len(rows)) as advance, ThreadPoolExecutor(cores()) as pool:
            for start in range(0, len(rows), _BATCH):
                batch = rows[start : start + _BATCH].tolist()
                done = {row: found for row, found in zip(batch, pool.map(self._try, batch), strict=True) if found}
                self._cache.save(
                    [(digest, self._material.data.boxes[row], v) for row, (digest, v) in done.items() if v is not None]
                )
                self._tokens.flush()
                self._filled[list(done)] = True
                advance(len(batch))

    def __call__(self, rows: Integers, seeds: list[int] | None) -> Vectors:
        """Training gives a seed for each picture's augmentation."""
        if seeds and self._augmentation != "none":
            with ThreadPoolExecutor(cores()) as pool:
                return np.stack(list(pool.map(self._augmented, rows.tolist(), seeds)))
        for row in rows[~self._filled[rows]].tolist():
            self._tokens[row] = self._backbone.tokens(self._pixels(row), self._block, with_vector=False)[0]
            self._filled[row] = True
        return np.asarray(self._tokens[rows])

    def vectors(self, backbone: Backbone, rows: Integers) -> Vectors:
        """(all rows, dimensions), zero but for `rows`, by a backbone that differs only in the trained blocks."""

        def embed(row: int) -> Vectors:
            tokens = (
                self._tokens[row]
                if self._filled[row]
                else self._backbone.tokens(self._pixels(row), self._block, False)[0]
            )
            return backbone.embed_tokens(tokens, self._block)

        vectors = np.zeros((len(self._filled), backbone.dimensions), np.float32)
        with progress("Embedding with the tuned blocks", len(rows)) as advance, ThreadPoolExecutor(cores()) as pool:
            for start in range(0, len(rows), _BATCH):
                batch = rows[start : start + _BATCH].tolist()
                vectors[batch] = list(pool.map(embed, batch))
                advance(len(batch))
        return vectors

    def _pixels(self, row: int) -> np.ndarray:
        preprocessor = self._backbone.preprocessor
        return preprocessor(self._material.picture(row, preprocessor.decode_side))

    def _augmented(self, row: int, seed: int) -> Vectors:
        preprocessor = self._backbone.preprocessor
        view = augment(
            self._material.picture(row, preprocessor.decode_side), self._augmentation, np.random.default_rng(seed)
        )
        return self._backbone.tokens(preprocessor(view), self._block, with_vector=False)[0]

    def _try(self, row: int) -> tuple[bytes, Vectors | None] | None:
        with suppress(PictureError):
            content = read_content(self._material.data.locations[row])
            with content.file:
                is_known = self._cache.has(content.digest, self._material.data.boxes[row])
                self._tokens[row], *vector = self._backbone.tokens(self._pixels(row), self._block, not is_known)
                content.check_unchanged()
            return content.digest, vector[0] if vector else None
        return None
