"""The route that gives shelves for a history which is not stored."""

from fastapi import Response

from intently.api.calls import ServiceArg, new_router
from intently.api.routes.lists import _answer, _ask
from intently.api.service import Request
from intently.contract import lists

router = new_router()


@router.post("/v1/intents", response_model=lists.Shelves)
async def post_intents(service: ServiceArg, body: lists.ListRequest) -> Response:
    """Shelves for a user, for a history, or for the one followed by the other."""
    return await _answer(service, Request(body.user_id, _ask(body), wants_shelves=True))
