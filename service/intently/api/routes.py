"""The routes. Each turns a request into one call on the service."""

import asyncio
import secrets
from collections import defaultdict
from typing import Annotated

import msgspec
from fastapi import APIRouter, Body, Depends, Query, Response
from fastapi.responses import RedirectResponse
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.convertors import PathConvertor, register_url_convertor

from intently.api import metrics
from intently.api.calls import ADMIN, Route, json_response
from intently.api.service import Service
from intently.contract import wire
from intently.contract.events import Event
from intently.engine.engine import Ask


class _AnyText(PathConvertor):
    """Paths are decoded before routing, so an id may hold slashes and even line breaks."""

    regex = r"[\s\S]+"


register_url_convertor("text", _AnyText())
router = APIRouter(route_class=Route, responses={"4XX": {"model": wire.Problem}})

ServiceArg = Annotated[Service, Depends(lambda: None)]
"""Filled in by `Route`. As a dependency, it stays out of the OpenAPI document."""


@router.get("/v1/users/{user_id:text}/recommendations", response_model=wire.ItemList)
async def get_recommendations(
    service: ServiceArg, user_id: wire.Id, query: Annotated[wire.TextOptions, Query()]
) -> Response:
    """What this user will want next. An unknown user gets trending items."""
    return await _list(service, user_id, Ask.of(query))


@router.post("/v1/recommendations", response_model=wire.ItemList)
async def post_recommendations(service: ServiceArg, body: wire.ListRequest) -> Response:
    """A list for a user, for a history such as a basket, or for the one followed by the other."""
    events = [step.event() for step in body.history or ()]
    return await _list(service, body.user_id, Ask.of(body, events))


async def _list(service: Service, user_id: str | None, ask: Ask) -> Response:
    answer, model, degraded = await service.recommend((user_id, ask))
    metrics.lists(answer.strategy).inc()
    body = {
        "items": answer.picks,
        "strategy": answer.strategy,
        "degraded": degraded,
        "model": model,
        "request_id": secrets.token_hex(8),
    }
    return Response(msgspec.json.encode(body), media_type="application/json")


@router.post("/v1/events")
async def post_events(
    service: ServiceArg, body: Annotated[wire.PostedEvents, Body()]
) -> wire.Receipt:
    """Store one event or an array. One invalid event refuses them all."""
    by_user: dict[str, list[Event]] = defaultdict(list)
    for posted in body:
        by_user[posted.user].append(posted.event())
    accepted = await service.store.merge(by_user, posted=True)
    metrics.EVENTS.labels("accepted").inc(accepted)
    metrics.EVENTS.labels("duplicate").inc(len(body) - accepted)
    return wire.Receipt(accepted=accepted, duplicates=len(body) - accepted)


@router.get("/v1/users/{user_id:text}/events", tags=[ADMIN])
async def get_events(service: ServiceArg, user_id: wire.Id) -> wire.UserEvents:
    """The user's recent history, oldest first."""
    (events,) = await service.store.histories([user_id])
    return wire.UserEvents(events=[wire.StoredEvent.of(user_id, event) for event in events])


@router.get("/healthz")
async def get_health(service: ServiceArg) -> wire.Health:
    """200 while the process is alive."""
    return await service.health()


@router.get("/readyz", response_model=wire.Health, responses={503: {"model": wire.Health}})
async def get_readiness(service: ServiceArg) -> Response:
    """503 until Redis has been filled; then 200, even if Redis fails, since lists still come."""
    health = await service.health()
    return json_response(health, 503 if health.status == "starting" else 200)


@router.get("/metrics", tags=[ADMIN], response_class=Response)
async def get_metrics() -> Response:
    """Prometheus metrics."""
    return Response(await asyncio.to_thread(metrics.exposition), media_type=CONTENT_TYPE_LATEST)


@router.get("/", include_in_schema=False)
async def get_root() -> Response:
    return RedirectResponse("docs")
