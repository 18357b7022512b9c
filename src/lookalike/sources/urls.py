"""Fetching the pictures that a table names by URL, within bounds of time and size."""

import asyncio
import json
import tempfile
import threading
from collections import Counter
from concurrent.futures import Future
from contextlib import ExitStack
from importlib.metadata import version
from urllib.parse import urlsplit

import aiohttp

from lookalike.errors import PictureError, cause
from lookalike.sources.contents import Content, digest_of

MAX_BYTES = 100 * 1024**2
SECONDS = 30.0  # for one attempt, from connecting to the last byte
PAUSES = (0.5, 2.0)  # before the second and the third attempt
MAX_PAUSE = 30.0  # of those that a server asks for
GIVE_UP_AFTER = 48  # pictures in a row from a host that does not answer

_WORTH_RETRYING = {408, 425, 429, 500, 502, 503, 504}
_VALIDATORS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}


class _Busy(PictureError):
    def __init__(self, message: str, pause: float) -> None:
        super().__init__(message)
        self.pause = pause


class Fetcher:
    """Downloads on a thread of its own. The caller bounds how many are started at once."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._session = asyncio.run_coroutine_threadsafe(self._open(), self._loop).result()
        self._unanswered: Counter[str] = Counter()

    def start(self, url: str, stamp: str | None = None) -> Future[Content | None]:
        """The result is None if the server says that the picture with this stamp is still current."""
        conditions = json.loads(stamp) if stamp else {}
        return asyncio.run_coroutine_threadsafe(self._fetch(url, conditions), self._loop)

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _open(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            headers={"User-Agent": f"lookalike/{version('lookalike')}", "Accept": "image/*,*/*;q=0.5"},
            timeout=aiohttp.ClientTimeout(total=SECONDS),
            trust_env=True,
        )

    async def _close(self) -> None:
        running = asyncio.all_tasks() - {asyncio.current_task()}
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
        await self._session.close()

    async def _fetch(self, url: str, conditions: dict[str, str]) -> Content | None:
        pauses = iter(PAUSES)
        while True:
            asked_pause, answered = 0.0, False
            try:
                host = urlsplit(url).netloc
                if self._unanswered[host] >= GIVE_UP_AFTER:
                    raise PictureError(f"not tried: the last {GIVE_UP_AFTER} pictures on its host got no answer")
                return await self._attempt(url, host, conditions)
            except _Busy as busy:
                reason, asked_pause, answered = str(busy), busy.pause, True
            except aiohttp.TooManyRedirects:
                raise PictureError("too many redirects") from None
            except (aiohttp.NonHttpUrlClientError, ValueError) as error:
                raise PictureError(f"not a usable web address: {cause(error)}") from None
            except TimeoutError:
                reason = f"not fetched within {SECONDS:g} s"
            except aiohttp.ClientError as error:
                reason = f"not fetched: {cause(error)}"
            if (pause := next(pauses, None)) is None:
                self._unanswered[host] += not answered
                raise PictureError(f"{reason} ({len(PAUSES) + 1} attempts)")
            await asyncio.sleep(min(max(pause, asked_pause), MAX_PAUSE))

    async def _attempt(self, url: str, host: str, conditions: dict[str, str]) -> Content | None:
        async with self._session.get(url, headers=conditions) as response:
            self._unanswered[host] = 0
            if response.status == 304 and conditions:
                return None
            if response.status != 200:
                status = f"HTTP {response.status} {response.reason or ''}".strip()
                if response.status not in _WORTH_RETRYING:
                    raise PictureError(status)
                pause = response.headers.get("Retry-After", "")
                raise _Busy(status, float(pause) if pause.isdecimal() else 0)
            too_large = PictureError(f"over the limit of {MAX_BYTES // 1024**2} MB a download")
            if (response.content_length or 0) > MAX_BYTES:
                raise too_large
            with ExitStack() as on_failure:
                file = on_failure.enter_context(tempfile.TemporaryFile())
                async for chunk in response.content.iter_chunked(256 * 1024):
                    file.write(chunk)
                    if file.tell() > MAX_BYTES:
                        raise too_large
                size = file.tell()
                on_failure.pop_all()
            stamp = {ask: response.headers[told] for told, ask in _VALIDATORS.items() if told in response.headers}
            return Content(file, digest_of(file), json.dumps(stamp), size, None)
