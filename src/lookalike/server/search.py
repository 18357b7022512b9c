"""Routes to search by text, upload, item or vector."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, File, Request, UploadFile
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from lookalike.errors import MissingItemError, UsageError
from lookalike.images.boxes import Box
from lookalike.results import Match
from lookalike.search.queries import Item, Query, parse_query
from lookalike.server import limits
from lookalike.server.access import PUBLIC, ForbiddenError, is_location, present_to_owner
from lookalike.server.responses import Json
from lookalike.server.state import MAX_KEY, ServerState, read_upload, state_of

router = APIRouter(tags=["Search"])

Text = Annotated[str, Field(max_length=limits.TEXT)]
Number = Annotated[int, Field(ge=1, le=MAX_KEY)]


def _list_field(description: str) -> Any:
    return Field([], max_length=limits.PARTS, description=description)


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    k: int = Field(10, ge=1, le=limits.RESULTS, description="How many results")
    offset: int = Field(0, ge=0, lt=limits.RESULTS, description="How many to skip, for the next page")
    where: list[Text] = _list_field("A filter, such as colour=Black or price<100")
    group_by: Text | None = Field(None, description="One result for each value of this column. Default: id")
    min_score: float | None = Field(None, description="Leave out results with a lower cosine")


class Terms(Options):
    text: list[Text] = _list_field("Words")
    item: list[Text] = _list_field("A product's id")
    key: list[Number] = _list_field("One picture in the collection")
    not_text: list[Text] = _list_field("Less like these words")
    not_item: list[Text] = _list_field("Less like this product")
    not_key: list[Number] = _list_field("Less like this picture in the collection")


class Upload(Terms):
    image: UploadFile
    box: Text | None = Field(None, description="x_1,y_1,x_2,y_2: use only this part of the picture")
    rerank: bool = Field(False, description="Re-order the top 10 by their patches")


class Part(BaseModel):
    """One of text, item, key and vector."""

    model_config = Options.model_config

    text: Text | None = None
    item: Text | None = None
    key: Number | None = None
    vector: list[float] | None = Field(None, max_length=65_536)
    weight: float = Field(1, ge=-1e6, le=1e6, description="Below 0 for less like this")


class Parts(Options):
    queries: list[Part] = Field(min_length=1, max_length=limits.PARTS)


class Found(BaseModel):
    """The search token gets no path, captions or box."""

    id: str
    key: int
    score: float
    metadata: dict[str, Any]
    thumbnail: str
    path: str | None = None
    captions: list[str] | None = None
    box: list[int] | None = None


class Results(BaseModel):
    results: list[Found]


_FIELDS = Terms.model_json_schema()["properties"]
_QUERY_PARAMETERS = {
    "parameters": [
        {"name": name, "in": "query", "schema": schema, "description": schema["description"]}
        for name, schema in _FIELDS.items()
    ]
}


def _parse_query_string(request: Request) -> Terms:
    """Validate the query string directly, since FastAPI's own way takes as long as a search by item."""
    given = request.query_params
    lists = (name for name in given if _FIELDS.get(name, {}).get("type") == "array")
    try:
        return Terms.model_validate(dict(given) | {name: given.getlist(name) for name in lists})
    except ValidationError as error:
        raise RequestValidationError([one | {"loc": ("query", *one["loc"])} for one in error.errors()]) from None


@router.get("/api/search", response_model=Results, openapi_extra=_QUERY_PARAMETERS)
async def search(request: Request) -> Json:
    """Search by words and by items. Each may repeat, and all are combined."""
    terms = _parse_query_string(request)
    return await _run_search(
        request, terms, lambda: _like_and_unlike(terms), needs_model=bool(terms.text or terms.not_text)
    )


