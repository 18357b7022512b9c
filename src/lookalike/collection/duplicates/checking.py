"""Comparing pairs of pictures on all cores. Each verdict is stored, so no pair is compared twice."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from lookalike.datasets.contents import read_content
from lookalike.encoders.protocol import Vectors
from lookalike.errors import PictureError
from lookalike.images.boxes import Box
from lookalike.images.decoding import decode, read_picture
from lookalike.images.formats import is_url
from lookalike.matching import copies
from lookalike.matching.copies import Kind, Verdict
from lookalike.matching.looks import SIDE, SIGNATURE_WIDTH, Look
from lookalike.parallel import cores
from lookalike.progress import progress
from lookalike.results import Skipped
from lookalike.store import verdicts
from lookalike.store.database import Database

_KEPT_LOOKS = 1200  # up to half a megabyte each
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
    def __init__(self, db: Database, thumbnail: Callable[[Picture], bytes | None]) -> None:
        """`thumbnail` stands in for a picture at a URL."""
        self._db, self._thumbnail = db, thumbnail
        self._look = lru_cache(_KEPT_LOOKS)(self._read)
        self.skipped: dict[Picture, Skipped] = {}
        self.compared = 0

    def signatures(self, pictures: Sequence[Picture], are_kept: bool = True) -> Vectors:
        """(pictures, width). Zero for a blank one, and for one that cannot be read."""
        known = {name: blob for name, (blob, _) in verdicts.read_signatures(self._db, copies.VERSION).items()}
        new = [picture for picture in pictures if picture.name not in known]
        with _workers() as pool, progress("Reading", len(new)) as advance:
            for start in range(0, len(new), _A_COMMIT):
                batch = new[start : start + _A_COMMIT]
                found = [
                    (one.name, made)
                    for one, made in zip(batch, pool.map(self._signature, batch), strict=True)
                    if made is not None
                ]
                known |= {name: signature.astype("<f2").tobytes() for name, signature in found}
                if are_kept:
                    with self._db.writing():
                        verdicts.save_signatures(self._db, copies.VERSION, found)
                advance(len(batch))
        return verdicts.as_signatures(
            (known.get(one.name, bytes(2 * SIGNATURE_WIDTH)) for one in pictures), SIGNATURE_WIDTH
        )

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
                    # Looks come first, so that no two threads make the same one.
                    list(pool.map(self._prepare, dict.fromkeys(picture for pair in batch for picture in pair)))
                    found |= zip(batch, pool.map(self._compare, batch), strict=True)
                    rows = [(a.name, b.name, *verdict) for a, b in batch if (verdict := found[a, b]) is not None]
                    with self._db.writing():
                        verdicts.save_verdicts(self._db, copies.VERSION, rows)
                    self.compared += len(rows)
                    advance(len(batch))
        return [
            verdict.reversed() if (verdict := found[turned]) and turned != pair else verdict
            for pair, turned in zip(pairs, ordered, strict=True)
        ]

    def _stored(self, pair: Pair) -> Verdict | None:
        row = verdicts.find_verdict(self._db, pair[0].name, pair[1].name, copies.VERSION)
        return Verdict(Kind(row[0]), *row[1:]) if row else None

    def _signature(self, picture: Picture) -> Any:
        look = self._look(picture)
        return None if look is None else np.zeros(SIGNATURE_WIDTH) if look.is_blank else look.signature

    def _prepare(self, picture: Picture) -> None:
        if (look := self._look(picture)) and not look.is_blank:
            look.features()

    def _compare(self, pair: Pair) -> Verdict | None:
        first, second = map(self._look, pair)
        return copies.compare(first, second) if first and second else None

    def _read(self, picture: Picture) -> Look | None:
        try:
            if is_url(picture.path):
                return Look(read_picture(self._thumbnail(picture) or b"").image)
            with (content := read_content(picture.path)).file as file:
                if content.digest != picture.digest:
                    raise PictureError("it has changed since it was indexed: run `lookalike index`")
                return Look(
                    decode(file, picture.path, SIDE * 3 // 4, Box.of(picture.box) if picture.box else None).image
                )
        except PictureError as error:
            self.skipped[picture] = Skipped(picture.path, str(error))
            return None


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


def in_walking_order(pairs: Iterable[tuple[int, int]], size: int) -> list[tuple[int, int]]:
    """Each distinct pair once, so that those which share a picture come close together and it is decoded seldom."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    ends = np.unique(np.sort(np.array(list(pairs), np.int64).reshape(-1, 2)), axis=0)
    if not len(ends):
        return []
    graph = csr_array((np.ones(len(ends), bool), tuple(ends.T)), shape=(size, size))
    places = np.sort(np.argsort(reverse_cuthill_mckee(graph))[ends]) // (_KEPT_LOOKS // 3)
    return [(first, second) for first, second in ends[np.lexsort((ends[:, 0], places[:, 1], places[:, 0]))].tolist()]
