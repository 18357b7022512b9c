"""The application: its routes, its page, and what stands in front of them."""

import mimetypes
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from importlib.resources import files
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from lookalike.collection import Collection
from lookalike.errors import ConflictError
from lookalike.server import items, review, search
from lookalike.server.access import Access
from lookalike.server.api_reference import reference_page
from lookalike.server.middleware import Gate, cookie_name
from lookalike.server.responses import REFUSALS, Json, handle_errors
from lookalike.server.state import Site, site_of

router = APIRouter(tags=["The server"])
_PAGE = files("lookalike.server") / "page"
_DESCRIPTION = "Send the token as `Authorization: Bearer TOKEN`. A refusal is JSON with one field, `error`."


def make_app(collection: Collection, access: Access, indexing: Callable[[], Any] | None = None) -> FastAPI:
    """`indexing` runs in the background from the start."""
    site = Site(collection, access)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        if indexing:
            site.start("indexing", indexing)
        yield

    app = FastAPI(
        title="Lookalike API",
        version=version("lookalike"),
        description=_DESCRIPTION,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        lifespan=lifespan,
        default_response_class=Json,
        responses=REFUSALS,
    )
    app.state.site, app.state.registry = site, CollectorRegistry()
    for routes in (search.router, items.router, review.router, router):
        app.include_router(routes)
    for extension, kind in ((".js", "text/javascript"), (".css", "text/css")):
        mimetypes.add_type(kind, extension)  # Windows's registry may name another, which a browser then refuses
    app.mount("/page", StaticFiles(directory=str(_PAGE)))
    handle_errors(app)
    app.add_middleware(Gate, access=access, registry=app.state.registry)
    if access.origins:
        app.add_middleware(
            CORSMiddleware, allow_origins=access.origins, allow_methods=["GET", "POST"], allow_headers=["Authorization"]
        )
    spec = app.openapi()
    spec["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    spec["security"], spec["paths"]["/api/health"]["get"]["security"] = [{"token": []}], []
    for operation in (operation for methods in spec["paths"].values() for operation in methods.values()):
        operation["responses"].pop("422", None)
    return app


@router.get("/", include_in_schema=False)
async def page(request: Request, token: str = "") -> Response:
    if not token:
        return HTMLResponse((_PAGE / "index.html").read_text(encoding="utf-8"))
    access, answer = site_of(request).access, RedirectResponse("/", 303)
    if access.role_of(token) == "owner":
        answer.set_cookie(
            cookie_name(request), access.link, httponly=True, samesite="strict", secure=request.url.scheme == "https"
        )
    return answer


@router.get("/docs", include_in_schema=False)
async def docs(request: Request) -> Response:
    return HTMLResponse(reference_page(request.app.openapi()))


@router.get("/api/health")
async def health() -> dict[str, str]:
    """Whether the server is up. It needs no token, and tells nothing else."""
    return {"status": "ok"}


@router.get("/api/info")
async def info(request: Request) -> dict[str, Any]:
    """As `info --json`, with `indexing`: the state of the background run, and why it failed if it did."""
    site = site_of(request)
    job = site.jobs["indexing"]
    if job.error and not await site.call(site.collection.exists):
        raise ConflictError(job.error)
    return (await site.call(site.collection.info)).as_dict() | {"indexing": {"state": job.state, "error": job.error}}


@router.get("/api/facets")
async def facets(request: Request) -> dict[str, Any]:
    """For each column, its values with their counts, or its range."""
    site = site_of(request)
    return {"facets": list(map(vars, await site.call(site.collection.facets)))}


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(request: Request) -> Response:
    """Request times by route and status, the queue and the process, for Prometheus."""
    return Response(generate_latest(request.app.state.registry), media_type=CONTENT_TYPE_LATEST)
