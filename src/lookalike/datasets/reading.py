"""Reading pictures side by side, wherever they are."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import cached_property
from typing import TYPE_CHECKING

from lookalike.datasets.contents import Content, read_content
from lookalike.images.formats import is_url

if TYPE_CHECKING:
    from lookalike.datasets.urls import Fetcher


class Reader:
    """The caller bounds how many reads are started at once."""

    def __init__(self) -> None:
        self._exit = ExitStack()
        self._threads = self._exit.enter_context(ThreadPoolExecutor(4))

    def start(self, location: str, stamp: str | None = None) -> Future[Content | None]:
        """The result is None if the picture with this stamp is known to be still current."""
        if is_url(location):
            return self._fetcher.start(location, stamp)
        return self._threads.submit(read_content, location)

    def close(self) -> None:
        self._exit.close()

    @cached_property
    def _fetcher(self) -> "Fetcher":
        from lookalike.datasets.urls import Fetcher

        return self._exit.enter_context(closing(Fetcher()))
