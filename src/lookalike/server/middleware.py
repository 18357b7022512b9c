"""What every request passes before its body is read: token, origin, size and queue. It is also counted here."""

import hmac
import re
import time
from collections import Counter

from prometheus_client import CollectorRegistry, Gauge, Histogram, ProcessCollector
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lookalike.server import limits
from lookalike.server.access import Access
from lookalike.server.responses import refusal

_OPEN = re.compile(r"/|/page/[\w.-]+|/api/health")  # these hold nothing of the collection
_THUMBNAIL = re.compile(r"/api/items/(\d+)/thumbnail")
_SEARCHES = ("/api/search", "/api/query")
_TOO_LARGE = f"the request is over the limit of {limits.BODY_BYTES // 1024**2} MB"
_POLICY = "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'; base-uri 'none'; form-action 'self'"
_HEADERS = {"x-content-type-options": "nosniff", "referrer-policy": "same-origin", "content-security-policy": _POLICY}


def cookie_name(request: Request) -> str:
    """Cookies do not tell ports apart."""
    return f"lookalike-{(request.scope.get('server') or ('', 0))[1]}"


class Gate:
    def __init__(self, app: ASGIApp, access: Access, registry: CollectorRegistry) -> None:
        self._app, self._access, self._waiting = app, access, Counter[bool]()
        ProcessCollector(registry=registry)
        self._seconds = Histogram("lookalike_request_seconds", "Time to answer", ["route", "status"], registry=registry)
        Gauge("lookalike_requests_waiting", "In progress", registry=registry).set_function(self._waiting.total)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, started, received = Request(scope), time.perf_counter(), 0
        is_thumbnail = _THUMBNAIL.fullmatch(scope["path"]) is not None

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > limits.BODY_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = {name for name, _ in message["headers"]}
                message["headers"] += [(n.encode(), v.encode()) for n, v in _HEADERS.items() if n.encode() not in own]
                route = getattr(scope.get("route"), "path", "other")
                self._seconds.labels(route, message["status"]).observe(time.perf_counter() - started)
            await send(message)

        if refused := self._refusal(request, is_thumbnail):
            return await refusal(*refused)(scope, receive, guarded)
        self._waiting[is_thumbnail] += 1
        try:
            return await self._app(scope, counted, guarded)
        finally:
            self._waiting[is_thumbnail] -= 1

    def _refusal(self, request: Request, is_thumbnail: bool) -> tuple[int, str] | None:
        path, headers = request.scope["path"], request.headers
        is_reading = request.method in ("GET", "HEAD")
        if is_reading and _OPEN.fullmatch(path):
            return None
        host = headers.get("host", "")
        is_foreign = headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
        is_foreign |= headers.get("origin", f"//{host}").partition("//")[2] != host
        role = request.scope["role"] = self._role(request, is_foreign)
        if role is None:
            return (
                401,
                "send the token as `Authorization: Bearer TOKEN`, or open the link that `lookalike serve` printed",
            )
        if role == "public" and not (path in _SEARCHES or (is_thumbnail and is_reading)):
            return 403, "this token can only search"
        if is_foreign and not is_reading and path not in _SEARCHES:
            return 403, "a page of another origin can only search"
        if (length := headers.get("content-length", "0")).isdecimal() and int(length) > limits.BODY_BYTES:
            return 413, _TOO_LARGE
        if self._waiting[is_thumbnail] >= (most := limits.THUMBNAILS_WAITING if is_thumbnail else limits.WAITING):
            return 503, f"the server is busy: over the limit of {most} waiting requests. Try again in a second"
        return None

    def _role(self, request: Request, is_foreign: bool) -> str | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self._access.role_of(token.strip())
        if not is_foreign and self._access.role_of(request.cookies.get(cookie_name(request), "")) == "owner":
            return "owner"
        found, given = _THUMBNAIL.fullmatch(request.scope["path"]), request.query_params.get("signature", "")
        is_signed = (
            found
            and self._access.search_token
            and hmac.compare_digest(given.encode(errors="replace"), self._access.signature(found[1]).encode())
        )
        return "public" if is_signed else None
