"""Routes that say what there is to ask about."""

import asyncio
from typing import Final

from intently.api.calls import ADMIN, ServiceArg, new_router
from intently.home.archive import Archive
from intently.schemas.overview import Catalogue, User, Users

_NEWEST_EVENTS: Final = 2_000
_MOST_USERS: Final = 20

router = new_router()


@router.get("/v1/catalogue")
async def get_catalogue(service: ServiceArg) -> Catalogue:
    """How many items can be recommended, and the fields that list options may name."""
    stock = (await service.current()).stock
    fields = {name: count for name, count in stock.items.field_names.most_common() if count > 0}
    return Catalogue(available=int(stock.available.sum()), fields=fields)


@router.get("/v1/users", tags=[ADMIN])
async def get_users(service: ServiceArg) -> Users:
    """Up to 20 users to try, from the newest events of the archive."""
    user_ids = await asyncio.to_thread(_newest_users, service.live.home.archive)
    # Redis knows at once who was erased or has joined another user, and the archive only later.
    histories = (await service.store.histories.read(user_ids)).histories
    pairs = zip(user_ids, histories, strict=True)
    return Users(users=[User(user_id=user_id, events=len(own)) for user_id, own in pairs if own])


def _newest_users(archive: Archive) -> list[str]:
    with archive.reading() as view:
        newest = view.scan().select("user_id").tail(_NEWEST_EVENTS).collect()["user_id"]
    return newest.reverse().unique(maintain_order=True).head(_MOST_USERS).to_list()
