"""Reading, adding, changing and removing items; their pictures; and bare vectors."""

import json
from typing import Annotated, Any

from fastapi import APIRouter, Body, File, Form, Query, Request, Response, UploadFile
from pydantic import BaseModel

from lookalike.errors import MissingItemError, TooLargeError, UsageError
from lookalike.results import Match
from lookalike.search.queries import Item
from lookalike.server import limits
from lookalike.server.responses import Json
from lookalike.server.search import Found, Results, Text
from lookalike.server.state import MAX_KEY, Key, Site, picture_of, site_of

router = APIRouter(tags=["Items"])

_JPEG: dict[int | str, dict[str, Any]] = {200: {"content": {"image/jpeg": {}}}}
_LARGE_SIDE = 1280
Value = str | int | float | bool | None


class Page(Results):
    total: int


class Embedded(BaseModel):
    vector: list[float]
    fingerprint: str


@router.get("/api/items", response_model=Page)
async def browse(
    request: Request,
    k: Annotated[int, Query(ge=1, le=limits.RESULTS)] = 60,
    offset: Annotated[int, Query(ge=0, le=MAX_KEY)] = 0,
    where: Annotated[list[Text], Query(max_length=limits.PARTS)] = [],  # noqa: B006
    item: Annotated[Text | None, Query(description="Only the pictures of the product with this id")] = None,
) -> Json:
    """The items that pass, in the order in which they were added."""
    site = site_of(request)

    def work() -> Json:
        if item is None:
            found, total = site.collection.browse(k, offset=offset, where=where)
        else:
            own = site.collection.items(Item(item), where=where)
            found, total = own[offset : offset + k], len(own)  # type: ignore[assignment]
        return Json({"results": [site.access.shown(match, False) for match in found], "total": total})

    return await site.call(work, is_light=True)


@router.post("/api/items", response_model=Found, status_code=201)
async def add(
    request: Request,
    image: UploadFile,
    id: Annotated[Text | None, Form(description="The product's. Default: made from the picture")] = None,
    metadata: Annotated[str, Form(max_length=limits.METADATA_BYTES, description="A JSON object")] = "{}",
) -> Json:
    """Add a picture. It is kept inside the collection, and is on disk before the answer goes out."""
    site = site_of(request)
    try:
        values = json.loads(metadata)
    except (ValueError, RecursionError):
        values = None
    if not isinstance(values, dict):
        raise UsageError('the metadata is a JSON object, such as {"colour": "red"}')
    match = await site.call(lambda: site.collection.add(picture_of(image), id, values))
    site.forget("duplicates", "map")
    site.start("upkeep", site.collection.tidy)
    return Json(site.access.shown(match, False), 201)


@router.get("/api/items/{key}", response_model=Found)
async def read(request: Request, key: Key) -> Json:
    """One item."""
    site = site_of(request)
    return Json(site.access.shown(await site.call(lambda: _item(site, key), is_light=True), False))


@router.patch("/api/items/{key}", response_model=Found)
async def change(request: Request, key: Key, metadata: Annotated[dict[str, Value | list[Value]], Body()]) -> Json:
    """Set some of an uploaded item's metadata. null empties a column."""
    site = site_of(request)
    if len(json.dumps(metadata)) > limits.METADATA_BYTES:
        raise TooLargeError(f"the metadata is over the limit of {limits.METADATA_BYTES:,} bytes")
    return Json(site.access.shown(await site.call(lambda: site.collection.change(key, metadata)), False))


@router.delete("/api/items/{key}", status_code=204)
async def remove(request: Request, key: Key) -> None:
    """Take an item out. No file of yours is touched, and what a source still lists comes back with the next `index`."""
    site = site_of(request)
    await site.call(lambda: site.collection.remove(Item(key=key)))
    site.forget("duplicates", "map")


@router.get("/api/items/{key}/thumbnail", response_class=Response, responses=_JPEG)
async def thumbnail(
    request: Request, key: Key, signature: Annotated[str | None, Query(include_in_schema=False)] = None
) -> Response:
    """A JPEG of at most 256 pixels, with no EXIF."""
    site = site_of(request)
    where = site.access.where if request.scope["role"] == "public" else ()
    return _jpeg(await site.call(lambda: site.collection.thumbnail(_item(site, key, where)), is_light=True))


@router.get("/api/items/{key}/picture", response_class=Response, responses=_JPEG)
async def picture(request: Request, key: Key) -> Response:
    """The same at up to 1,280 pixels, where the file is at hand."""
    site = site_of(request)
    return _jpeg(await site.call(lambda: site.collection.thumbnail(_item(site, key), _LARGE_SIDE), is_light=True))


@router.post("/api/embed", tags=["Search"])
async def embed(
    request: Request, image: Annotated[UploadFile | None, File()] = None, text: Annotated[Text | None, Form()] = None
) -> Embedded:
    """The vector of one picture or one text. Vectors compare only if their fingerprints are equal."""
    site = site_of(request)
    if (image is None) == (text is None):
        raise UsageError("give either an image or a text")

    def work() -> Embedded:
        model = site.collection.model if image else site.collection.model.for_text
        vectors = model.embed_images([picture_of(image)]) if image else model.embed_queries([text or ""])
        return Embedded(vector=vectors[0].tolist(), fingerprint=model.fingerprint)

    return await site.call(work)


def _item(site: Site, key: int, where: Any = ()) -> Match:
    if found := site.collection.items(Item(key=key), where=where):
        return found[0]
    raise MissingItemError(f"no item has the key {key}")


def _jpeg(content: bytes | None) -> Response:
    if content is None:
        raise MissingItemError("the item's picture cannot be read now")
    return Response(content, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=300"})
