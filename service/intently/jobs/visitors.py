"""Mending histories in Redis with what only the archive knows: who each visitor logged in as."""

from collections.abc import Collection

import polars as pl
from msgspec.structs import replace

from intently.contract.log import IS_JOIN, histories, joined, linked
from intently.home.view import View
from intently.store.histories import Histories


async def pass_on_late_events(store: Histories, view: View, posted: pl.DataFrame) -> None:
    """A visitor's event that was posted after its login is still with the visitor, or has gone to
    the next user who logged in there."""
    since = pl.col("timestamp") >= pl.lit(posted["timestamp"]).min()
    logins = view.scan().filter(IS_JOIN, since).collect()
    visits = posted.filter(pl.col("user_id").is_in(logins["anonymous_id"].implode()))
    if visits.is_empty():
        return
    visits = visits.with_columns(arrival=-1 - pl.col("arrival"))  # To tell them from the logins.
    theirs = joined(pl.concat([visits, logins])).filter(pl.col("arrival") < 0)
    right = dict(histories(theirs.join(visits, ["user_id", "arrival"], "anti")))
    await store.merge(right, "add")
    moved = {event for own in right.values() for event in own}
    stay = {(user, event) for user, own in histories(theirs) for event in own}
    held = await store.of(linked(visits, logins.select("user_id", "anonymous_id")))
    wrong = {u: [e for e in own if e in moved and (u, e) not in stay] for u, own in held.items()}
    await store.merge(wrong, "move")


async def drop_visitor_ids(store: Histories, view: View, erased: Collection[str]) -> None:
    """From the events of the users that those visitors logged in as."""
    joins = view.joins()
    held = await store.of(linked(joins.filter(pl.col("anonymous_id").is_in(list(erased))), joins))
    bare = {
        user: [replace(event, anonymous_id="") for event in own if event.anonymous_id in erased]
        for user, own in held.items()
    }
    await store.merge(bare, "replace")
