"""Routes for duplicates, the map, marks and tuning. POST starts a long job, and GET says how it stands."""

from typing import Annotated, Any

from fastapi import APIRouter, File, Form, Request, Response, UploadFile
from pydantic import BaseModel

from lookalike.errors import ConflictError, UsageError
from lookalike.images.boxes import Box
from lookalike.search.queries import Item, Query
from lookalike.server.fields import Number, Strict, Text
from lookalike.server.responses import Json
from lookalike.server.state import Job, Key, read_upload, state_of

router = APIRouter()

_MAP_POINTS = 1500
_MAX_GROUPS = 1000
_MAX_FILES = 24  # of a group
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


class Pair(Strict):
    first: Number
    second: Number


def _status(job: Job, code: int = 200) -> Json:
    return Json(vars(job), code)


def _shorten_group(group: dict[str, Any]) -> dict[str, Any]:
    files = group["files"]
    return group | {"paths": group["paths"][:_MAX_FILES], "files": files[:_MAX_FILES], "size": len(files)}


@router.post("/api/duplicates", tags=["Duplicates"], response_model=Status, status_code=202)
async def find_duplicates(request: Request, similar: bool = False) -> Json:
    """Start looking for duplicates. The result is as `duplicates --json`, with the 1,000 first groups."""
    state = state_of(request)

    def work() -> dict[str, Any]:
        found = state.collection.duplicates(similar=similar)
        result = found.as_dict()
        return result | {
            "groups": [_shorten_group(group) for group in result["groups"][:_MAX_GROUPS]],
            "skipped": result["skipped"][:_MAX_FILES],
            "summary": found.summary(),
        }

    return _status(state.start_job("duplicates", work), 202)


@router.get("/api/duplicates", tags=["Duplicates"], response_model=Status)
async def duplicates(request: Request) -> Json:
    """The last search for duplicates."""
    return _status(state_of(request).jobs["duplicates"])


@router.post("/api/duplicates/distinct", tags=["Duplicates"], status_code=204)
async def not_duplicates(request: Request, pair: Pair) -> None:
    """Remember that two items, by their keys, are not duplicates."""
    state = state_of(request)
    await state.in_thread(lambda: state.collection.not_duplicates(Item(key=pair.first), Item(key=pair.second)))
    state.reset_jobs("duplicates")


@router.post("/api/map", tags=["Map"], response_model=Status, status_code=202)
async def draw(request: Request) -> Json:
    """Start drawing a sample of the collection."""
    from lookalike.evaluation.maps import draw_map

    state = state_of(request)
    job = state.start_job("map", lambda: draw_map(state.collection, limit=_MAP_POINTS).html())
    return _status(Job(job.state, None, job.error), 202)


@router.get("/api/map", tags=["Map"], response_model=Status)
async def drawing(request: Request) -> Json:
    """Whether the map is ready."""
    job = state_of(request).jobs["map"]
    return _status(Job(job.state, None, job.error))


@router.get("/api/map/page", tags=["Map"], response_class=Response, responses={200: {"content": {"text/html": {}}}})
async def drawn(request: Request) -> Response:
    """The map as a page. It runs in a sandbox, with no way to the server."""
    page = state_of(request).jobs["map"].result
    if not page:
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
    state = state_of(request)
    if (image is None) == (query_key is None):
        raise UsageError("give either an image or a query_key")

    def work() -> None:
        query = Query(read_upload(image), box=Box.of(box) if box else None) if image else Query(Item(key=query_key))
        state.collection.mark(query, Item(key=key), same)

    await state.in_thread(work)


@router.get("/api/marks", tags=["Teaching"], response_class=Response, responses={200: {"content": {"text/csv": {}}}})
async def marks(request: Request) -> Response:
    """The marks as a table of pairs, which `evaluate` and `tune` read."""
    state = state_of(request)
    table = await state.in_thread(state.collection.marks_table)
    headers = {"Content-Disposition": 'attachment; filename="marks.csv"'}
    return Response(table.encode("utf-8-sig"), media_type="text/csv", headers=headers)


@router.get("/api/items/{key}/marks", tags=["Teaching"])
async def marks_of(request: Request, key: Key) -> Marked:
    """The keys of the items that are marked as the same thing as this one, and as different."""
    state = state_of(request)
    same, different = await state.in_thread(lambda: state.collection.marked(key), is_light=True)
    return Marked(same=same, different=different)


@router.post("/api/tune", tags=["Teaching"], response_model=Status, status_code=202)
async def start_tuning(request: Request) -> Json:
    """Start fitting a linear head to the marks, or to the collection's own labels or captions if there are none."""
    state = state_of(request)
    if state.jobs["switch"].state == "running":
        raise ConflictError("the model is being switched. Tune when that is done")

    def work() -> dict[str, Any]:
        from lookalike.training.tune import tune

        if tune(state.collection, depth="linear", plan=True).is_from_views:  # which may take an hour
            raise ConflictError(
                "there are no marks, labels or captions to learn from. Mark some results, "
                "or name a column of classes: `lookalike tune --label-column COLUMN --out FOLDER`"
            )
        tuned = tune(state.collection, state.collection.folder / _CANDIDATE, depth="linear")
        return tuned.as_dict() | {"verdict": tuned.verdict}

    return _status(state.start_job("tune", work), 202)


@router.get("/api/tune", tags=["Teaching"], response_model=Status)
async def tuning(request: Request) -> Json:
    """The last tuning, as `tune --json`. Search does not change until the model is switched."""
    return _status(state_of(request).jobs["tune"])


@router.post("/api/switch", tags=["Teaching"], response_model=Status, status_code=202)
async def switch(request: Request, back: bool = False) -> Json:
    """Start switching to the model that was just tuned, or back to the one before."""
    state = state_of(request)
    collection = state.collection
    tuned = state.jobs["tune"].result
    if not back and not (tuned and tuned["improved"]):
        raise ConflictError("there is no tuned model that is better: POST /api/tune tries for one")

    def work() -> dict[str, Any]:
        report = collection.reindex(back=True) if back else collection.reindex(collection.folder / _CANDIDATE)
        state.reset_jobs("tune", "map")
        collection.warm_up()
        return report.as_dict()

    return _status(state.start_job("switch", work), 202)


@router.get("/api/switch", tags=["Teaching"], response_model=Status)
async def switching(request: Request) -> Json:
    """The last switch of the model."""
    return _status(state_of(request).jobs["switch"])
