"""Routes that give lists."""

from typing import Annotated, Any, Final

import msgspec
from fastapi import Query, Response
from fastapi.responses import StreamingResponse

from intently.api.bodies import streamed
from intently.api.calls import ServiceArg
from intently.api.fast_route import fast_router
from intently.api.service import Request, Service
from intently.engine.asks import Ask
from intently.schemas import lists
from intently.schemas.fields import Id
from intently.util.logs import REQUEST_ID
from intently.util.slices import in_slices, pausing

_MOST_UNSTREAMED: Final = 100
"""Items with `fields` in an answer that is written at once: at most 6.4 MB, or a few ms."""

router = fast_router()
Options = Annotated[lists.TextOptions, Query()]


@router.get("/v1/users/{user_id}/recommendations", response_model=lists.ItemList)
async def get_recommendations(service: ServiceArg, user_id: Id, query: Options) -> Response:
    """What this user will want next. An unknown user gets trending items."""
    return await _answer(service, Request(user_id, Ask.of(query)))


@router.post("/v1/recommendations", response_model=lists.ItemList)
async def post_recommendations(service: ServiceArg, body: lists.ListRequest) -> Response:
    """A list for a user, for a history such as a basket, or for the one followed by the other."""
    return await _answer(service, Request(body.user_id, await _ask(body)))


@router.get("/v1/users/{user_id}/intents", response_model=lists.Shelves)
async def get_intents(service: ServiceArg, user_id: Id, query: Options) -> Response:
    """A labelled shelf for each of the user's distinct interests. The options hold for each."""
    return await _answer(service, Request(user_id, Ask.of(query), wants_shelves=True))


@router.post("/v1/intents", response_model=lists.Shelves)
async def post_intents(service: ServiceArg, body: lists.ListRequest) -> Response:
    """Shelves for a user, for a history, or for the one followed by the other."""
    return await _answer(service, Request(body.user_id, await _ask(body), wants_shelves=True))


@router.get("/v1/items/{item_id}/similar", response_model=lists.ItemList)
async def get_similar(
    service: ServiceArg, item_id: Id, query: Annotated[lists.SimilarOptions, Query()]
) -> Response:
    """Items like this one, in what they are and in who wants them."""
    return await _answer(service, Request(query.user_id, Ask.of(query)._replace(like=item_id)))


@router.post("/v1/search", response_model=lists.ItemList)
async def post_search(service: ServiceArg, body: lists.SearchRequest) -> Response:
    """Items that match the query, and among equal matches, the user's taste first. The search is
    not stored: post it as an event for that."""
    ask = (await _ask(body))._replace(query=body.query)
    return await _answer(service, Request(body.user_id, ask))


@router.post("/v1/rerank", response_model=lists.ItemList)
async def post_rerank(service: ServiceArg, body: lists.RerankRequest) -> Response:
    """Your own candidates in the user's order. Unavailable and unknown ones come last."""
    ask = (await _ask(body))._replace(among=body.items, query=body.query or "")
    return await _answer(service, Request(body.user_id, ask))


async def _ask(body: lists.UserRequest) -> Ask:
    if not (history := body.history):
        return Ask.of(body)
    return Ask.of(body, await in_slices(lambda: [step.event() for step in pausing(history)]))


async def _answer(service: Service, request: Request) -> Response:
    answer, model, degraded, warnings = await service.answer(request)
    content, strategy = answer
    body: dict[str, Any] = {
        "intents" if request.wants_shelves else "items": content,
        "strategy": strategy,
        "degraded": degraded,
        "model": model,
        "request_id": REQUEST_ID.get(),
    }
    if warnings:
        body["warnings"] = warnings
    if request.ask.fields and answer.item_count > _MOST_UNSTREAMED:
        return StreamingResponse(streamed(body), media_type="application/json")
    return Response(msgspec.json.encode(body), media_type="application/json")
