"""Routes for the catalogue. Every server process applies a change before its next response."""

from typing import Annotated

import msgspec
from fastapi import Body, Response

from intently.api.calls import ADMIN, ServiceArg
from intently.api.fast_route import fast_router
from intently.config.settings import limits
from intently.domain.items import Change
from intently.errors import InputError
from intently.schemas.fields import Id
from intently.schemas.items import Accepted, ItemPatch, PostedItem, PostedItems
from intently.util.slices import in_slices, pausing

router = fast_router()


@router.put("/v1/items", tags=[ADMIN])
async def put_items(service: ServiceArg, body: Annotated[PostedItems, Body()]) -> Accepted:
    """Add items, each replacing its former self. One invalid item refuses them all."""
    changes = await in_slices(lambda: [Change(i.item_id, "put", i.given()) for i in pausing(body)])
    await service.live.change(changes)
    return Accepted(accepted=len(body))


@router.get("/v1/items/{item_id}", response_model=PostedItem)
async def get_item(service: ServiceArg, item_id: Id) -> Response:
    """The item as it is now."""
    item = await service.item(item_id)
    return Response(msgspec.json.encode(item), media_type="application/json")


@router.patch("/v1/items/{item_id}", tags=[ADMIN], response_model=PostedItem)
async def patch_item(service: ServiceArg, item_id: Id, body: ItemPatch) -> Response:
    """Change some fields, and give the whole item."""
    if body.item_id not in {None, item_id}:
        raise InputError("item_id: an item's id cannot change. Put a new item, and delete this.")
    former = await service.item(item_id)
    size = len(msgspec.json.encode(former | body.given()))
    former_size = len(msgspec.json.encode(former))
    if size > max(former_size, limits().max_item_bytes):
        raise InputError("The item would be too large. Raise INTENTLY_MAX_ITEM_BYTES.")
    await service.live.change([Change(item_id, "patch", body.given())])
    return await get_item(service, item_id)


@router.delete("/v1/items/{item_id}", tags=[ADMIN], response_model=PostedItem)
async def delete_item(service: ServiceArg, item_id: Id) -> Response:
    """Remove the item, and give it as it was. Events on it still inform histories."""
    former = await get_item(service, item_id)
    await service.live.change([Change(item_id, "delete")])
    return former
