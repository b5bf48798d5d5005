"""Routes that store events, read a user's history and erase a user."""

import asyncio
from typing import Annotated

from fastapi import Body, Query, Response

from intently.api import metrics
from intently.api.calls import ADMIN, ServiceArg
from intently.api.fast_route import RawBody, Unless, fast_router
from intently.ingest.webhooks import read_webhook
from intently.schemas.events import PostedEvents, PostOptions, Receipt, StoredEvent, UserEvents
from intently.schemas.fields import Id
from intently.util.slices import in_slices, pausing

router = fast_router()


@router.post("/v1/events")
async def post_events(
    service: ServiceArg,
    query: Annotated[PostOptions, Query()],
    body: Annotated[PostedEvents, Body(), Unless("layout")],
    content: RawBody,
) -> Receipt:
    """Store one event or an array. One invalid event refuses them all. With a `layout`, the body is
    that sender's webhook instead, and a message that is no event is counted as `ignored`."""
    ignored = None
    if query.layout is not None:
        body, ignored = await asyncio.to_thread(read_webhook, bytes(content), query.layout)
    events = await in_slices(lambda: [(posted.user, posted.event()) for posted in pausing(body)])
    accepted = await service.post(events)
    metrics.EVENTS.labels("accepted").inc(accepted)
    metrics.EVENTS.labels("duplicate").inc(len(body) - accepted)
    if ignored:
        metrics.EVENTS.labels("ignored").inc(ignored)
    return Receipt(accepted=accepted, duplicates=len(body) - accepted, ignored=ignored)


@router.get("/v1/users/{user_id}/events", tags=[ADMIN])
async def get_events(service: ServiceArg, user_id: Id) -> UserEvents:
    """The user's recent history, oldest first."""
    events = (await service.store.histories.of([user_id])).get(user_id, [])
    stored = await in_slices(lambda: [StoredEvent.of(user_id, e) for e in pausing(events)])
    return UserEvents(events=stored)


@router.delete("/v1/users/{user_id}", tags=[ADMIN], status_code=204)
async def delete_user(service: ServiceArg, user_id: Id) -> Response:
    """Erase the user, and the visitors that joined them, from Redis and the archive."""
    await service.store.erasures.erase(user_id)
    return Response(status_code=204)
