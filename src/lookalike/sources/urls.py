"""Download the pictures that a table names by URL, within bounds of time and size."""

import asyncio
import json
import tempfile
import threading
from collections import Counter
from concurrent.futures import Future
from contextlib import ExitStack
from http import HTTPStatus
from importlib.metadata import version
from urllib.parse import urlsplit

import aiohttp

from lookalike.errors import PictureError, cause
from lookalike.sources.contents import Content, digest_of

MAX_BYTES = 100 * 1024**2
TIMEOUT_SECONDS = 30.0  # for one attempt, from connecting to the last byte
RETRY_DELAYS = (0.5, 2.0)  # in seconds, before the second and the third attempt
MAX_RETRY_AFTER = 30.0  # in seconds, of the delays that a server asks for
GIVE_UP_AFTER = 48  # pictures in a row from a host that does not answer

_RETRY_STATUSES = {408, 425, 429, 500, 502, 503, 504}
_CONDITIONAL_HEADERS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}  # by the response's header
_CHUNK_BYTES = 256 * 1024


class _RetryableError(PictureError):
    """One attempt failed, and another may not."""

    def __init__(self, message: str, *, was_answered: bool, retry_after: float = 0) -> None:
        super().__init__(message)
        self.was_answered = was_answered
        self.retry_after = retry_after


class Downloader:
    """Downloads on a thread of its own. The caller bounds how many are started at once."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._session = asyncio.run_coroutine_threadsafe(self._open(), self._loop).result()
        self._unanswered: Counter[str] = Counter()  # pictures in a row, by host

    def start(self, url: str, stamp: str | None = None) -> Future[Content | None]:
        """Start a download. The result is None if the server says that the picture with this stamp is still current.

        A URL's stamp is the headers of that conditional request, as JSON.
        """
        conditions = json.loads(stamp) if stamp else {}
        return asyncio.run_coroutine_threadsafe(self._download(url, conditions), self._loop)

    def close(self) -> None:
        """Cancel the downloads that are under way, and end the thread."""
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _open(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            headers={"User-Agent": f"lookalike/{version('lookalike')}", "Accept": "image/*,*/*;q=0.5"},
            timeout=aiohttp.ClientTimeout(total=TIMEOUT_SECONDS),
            trust_env=True,
        )

    async def _close(self) -> None:
        running = asyncio.all_tasks() - {asyncio.current_task()}
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
        await self._session.close()

    async def _download(self, url: str, conditions: dict[str, str]) -> Content | None:
        for delay in RETRY_DELAYS:
            try:
                return await self._attempt(url, conditions)
            except _RetryableError as error:
                await asyncio.sleep(min(max(delay, error.retry_after), MAX_RETRY_AFTER))
        try:
            return await self._attempt(url, conditions)
        except _RetryableError as error:
            if not error.was_answered:
                self._unanswered[urlsplit(url).netloc] += 1
            raise PictureError(f"{error} ({len(RETRY_DELAYS) + 1} attempts)") from None

    async def _attempt(self, url: str, conditions: dict[str, str]) -> Content | None:
        try:
            host = urlsplit(url).netloc
            if self._unanswered[host] >= GIVE_UP_AFTER:
                raise PictureError(f"not tried: the last {GIVE_UP_AFTER} pictures on its host got no answer")
            async with self._session.get(url, headers=conditions) as response:
                self._unanswered[host] = 0
                if response.status == HTTPStatus.NOT_MODIFIED and conditions:
                    return None
                _check_status(response)
                return await _read_body(response)
        except aiohttp.TooManyRedirects:
            raise PictureError("too many redirects") from None
        except (aiohttp.NonHttpUrlClientError, ValueError) as error:
            raise PictureError(f"not a usable web address: {cause(error)}") from None
        except TimeoutError:
            raise _RetryableError(f"not fetched within {TIMEOUT_SECONDS:g} s", was_answered=False) from None
        except aiohttp.ClientError as error:
            raise _RetryableError(f"not fetched: {cause(error)}", was_answered=False) from None


def _check_status(response: aiohttp.ClientResponse) -> None:
    if response.status == HTTPStatus.OK:
        return
    message = f"HTTP {response.status} {response.reason or ''}".strip()
    if response.status not in _RETRY_STATUSES:
        raise PictureError(message)
    retry_after = response.headers.get("Retry-After", "")
    raise _RetryableError(message, was_answered=True, retry_after=float(retry_after) if retry_after.isdecimal() else 0)


async def _read_body(response: aiohttp.ClientResponse) -> Content:
    _check_size(response.content_length or 0)
    with ExitStack() as on_failure:
        file = on_failure.enter_context(tempfile.TemporaryFile())
        async for chunk in response.content.iter_chunked(_CHUNK_BYTES):
            file.write(chunk)
            _check_size(file.tell())
        on_failure.pop_all()
    size = file.tell()
    conditions = {
        request_header: response.headers[response_header]
        for response_header, request_header in _CONDITIONAL_HEADERS.items()
        if response_header in response.headers
    }
    return Content(file, digest_of(file), stamp=json.dumps(conditions), size=size, device=None)


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise PictureError(f"over the limit of {MAX_BYTES // 1024**2} MB a download")
