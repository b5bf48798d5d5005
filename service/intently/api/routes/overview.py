"""Routes that summarise the catalogue and suggest users to try, as the console needs."""

import asyncio
from typing import Final

from intently.api.calls import ADMIN, ServiceArg, new_router
from intently.home.archive import Archive
from intently.schemas.overview import Catalogue, User, Users

_NEWEST_EVENTS: Final = 2_000
"""Users to try are taken from this many of the archive's newest events. A round value."""
_MAX_USERS: Final = 20
"""At most this many users are suggested. A round value."""

router = new_router()


@router.get("/v1/catalogue")
async def get_catalogue(service: ServiceArg) -> Catalogue:
    """How many items can be recommended, and the fields that list options may name."""
    catalogue = (await service.current()).catalogue
    fields = {name: count for name, count in catalogue.items.field_names.most_common() if count > 0}
    return Catalogue(available=int(catalogue.available.sum()), fields=fields)


@router.get("/v1/users", tags=[ADMIN])
async def get_users(service: ServiceArg) -> Users:
    """Up to 20 users to try, from the newest events of the archive."""
    user_ids = await asyncio.to_thread(_newest_users, service.live.home.archive)
    # Erasure and identity stitching show in Redis at once, and in the archive only later.
    histories = (await service.store.histories.read(user_ids)).histories
    pairs = zip(user_ids, histories, strict=True)
    users = [User(user_id=user_id, events=len(history)) for user_id, history in pairs if history]
    return Users(users=users)


def _newest_users(archive: Archive) -> list[str]:
    with archive.reading() as view:
        newest = view.scan().select("user_id").tail(_NEWEST_EVENTS).collect()["user_id"]
    return newest.reverse().unique(maintain_order=True).head(_MAX_USERS).to_list()
