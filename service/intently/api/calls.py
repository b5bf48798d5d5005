"""The ordinary FastAPI router, and the dependencies that routes share."""

from typing import Annotated, Final
from urllib.parse import unquote

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel

from intently.api.service import Service
from intently.errors import InputError
from intently.schemas.status import Problem

ADMIN: Final = "admin"
"""Routes with this OpenAPI tag need the admin key."""


async def check_admin(request: Request) -> None:
    """Refuse a route tagged `ADMIN`, unless `AccessMiddleware` found the caller to be an admin."""
    if ADMIN in request.scope["route"].tags and not request.scope["is_admin"]:
        raise HTTPException(403, "This route needs the key in INTENTLY_ADMIN_KEY.")


async def decode_path(request: Request) -> None:
    """Percent-decode the path's parameters. The app routes first, so that ids may hold slashes."""
    parameters = request.path_params
    for name, encoded in parameters.items():
        try:
            parameters[name] = unquote(encoded, errors="strict")
        except UnicodeDecodeError:
            raise InputError(f"{name}: must be percent-encoded UTF-8.") from None


async def get_service(request: Request) -> Service:
    """Return this process's service, which the app's lifespan created."""
    service: Service = request.scope["state"]["service"]
    return service


ServiceArg = Annotated[Service, Depends(get_service)]


def new_router(route_class: type[APIRoute] = APIRoute) -> APIRouter:
    """Create a router of ordinary FastAPI routes. A route that takes a body belongs on a
    `fast_router`, since FastAPI would parse the body in one call and before the admin check."""
    return APIRouter(
        route_class=route_class,
        dependencies=[Depends(check_admin), Depends(decode_path)],
        responses={"4XX": {"model": Problem}},
    )


def json_response(body: BaseModel, status: int = 200) -> Response:
    return Response(body.model_dump_json(), status, media_type="application/json")
