"""Routes for the catalogue. Every server process applies a change before its next response."""

from typing import Annotated

import msgspec
from fastapi import Body, Response

from intently.api.calls import ADMIN, ServiceArg
from intently.api.fast_route import fast_router
from intently.config.settings import limits
from intently.domain.items import Change, Item
from intently.errors import InputError, MissingError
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


@router.patch("/v1/items", tags=[ADMIN])
async def patch_items(service: ServiceArg, body: Annotated[PostedItems, Body()]) -> Accepted:
    """Change some fields of many items. One invalid or unknown item refuses them all."""
    catalogue = (await service.current()).catalogue

    def checked() -> list[Change]:
        changes = [Change(item.item_id, "patch", item.given()) for item in pausing(body)]
        items: dict[str, Item] = {}
        for change in pausing(changes):
            if not (former := items.get(change.item_id) or catalogue.item(change.item_id)):
                raise MissingError(
                    f"There is no item {change.item_id}, so none was changed. Leave it out, or add "
                    "it with PUT /v1/items."
                )
            items[change.item_id] = _patched(former, change.fields)
        return changes

    await service.live.change(await in_slices(checked))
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
    _patched(await service.item(item_id), fields := body.given())
    await service.live.change([Change(item_id, "patch", fields)])
    return await get_item(service, item_id)


@router.delete("/v1/items/{item_id}", tags=[ADMIN], response_model=PostedItem)
async def delete_item(service: ServiceArg, item_id: Id) -> Response:
    """Remove the item, and give it as it was. Events on it still inform histories."""
    former = await get_item(service, item_id)
    await service.live.change([Change(item_id, "delete")])
    return former


def _patched(former: Item, fields: Item) -> Item:
    """An item with a patch, unless that makes it too large."""
    size, former_size = (len(msgspec.json.encode(item)) for item in (former | fields, former))
    if size > max(former_size, limits().max_item_bytes):
        raise InputError(
            f"The item {former['item_id']} would be too large. Raise INTENTLY_MAX_ITEM_BYTES."
        )
    return former | fields
