"""Read, hash, decode and embed pictures on threads, skipping those that are cached. It runs in any process."""

import time
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import TYPE_CHECKING, NamedTuple

from lookalike.embedding.caches import CacheLookup
from lookalike.embedding.records import CacheKey, EmbeddedPicture, Request, Result
from lookalike.errors import PictureError
from lookalike.images.boxes import Box
from lookalike.images.decoding import THUMBNAIL_SIDE, Decoded, decode
from lookalike.models.arrays import Pixels, Vectors
from lookalike.models.preprocessing import Preprocessing
from lookalike.parallel import as_finished
from lookalike.sources.contents import Content
from lookalike.sources.reader import ContentReader
from lookalike.store.regions import Regions

if TYPE_CHECKING:
    from lookalike.models.backbone import Backbone

READS_AT_ONCE = 16  # which bounds one process's connections to a site, too
SMALL_FILE_BYTES = 100_000  # a file up to this size on the cache's own disk is as quick to read as a thumbnail


class PictureEncoder(NamedTuple):
    """The part of a model that runs on the threads."""

    preprocessor: Preprocessing
    embed_pixels: Callable[[Pixels], Vectors] | None  # None to stop at the pixels, which another process embeds
    region_boxes: Callable[[int, int], list[Box]] | None = None  # if `embed_pixels` gives regions too

    @classmethod
    def of(cls, backbone: "Backbone", with_regions: bool) -> "PictureEncoder":
        """Return the encoder that runs all of a backbone."""
        if with_regions:
            return cls(backbone.preprocessor, backbone.embed_pixels_with_regions, backbone.region_boxes)
        return cls(backbone.preprocessor, backbone.embed_pixels)

    def with_output(self, picture: EmbeddedPicture, box: str, output: Vectors) -> EmbeddedPicture:
        """Return the picture with what `embed_pixels` gave for it, or for a box in it."""
        if self.region_boxes is None:
            return picture._replace(vector=output)
        width, height = picture.facts["width"], picture.facts["height"]
        shown = Box.of(box).within(width, height) if box else Box(0, 0, width, height)
        boxes = [
            Box(shown.x_1 + part.x_1, shown.y_1 + part.y_1, shown.x_1 + part.x_2, shown.y_1 + part.y_2)
            for part in self.region_boxes(shown.width, shown.height)
        ]
        return picture._replace(vector=output[0], regions=Regions(boxes, output[1:]))


class ThreadBackend:
    """Embeds on a pool of threads, whose libraries free the interpreter's lock.

    The cache and `load_encoder` are called on the caller's thread alone, and `load_encoder` only when a picture needs
    the model. If it returns None, that picture comes back deferred.
    """

    def __init__(self, cache: CacheLookup, load_encoder: Callable[[], PictureEncoder | None], threads: int) -> None:
        self._cache = cache
        self._load_encoder = load_encoder
        self._threads = threads
        self._reader = ContentReader()
        self._pool = ThreadPoolExecutor(threads)
        self._uncommitted: dict[CacheKey, Future[Result]] = {}  # so that copies of one picture are embedded once

    def close(self) -> None:
        """Stop the threads, and drop the work that has not begun."""
        self._pool.shutdown(cancel_futures=True)
        self._reader.close()

    def embed(self, requests: Iterable[Request]) -> Generator[Result, None, None]:
        """Yield each request's result as it is ready. Hand results to `release` once they are cached."""
        reads = as_finished(self._start_reading, requests, READS_AT_ONCE)
        embeddings = as_finished(lambda finished: self._start_embedding(*finished), reads, 2 * self._threads)
        with closing(reads), closing(embeddings):
            for (request, read), embedding in embeddings:
                result = embedding.result()  # may be that of another request with the same bytes
                content = None if read.exception() else read.result()
                stamp = content.stamp if content else ""
                yield result._replace(request=request, stamp=stamp)

    def embed_chunk(self, requests: Iterable[Request]) -> list[Result]:
        """Return all results at once and remember none, for a worker that never learns what has been cached."""
        results = list(self.embed(requests))
        self.release(results)
        return results

    def release(self, results: Iterable[Result]) -> None:
        """Forget these results, so that memory stays flat."""
        for result in results:
            self._uncommitted.pop(result.key, None)

    def _start_reading(self, request: Request) -> Future[Content | None]:
        return self._reader.start(request.location, request.stamp, request.allowed_hosts)

    def _start_embedding(self, request: Request, read: Future[Content | None]) -> Future[Result]:
        """Decode and embed, unless the cache or an earlier request has these very bytes."""
        try:
            content = read.result()
        except PictureError as error:
            return _completed(Result(request, error=str(error)))
        if content is None:
            return _completed(Result(request))

        key = CacheKey(content.digest, request.box)
        if key in self._uncommitted:
            content.file.close()
            return _copy_of(self._uncommitted[key])

        wants_thumbnail = content.device != self._cache.disk or content.size > SMALL_FILE_BYTES
        encoder = None
        if self._cache.has_vector(key):
            if self._cache.has_picture(key, wants_thumbnail):
                content.file.close()
                return _completed(Result(request, digest=key.digest))
        else:
            encoder = self._load_encoder()
            if encoder is None:
                content.file.close()
                return _completed(Result(request, digest=key.digest, is_deferred=True))

        embedding = self._pool.submit(self._decode_and_embed, request, content, encoder, wants_thumbnail)
        self._uncommitted[key] = embedding
        return embedding

    def _decode_and_embed(
        self, request: Request, content: Content, encoder: PictureEncoder | None, wants_thumbnail: bool
    ) -> Result:
        side = encoder.preprocessor.decode_side if encoder else THUMBNAIL_SIDE
        try:
            with content.file:
                box = Box.of(request.box) if request.box else None
                decoded = decode(content.file, request.location, side, box)
                content.check_unchanged()
        except PictureError as error:
            return Result(request, error=str(error), digest=content.digest)
        picture = self._encode(decoded, request.box, encoder) if encoder else EmbeddedPicture(decoded.facts, None, None)
        if wants_thumbnail:
            picture = picture._replace(thumbnail=decoded.thumbnail())
        return Result(request, digest=content.digest, picture=picture)

    def _encode(self, decoded: Decoded, box: str, encoder: PictureEncoder) -> EmbeddedPicture:
        started = time.perf_counter()
        pixels = encoder.preprocessor(decoded)  # (height, width, 3)
        if encoder.embed_pixels is None:
            return EmbeddedPicture(decoded.facts, thumbnail=None, vector=None, pixels=pixels)
        output = encoder.embed_pixels(pixels[None])[0]
        seconds = (time.perf_counter() - started) / self._threads
        return encoder.with_output(EmbeddedPicture(decoded.facts, None, None, seconds), box, output)


def _completed(result: Result) -> Future[Result]:
    future: Future[Result] = Future()
    future.set_result(result)
    return future


def _copy_of(original: Future[Result]) -> Future[Result]:
    """Return another future that ends as this one does."""
    copy: Future[Result] = Future()

    def complete(_: object) -> None:
        if original.cancelled() or not copy.set_running_or_notify_cancel():
            return
        error = original.exception()
        if error:
            copy.set_exception(error)
        else:
            copy.set_result(original.result())

    original.add_done_callback(complete)
    return copy
