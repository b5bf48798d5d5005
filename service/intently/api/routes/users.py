"""Routes for events and the people that they belong to."""

from typing import Annotated

from fastapi import Body, Response

from intently.api import metrics
from intently.api.calls import ADMIN, ServiceArg, new_router
from intently.contract import wire

router = new_router()


@router.post("/v1/events")
async def post_events(
    service: ServiceArg, body: Annotated[wire.PostedEvents, Body()]
) -> wire.Receipt:
    """Store one event or an array. One invalid event refuses them all."""
    accepted = await service.store.histories.post((each.user, each.event()) for each in body)
    metrics.EVENTS.labels("accepted").inc(accepted)
    metrics.EVENTS.labels("duplicate").inc(len(body) - accepted)
    return wire.Receipt(accepted=accepted, duplicates=len(body) - accepted)


@router.get("/v1/users/{user_id}/events", tags=[ADMIN])
async def get_events(service: ServiceArg, user_id: wire.Id) -> wire.UserEvents:
    """The user's recent history, oldest first."""
    (events,) = (await service.store.histories.read([user_id])).histories
    return wire.UserEvents(events=[wire.StoredEvent.of(user_id, event) for event in events])


@router.delete("/v1/users/{user_id}", tags=[ADMIN], status_code=204)
async def delete_user(service: ServiceArg, user_id: wire.Id) -> Response:
    """Erase the user, and the visitors that joined them, from Redis and the archive."""
    await service.store.histories.erase(user_id)
    return Response(status_code=204)
