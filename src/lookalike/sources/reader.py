"""Read pictures' bytes side by side, wherever they are. It needs no collection, so it works in any process."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import cached_property, partial
from typing import TYPE_CHECKING

from lookalike.errors import PictureError
from lookalike.images.formats import is_object, is_web
from lookalike.sources import buckets
from lookalike.sources.contents import Content, content_from_ranges, read_content
from lookalike.sources.tars import read_member

if TYPE_CHECKING:
    from lookalike.sources.urls import Downloader

_DISK_THREADS = 4
_BUCKET_THREADS = 16


class ContentReader:
    """Reads files, shards' members, objects and URLs in the background. The caller bounds how many at once."""

    def __init__(self) -> None:
        self._resources = ExitStack()
        self._disk_pool = self._resources.enter_context(ThreadPoolExecutor(_DISK_THREADS))
        self._bucket_pool = self._resources.enter_context(ThreadPoolExecutor(_BUCKET_THREADS))

    def start(
        self, location: str, stamp: str | None = None, allowed_hosts: Sequence[str] = ()
    ) -> Future[Content | None]:
        """Start to read a picture. The result is None if the URL or object with this stamp is still current.

        A shard's member is always read, and its stamp saves looking for it. A picture that cannot be had ends in
        PictureError, and an object store that does not answer in SourceError. A URL may lead to a private address only
        on one of the `allowed_hosts`.
        """
        if is_web(location):
            return self._downloader.start(location, stamp, allowed_hosts)
        pool = self._bucket_pool if is_object(location) else self._disk_pool
        return pool.submit(_read, location, stamp)

    def close(self) -> None:
        """Cancel the downloads, and wait for the other reads."""
        self._resources.close()

    @cached_property
    def _downloader(self) -> "Downloader":
        from lookalike.sources.urls import Downloader  # aiohttp takes a while to load

        return self._resources.enter_context(closing(Downloader()))


def _read(location: str, stamp: str | None) -> Content | None:
    member = read_member(location, stamp)
    if member:
        return member
    if not is_object(location):
        return read_content(location)
    info = buckets.stat(location)
    if info.is_folder:
        raise PictureError("a folder, and not a picture")
    if info.stamp == stamp:
        return None
    return content_from_ranges(partial(buckets.read_range, location), info.size, info.stamp)
