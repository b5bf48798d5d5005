"""Routes that give lists."""

from typing import Annotated, Any, Final

import msgspec
from fastapi import Query, Response
from fastapi.responses import StreamingResponse

from intently.api.bodies import streamed
from intently.api.calls import ServiceArg
from intently.api.fast_route import fast_router
from intently.api.service import Service
from intently.domain.events import Event
from intently.engine.request import Request, popular_request
from intently.schemas import lists
from intently.schemas.fields import Id
from intently.util.logs import REQUEST_ID
from intently.util.slices import in_slices, pausing

_MOST_UNSTREAMED: Final = 100
"""The most items with `fields` that an answer writes at once: at most 6.4 MB, or a few ms."""

router = fast_router()
Options = Annotated[lists.TextOptions, Query()]


@router.get("/v1/users/{user_id}/recommendations", response_model=lists.ItemList)
async def get_recommendations(service: ServiceArg, user_id: Id, query: Options) -> Response:
    """What this user will want next. An unknown user gets trending items."""
    return await _answer(service, Request(query, user_id=user_id))


@router.post("/v1/recommendations", response_model=lists.ItemList)
async def post_recommendations(service: ServiceArg, body: lists.ListRequest) -> Response:
    """A list for a user, for a history such as a basket, or for the one followed by the other."""
    return await _answer(service, await _request(body))


@router.get("/v1/users/{user_id}/intents", response_model=lists.Shelves)
async def get_intents(service: ServiceArg, user_id: Id, query: Options) -> Response:
    """A labelled shelf for each of the user's distinct interests. The options hold for each."""
    return await _answer(service, Request(query, user_id=user_id), wants_shelves=True)


@router.post("/v1/intents", response_model=lists.Shelves)
async def post_intents(service: ServiceArg, body: lists.ListRequest) -> Response:
    """Shelves for a user, for a history, or for the one followed by the other."""
    return await _answer(service, await _request(body), wants_shelves=True)


@router.get("/v1/items/{item_id}/similar", response_model=lists.ItemList)
async def get_similar(
    service: ServiceArg, item_id: Id, query: Annotated[lists.SimilarOptions, Query()]
) -> Response:
    """Items like this one, in what they are and in who wants them."""
    request = Request(query, kind="similar", item_ids=[item_id], user_id=query.user_id)
    return await _answer(service, request)


@router.post("/v1/together", response_model=lists.ItemList)
async def post_together(service: ServiceArg, body: lists.TogetherRequest) -> Response:
    """What is bought with these items: their complements, not their alternatives."""
    request = Request(body, kind="together", item_ids=body.items, user_id=body.user_id)
    return await _answer(service, request)


@router.get("/v1/popular", response_model=lists.ItemList)
async def get_popular(
    service: ServiceArg, query: Annotated[lists.PopularOptions, Query()]
) -> Response:
    """The items that most users had events on, counted live. With no `days`, what is trending."""
    return await _answer(service, popular_request(query))


@router.post("/v1/search", response_model=lists.ItemList)
async def post_search(service: ServiceArg, body: lists.SearchRequest) -> Response:
    """Items that match the query, and among equal matches, the user's taste first. The search is
    not stored: post it as an event for that."""
    return await _answer(service, await _request(body, kind="search", query=body.query))


@router.post("/v1/rerank", response_model=lists.ItemList)
async def post_rerank(service: ServiceArg, body: lists.RerankRequest) -> Response:
    """Your own candidates in the user's order. Unavailable and unknown ones come last."""
    request = await _request(body, kind="rerank", item_ids=body.items, query=body.query or "")
    return await _answer(service, request)


async def _request(body: lists.UserRequest, **fields: Any) -> Request:
    events: list[Event] = []
    if history := body.history:
        events = await in_slices(lambda: [step.event() for step in pausing(history)])
    return Request(body, events, user_id=body.user_id, **fields)


async def _answer(service: Service, request: Request, wants_shelves: bool = False) -> Response:
    result, model, degraded, warnings = await service.answer(request, wants_shelves)
    content, strategy = result
    body: dict[str, Any] = {
        "intents" if wants_shelves else "items": content,
        "strategy": strategy,
        "degraded": degraded,
        "model": model,
        "request_id": REQUEST_ID.get(),
    }
    if warnings:
        body["warnings"] = warnings
    if request.options.fields and result.item_count > _MOST_UNSTREAMED:
        return StreamingResponse(streamed(body), media_type="application/json")
    return Response(msgspec.json.encode(body), media_type="application/json")
