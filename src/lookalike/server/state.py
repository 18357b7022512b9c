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
from lookalike.images.opening import is_heic
from lookalike.parallel import cores
from lookalike.progress import log
from lookalike.server import limits
from lookalike.server.access import Access, ForbiddenError
from lookalike.server.batching import Batcher

Result = TypeVar("Result")
MAX_KEY = 2**53
Key = Annotated[int, Path(ge=1, le=MAX_KEY, description="An item's own number")]


@dataclass
class Job:
    """How a background job stands."""

    state: str = "idle"  # or running, done or failed
    result: Any = None
    error: str | None = None


class ServerState:
    """One server's collection, access rules, threads and background jobs."""

    def __init__(self, collection: Collection, access: Access) -> None:
        self.collection = collection
        self.access = access
        self.public_items = collection.public_items(access.where)
        self.jobs = {name: Job() for name in ("indexing", "duplicates", "map", "tune", "switch", "index maintenance")}
        self.batched = Batcher(self.in_thread)
        threads = min(cores() + 2, 16)  # each has a connection with a cache, so their number bounds memory
        self._pool = ThreadPoolExecutor(threads)
        self._light_pool = ThreadPoolExecutor(threads)

    async def in_thread(self, work: Callable[[], Result], is_light: bool = False) -> Result:
        """Run a call on a worker thread. Light calls, such as thumbnails, have their own, and wait for no search."""
        return await asyncio.get_running_loop().run_in_executor(self._light_pool if is_light else self._pool, work)

    def start_job(self, name: str, work: Callable[[], Any]) -> Job:
        """Start a background job, unless it is running. Only the event loop's thread calls this."""

        def run() -> None:
            try:
                self.jobs[name] = Job("done", work())
            except Exception as error:
                message = str(error) if isinstance(error, LookalikeError) else cause(error)
                self.jobs[name] = Job("failed", error=message)
                log.error("The job %s failed: %s", name, message)

        if self.jobs[name].state != "running":
            self.jobs[name] = Job("running")
            threading.Thread(target=run, daemon=True).start()
        return self.jobs[name]

    def reset_jobs(self, *names: str) -> None:
        """Drop the results of these jobs, which no longer hold."""
        for name in names:
            if self.jobs[name].state == "done":
                self.jobs[name] = Job()


def state_of(request: Request) -> ServerState:
    """Return the state of the server that got a request."""
    return request.app.state.server  # type: ignore[no-any-return]


def read_upload(upload: UploadFile, *, is_public: bool = False) -> bytes:
    """Return an uploaded picture's bytes. Its name is never used, since it could be taken for a path."""
    content = upload.file.read()
    if is_public and is_heic(content):  # our libheif has a known flaw, so a stranger's file must not reach it
        raise ForbiddenError("this token cannot search by a HEIC picture. Send it as JPEG")
    if pixel_count(content) > limits.PIXELS:
        raise TooLargeError(f"the picture is over the limit of {limits.PIXELS // 10**6} megapixels")
    return content
