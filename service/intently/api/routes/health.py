"""Routes for probes and monitoring."""

import asyncio

from fastapi import Response
from prometheus_client import CONTENT_TYPE_LATEST

from intently.api import metrics
from intently.api.calls import ADMIN, ServiceArg, json_response, new_router
from intently.schemas.status import Health

router = new_router()


@router.get("/healthz")
async def get_health(service: ServiceArg) -> Health:
    """200 while the process is alive."""
    return await service.health()


@router.get("/readyz", response_model=Health, responses={503: {"model": Health}})
async def get_readiness(service: ServiceArg) -> Response:
    """503 until Redis has been filled; then 200, even if Redis fails, since lists still come."""
    health = await service.health()
    return json_response(health, 503 if health.status == "starting" else 200)


@router.get("/metrics", tags=[ADMIN], response_class=Response)
async def get_metrics(service: ServiceArg) -> Response:
    """Prometheus metrics."""
    text = await asyncio.to_thread(metrics.exposition, await service.health())
    return Response(text, media_type=CONTENT_TYPE_LATEST)