@router.post("/api/search", response_model=Results, openapi_extra=_QUERY_PARAMETERS)
async def search_by_picture(request: Request, form: Annotated[Upload, File()]) -> Json:
    """Search by a picture. The other settings may be in the form or in the address."""
    terms = _parse_query_string(request)
    unset = (name for name in Terms.model_fields if getattr(form, name) == Terms.model_fields[name].default)
    given = form.model_copy(update={name: getattr(terms, name) for name in unset})

    def queries() -> tuple[list[Query], list[Query]]:
        like, unlike = _like_and_unlike(given)
        box = Box.of(given.box) if given.box else None
        return [Query(read_upload(given.image), box=box), *like], unlike

    return await _run_search(request, given, queries, needs_model=True, rerank=given.rerank)


@router.post("/api/query", response_model=Results)
async def search_by_parts(request: Request, body: Parts) -> Json:
    """Search by vectors, words and items, each with its weight."""
    needs_model = any(part.text is not None for part in body.queries)
    return await _run_search(request, body, lambda: (list(map(_as_query, body.queries)), []), needs_model=needs_model)


def _like_and_unlike(terms: Terms) -> tuple[list[Query], list[Query]]:
    like = [*terms.text, *map(Item, terms.item), *(Item(key=key) for key in terms.key)]
    unlike = [*terms.not_text, *map(Item, terms.not_item), *(Item(key=key) for key in terms.not_key)]
    return list(map(Query, like)), list(map(Query, unlike))  # type: ignore[arg-type]


def _as_query(part: Part) -> Query:
    if sum(value is not None for value in (part.text, part.item, part.key, part.vector)) != 1:
        raise UsageError("each query has one of text, item, key and vector")
    if part.vector is not None:
        return Query(np.array(part.vector), part.weight)
    if part.text is not None:
        return Query(part.text, part.weight)
    return Query(Item(part.item or "", part.key), part.weight)


async def _run_search(
    request: Request,
    options: Options,
    queries: Callable[[], tuple[list[Query], list[Query]]],
    *,
    needs_model: bool,
    rerank: bool = False,
) -> Json:
    """Search on a worker thread, where `queries` gives those to be like and those to be unlike."""
    state = state_of(request)
    is_public = request.scope["role"] == PUBLIC
    if options.k + options.offset > limits.RESULTS:
        raise UsageError(f"k and offset together are over the limit of {limits.RESULTS:,} results")
    if is_public and rerank:
        raise ForbiddenError("this token cannot re-rank")
    where = state.access.public_filter(options.where, options.group_by) if is_public else options.where

    k = options.k + options.offset
    settings: dict[str, Any] = {"where": where or None, "group_by": options.group_by, "min_score": options.min_score}

    def parts() -> list[Query]:
        like, unlike = queries()
        if is_public:
            like = [_confine_to_public(state, query) for query in like]
            unlike = [_confine_to_public(state, query) for query in unlike]
        return parse_query(like, unlike, None)

    def search_all(waiting: list[Callable[[], list[Query]]]) -> list[Sequence[Match]]:
        return [*state.collection.search_many([read() for read in waiting], k, **settings)]

    found: Sequence[Match]
    if needs_model:
        found = await state.in_thread(lambda: state.collection.search(parts(), k, rerank=rerank, **settings))
    else:
        found = await state.batched(repr((k, settings)), search_all, parts)
    present = state.access.present_to_public if is_public else present_to_owner
    return Json({"results": [present(match) for match in found[options.offset :]]})


def _confine_to_public(state: ServerState, query: Query) -> Query:
    """Let a search by item use only pictures that the public can find."""
    item = query.subject
    if not isinstance(item, Item):
        return query
    visible = state.collection.items(item, where=state.access.where)
    if not visible:
        raise MissingItemError
    is_named_by_path = not item.key and (is_location(item.id) or visible[0].id != item.id)
    if is_named_by_path:
        raise MissingItemError
    is_wholly_visible = len(visible) == len(state.collection.items(item))
    return query if is_wholly_visible else Query(visible[0], query.weight)
