"""JSON answers, and the status and message of each error."""

import json
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from lookalike import errors
from lookalike.server.access import ForbiddenError

_STATUSES = (
    (ForbiddenError, 403),
    (errors.MissingItemError, 404),
    (errors.ConflictError, 409),
    (errors.TooLargeError, 413),
    (errors.CollectionError, 503),
    (errors.LookalikeError, 400),
)
# Their own messages may quote paths, other columns or values.
_FOR_THE_PUBLIC = (
    (errors.MissingItemError, "there is no such item"),
    (errors.FilterError, "that filter does not fit its column's type"),
    (errors.ModelError, "the model cannot take this query"),
    (errors.CollectionError, "the catalogue cannot answer this now"),
)


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        return json.dumps(content, separators=(",", ":")).encode()  # as ASCII, since a file name may not be text


class Refusal(BaseModel):
    error: str


REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Refusal, "description": "The request is wrong, too large or not allowed"},
    503: {"model": Refusal, "description": "The server is busy, or the collection is not ready"},
}


def refusal(status: int, message: str, headers: Any = None) -> Json:
    own = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status)
    return Json({"error": message}, status, headers or own)


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(errors.LookalikeError)
    async def ours(request: Request, error: Exception) -> Json:
        hidden = _FOR_THE_PUBLIC if request.scope.get("role") != "owner" else ()
        message = next((text for kind, text in hidden if isinstance(error, kind)), str(error))
        return refusal(next(status for kind, status in _STATUSES if isinstance(error, kind)), message)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Json:
        faults = (f"{'.'.join(map(str, one['loc'][1:] or one['loc']))}: {one['msg']}" for one in error.errors()[:3])
        return refusal(422, "; ".join(faults))

    @app.exception_handler(HTTPException)
    async def plain(_: Request, error: HTTPException) -> Json:
        return refusal(error.status_code, error.detail, error.headers)
