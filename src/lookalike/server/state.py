"""What the routes share: the collection, the access rules, the worker threads and the long jobs."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from fastapi import Path, Request, UploadFile

from lookalike.collection import Collection
from lookalike.errors import LookalikeError, TooLargeError, cause
from lookalike.images.decoding import pixel_count
from lookalike.parallel import cores
from lookalike.progress import log
from lookalike.server import limits
from lookalike.server.access import Access
from lookalike.server.batching import Batcher

Result = TypeVar("Result")
MAX_KEY = 2**53
Key = Annotated[int, Path(ge=1, le=MAX_KEY, description="An item's own number")]


@dataclass
class Job:
    state: str = "idle"  # or running, done or failed
    result: Any = None
    error: str | None = None


class Site:
    def __init__(self, collection: Collection, access: Access) -> None:
        self.collection, self.access = collection, access
        self.jobs = {name: Job() for name in ("indexing", "duplicates", "map", "tune", "switch", "upkeep")}
        # Each thread has a connection with a cache, so their number bounds memory. Thumbnails wait for no search.
        self._pools = {is_light: ThreadPoolExecutor(min(cores() + 2, 16)) for is_light in (False, True)}
        self.batched = Batcher(self.call)

    async def call(self, work: Callable[[], Result], is_light: bool = False) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._pools[is_light], work)

    def start(self, name: str, work: Callable[[], Any]) -> Job:
        """Unless it is running already. Only the event loop's thread calls this."""

        def run() -> None:
            try:
                self.jobs[name] = Job("done", work())
            except Exception as error:
                self.jobs[name] = Job("failed", error=str(error) if isinstance(error, LookalikeError) else cause(error))
                log.error("The job %s failed: %s", name, self.jobs[name].error)

        if self.jobs[name].state != "running":
            self.jobs[name] = Job("running")
            threading.Thread(target=run, daemon=True).start()
        return self.jobs[name]

    def forget(self, *names: str) -> None:
        """These jobs' results no longer hold."""
        self.jobs |= {name: Job() for name in names if self.jobs[name].state == "done"}


def site_of(request: Request) -> Site:
    return request.app.state.site  # type: ignore[no-any-return]


def picture_of(upload: UploadFile) -> bytes:
    """Its bytes, never its name, which could be taken for a path."""
    content = upload.file.read()
    if pixel_count(content) > limits.PIXELS:
        raise TooLargeError(f"the picture is over the limit of {limits.PIXELS // 10**6} megapixels")
    return content
