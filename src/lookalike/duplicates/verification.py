"""Comparing pairs of pictures on all cores. Each verdict is stored, so no pair is compared twice."""

import os
import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from typing import NamedTuple

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from lookalike.errors import PictureError
from lookalike.images.boxes import Box
from lookalike.images.decoding import decode, read_picture
from lookalike.matching import copies
from lookalike.matching.copies import Kind, Verdict
from lookalike.matching.features import SIDE, SIGNATURE_WIDTH, Array, Look, small_pixels
from lookalike.models.encoder import Vectors
from lookalike.parallel import cores
from lookalike.progress import progress
from lookalike.results import Skipped
from lookalike.sources.contents import read_content
from lookalike.sources.tars import is_apart
from lookalike.store import duplicates
from lookalike.store.database import Database

_KEPT_PIXELS = 400  # pictures, of up to half a megabyte each
_SPOOL_BYTES = 4 * 1024**3  # past that, a look is made again each time that it is needed
_A_COMMIT = 256


class Picture(NamedTuple):
    digest: bytes
    path: str
    box: str = ""

    @property
    def name(self) -> bytes:
        """What verdicts are stored by."""
        return self.digest + self.box.encode()


Pair = tuple[Picture, Picture]


class Checker:
    """Each picture's look is made once, and waits in a temporary file for the pairs that need it."""

    def __init__(self, db: Database, thumbnail: Callable[[Picture], bytes | None]) -> None:
        """`thumbnail` stands in for a picture at a URL or in a shard."""
        self._db, self._thumbnail = db, thumbnail
        self._pixels = lru_cache(_KEPT_PIXELS)(self._decode)
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115  (until `close`)
        self._offsets: dict[Picture, int] = {}
        self.skipped: dict[Picture, Skipped] = {}
        self.compared = 0

    def close(self) -> None:
        self._spool.close()
        self._pixels.cache_clear()

    def signatures(self, pictures: Sequence[Picture], are_kept: bool = True, are_compared: bool = True) -> Vectors:
        """(pictures, width). Zero for a blank one, and for one that cannot be read.

        If nearly all will be compared, their whole looks are made at once.
        """
        known, blank = duplicates.read_signatures(self._db, copies.VERSION), bytes(2 * SIGNATURE_WIDTH)
        new = [picture for picture in pictures if picture.name not in known]
        with _workers() as pool, progress("Reading", len(new)) as advance:
            for start in range(0, len(new), _A_COMMIT):
                batch = new[start : start + _A_COMMIT]
                if are_compared:
                    looks = self._looks(batch, pool)
                else:
                    brief = zip(batch, pool.map(partial(self._look, with_features=False), batch), strict=True)
                    looks = {picture: look for picture, look in brief if picture not in self.skipped}
                found = {
                    one.name: look.signature.astype("<f2").tobytes() if look else blank for one, look in looks.items()
                }
                known |= found
                if are_kept:
                    with self._db.writing():
                        duplicates.save_signatures(self._db, copies.VERSION, found)
                advance(len(batch))
        blobs = b"".join(known.get(picture.name, blank) for picture in pictures)
        return np.frombuffer(blobs, "<f2").reshape(-1, SIGNATURE_WIDTH).astype(np.float32)

    def verdicts(
        self, pairs: Sequence[Pair], advance: Callable[[float], object] = lambda _: None
    ) -> list[Verdict | None]:
        """None where a picture cannot be read."""
        ordered = [(first, second) if first.name < second.name else (second, first) for first, second in pairs]
        found: dict[Pair, Verdict | None] = {pair: self._stored(pair) for pair in dict.fromkeys(ordered)}
        new = [pair for pair, verdict in found.items() if verdict is None]
        advance(len(pairs) - len(new))
        if new:
            with _workers() as pool:
                for start in range(0, len(new), _A_COMMIT):
                    batch = new[start : start + _A_COMMIT]
                    looks = self._looks(list(dict.fromkeys(picture for pair in batch for picture in pair)), pool)
                    found |= zip(batch, pool.map(partial(self._compare, looks), batch), strict=True)
                    rows = [(a.name, b.name, *verdict) for a, b in batch if (verdict := found[a, b]) is not None]
                    with self._db.writing():
                        duplicates.save_verdicts(self._db, copies.VERSION, rows)
                    self.compared += len(rows)
                    advance(len(batch))
        return [
            verdict.reversed() if (verdict := found[turned]) and turned != pair else verdict
            for pair, turned in zip(pairs, ordered, strict=True)
        ]

    def _stored(self, pair: Pair) -> Verdict | None:
        row = duplicates.find_verdict(self._db, pair[0].name, pair[1].name, copies.VERSION)
        return Verdict(Kind(row[0]), *row[1:]) if row else None

    def _looks(self, pictures: Sequence[Picture], pool: ThreadPoolExecutor) -> dict[Picture, Look | None]:
        """Of those that can be read."""
        spool, looks = self._spool, {}
        for picture in (picture for picture in pictures if picture in self._offsets):
            spool.seek(self._offsets[picture])
            looks[picture] = pickle.load(spool)
        new = [picture for picture in pictures if picture not in looks and picture not in self.skipped]
        for picture, look in zip(new, pool.map(self._look, new), strict=True):
            if picture not in self.skipped:
                looks[picture] = look
                if (end := spool.seek(0, os.SEEK_END)) < _SPOOL_BYTES:
                    self._offsets[picture] = end
                    pickle.dump(look, spool)
        return looks

    def _look(self, picture: Picture, with_features: bool = True) -> Look | None:
        with suppress(PictureError):
            return Look.of(self._pixels(picture), with_features)
        return None

    def _compare(self, looks: dict[Picture, Look | None], pair: Pair) -> Verdict | None:
        first, second = pair
        with suppress(PictureError):
            if first in looks and second in looks:
                return copies.compare(looks[first], looks[second], lambda: (self._pixels(first), self._pixels(second)))
        return None

    def _decode(self, picture: Picture) -> Array:
        try:
            if is_apart(picture.path):
                return small_pixels(read_picture(self._thumbnail(picture) or b"").image)
            with (content := read_content(picture.path)).file as file:
                if content.digest != picture.digest:
                    raise PictureError("it has changed since it was indexed: run `lookalike index`")
                box = Box.of(picture.box) if picture.box else None
                return small_pixels(decode(file, picture.path, SIDE * 3 // 4, box).image)
        except PictureError as error:
            self.skipped[picture] = Skipped(picture.path, str(error))
            raise


@contextmanager
def _workers() -> Iterator[ThreadPoolExecutor]:
    """One pair a core. The libraries' own threads would only get in each other's way."""
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(cores()) as pool:
            yield pool
    finally:
        cv2.setNumThreads(threads)
