"""Reading pictures side by side, wherever they are. It needs no collection, so it works in any process."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import cached_property, partial
from typing import TYPE_CHECKING

from lookalike.errors import PictureError
from lookalike.images.formats import is_object, is_web
from lookalike.sources import buckets
from lookalike.sources.contents import Content, copied_content, read_content
from lookalike.sources.tars import read_member

if TYPE_CHECKING:
    from lookalike.sources.urls import Fetcher


class Reader:
    """The caller bounds how many reads are started at once."""

    def __init__(self) -> None:
        self._exit = ExitStack()
        self._disk_threads = self._exit.enter_context(ThreadPoolExecutor(4))
        self._bucket_threads = self._exit.enter_context(ThreadPoolExecutor(16))

    def start(self, location: str, stamp: str | None = None) -> Future[Content | None]:
        """The result is None if the URL or object with this stamp is still current.

        A shard's member is always read, and its stamp saves looking for it. A picture that cannot be had ends in
        PictureError, and an object store that does not answer in SourceError.
        """
        if is_web(location):
            return self._fetcher.start(location, stamp)
        threads = self._bucket_threads if is_object(location) else self._disk_threads
        return threads.submit(_read, location, stamp)

    def close(self) -> None:
        self._exit.close()

    @cached_property
    def _fetcher(self) -> "Fetcher":
        from lookalike.sources.urls import Fetcher

        return self._exit.enter_context(closing(Fetcher()))


def _read(location: str, stamp: str | None) -> Content | None:
    if content := read_member(location, stamp):
        return content
    if not is_object(location):
        return read_content(location)
    found = buckets.look_up(location)
    if found.is_folder:
        raise PictureError("a folder, and not a picture")
    if found.stamp == stamp:
        return None
    return copied_content(partial(buckets.read_range, location), found.size, found.stamp)
