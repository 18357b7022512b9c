"""Duplicates, the map, and teaching. POST starts a long job, and GET says how it stands."""

from typing import Annotated, Any

from fastapi import APIRouter, File, Form, Request, Response, UploadFile
from pydantic import BaseModel

from lookalike.errors import ConflictError, UsageError
from lookalike.images.boxes import Box
from lookalike.search.queries import Item, Query
from lookalike.server.responses import Json
from lookalike.server.search import Number, Text
from lookalike.server.state import Job, Key, picture_of, site_of

router = APIRouter()

_MAP_POINTS, _GROUPS, _FILES = 1500, 1000, 24
_CANDIDATE = "tuned"  # the folder, in the collection, of the last model that was tuned from here
_MAP_POLICY = (
    "default-src 'none'; img-src data:; script-src 'unsafe-inline'; style-src 'unsafe-inline'; sandbox allow-scripts"
)


class Status(BaseModel):
    state: str  # idle, running, done or failed
    result: Any
    error: str | None


class Marked(BaseModel):
    same: list[int]
    different: list[int]


class Pair(BaseModel):
    first: Number
    second: Number


def _status(job: Job, code: int = 200) -> Json:
    return Json(vars(job), code)


@router.post("/api/duplicates", tags=["Duplicates"], response_model=Status, status_code=202)
async def find_duplicates(request: Request, similar: bool = False) -> Json:
    """Start looking for duplicates. The result is as `duplicates --json`, with the 1,000 first groups."""
    site = site_of(request)

    def work() -> dict[str, Any]:
        found = site.collection.duplicates(similar=similar)
        result = found.as_dict()
        groups = [
            one | {"paths": one["paths"][:_FILES], "files": one["files"][:_FILES], "size": len(one["files"])}
            for one in result["groups"][:_GROUPS]
        ]
        return result | {"groups": groups, "skipped": result["skipped"][:_FILES], "summary": found.summary()}

    return _status(site.start("duplicates", work), 202)


@router.get("/api/duplicates", tags=["Duplicates"], response_model=Status)
async def duplicates(request: Request) -> Json:
    """The last search for duplicates."""
    return _status(site_of(request).jobs["duplicates"])


@router.post("/api/duplicates/distinct", tags=["Duplicates"], status_code=204)
async def not_duplicates(request: Request, pair: Pair) -> None:
    """Remember that two items, by their keys, are not duplicates."""
    site = site_of(request)
    await site.call(lambda: site.collection.not_duplicates(Item(key=pair.first), Item(key=pair.second)))
    site.forget("duplicates")


@router.post("/api/map", tags=["Map"], response_model=Status, status_code=202)
async def draw(request: Request) -> Json:
    """Start drawing a sample of the collection."""
    from lookalike.evaluation.maps import draw_map

    site = site_of(request)
    job = site.start("map", lambda: draw_map(site.collection, limit=_MAP_POINTS).html())
    return _status(Job(job.state, None, job.error), 202)


@router.get("/api/map", tags=["Map"], response_model=Status)
async def drawing(request: Request) -> Json:
    """Whether the map is ready."""
    job = site_of(request).jobs["map"]
    return _status(Job(job.state, None, job.error))


@router.get("/api/map/page", tags=["Map"], response_class=Response, responses={200: {"content": {"text/html": {}}}})
async def drawn(request: Request) -> Response:
    """The map as a page. It runs in a sandbox, with no way to the server."""
    if not (page := site_of(request).jobs["map"].result):
        raise ConflictError("there is no map yet: POST /api/map draws one")
    return Response(page, media_type="text/html", headers={"Content-Security-Policy": _MAP_POLICY})


@router.post("/api/marks", tags=["Teaching"], status_code=204)
async def mark(
    request: Request,
    key: Annotated[Number, Form(description="The item that is marked")],
    same: Annotated[bool | None, Form(description="Leave it out to take a mark back")] = None,
    query_key: Annotated[Number | None, Form(description="The item that it is compared with")] = None,
    image: Annotated[UploadFile | None, File(description="Or the picture")] = None,
    box: Annotated[Text | None, Form()] = None,
) -> None:
    """Say that an item is, or is not, the same thing as a picture or as another item."""
    site = site_of(request)
    if (image is None) == (query_key is None):
        raise UsageError("give either an image or a query_key")

    def work() -> None:
        query = Query(picture_of(image), box=Box.of(box) if box else None) if image else Query(Item(key=query_key))
        site.collection.mark(query, Item(key=key), same)

    await site.call(work)


@router.get("/api/marks", tags=["Teaching"], response_class=Response, responses={200: {"content": {"text/csv": {}}}})
async def marks(request: Request) -> Response:
    """The marks as a table of pairs, which `evaluate` and `tune` read."""
    site = site_of(request)
    table = await site.call(site.collection.marks_table)
    headers = {"Content-Disposition": 'attachment; filename="marks.csv"'}
    return Response(table.encode("utf-8-sig"), media_type="text/csv", headers=headers)


@router.get("/api/items/{key}/marks", tags=["Teaching"])
async def marks_of(request: Request, key: Key) -> Marked:
    """The keys of the items that are marked as the same thing as this one, and as different."""
    site = site_of(request)
    same, different = await site.call(lambda: site.collection.marked(key), is_light=True)
    return Marked(same=same, different=different)


@router.post("/api/tune", tags=["Teaching"], response_model=Status, status_code=202)
async def start_tuning(request: Request) -> Json:
    """Start fitting a linear head to the marks, or to the collection's own labels or captions if there are none."""
    site = site_of(request)
    if site.jobs["switch"].state == "running":
        raise ConflictError("the model is being switched. Tune when that is done")

    def work() -> dict[str, Any]:
        from lookalike.training.tune import tune

        if tune(site.collection, depth="linear", plan=True).is_from_views:  # which may take an hour
            raise ConflictError(
                "there are no marks, labels or captions to learn from. Mark some results, "
                "or name a column of classes: `lookalike tune --label-column COLUMN --out FOLDER`"
            )
        tuned = tune(site.collection, site.collection.folder / _CANDIDATE, depth="linear")
        return tuned.as_dict() | {"verdict": tuned.verdict}

    return _status(site.start("tune", work), 202)


@router.get("/api/tune", tags=["Teaching"], response_model=Status)
async def tuning(request: Request) -> Json:
    """The last tuning, as `tune --json`. Search does not change until the model is switched."""
    return _status(site_of(request).jobs["tune"])


@router.post("/api/switch", tags=["Teaching"], response_model=Status, status_code=202)
async def switch(request: Request, back: bool = False) -> Json:
    """Start switching to the model that was just tuned, or back to the one before."""
    site = site_of(request)
    collection, tuned = site.collection, site.jobs["tune"].result
    if not back and not (tuned and tuned["improved"]):
        raise ConflictError("there is no tuned model that is better: POST /api/tune tries for one")

    def work() -> dict[str, Any]:
        report = collection.reindex(back=True) if back else collection.reindex(collection.folder / _CANDIDATE)
        site.forget("tune", "map")
        collection.warm_up()
        return report.as_dict()

    return _status(site.start("switch", work), 202)


@router.get("/api/switch", tags=["Teaching"], response_model=Status)
async def switching(request: Request) -> Json:
    """The last switch of the model."""
    return _status(site_of(request).jobs["switch"])
