"""Mending histories in Redis with what only the archive knows: who each visitor logged in as."""

from collections.abc import Collection

import polars as pl
from msgspec.structs import replace

from intently.contract.log import IS_JOIN, histories, joined, linked
from intently.home.view import View
from intently.store.histories import Histories


async def mend_late_posts(store: Histories, view: View, posted: pl.DataFrame) -> None:
    """A visitor's event that was posted after its login, or whose login was posted after the next
    user's, is still with the visitor or has gone to that next user."""
    visits, logins = _in_doubt(view, posted)
    if visits.is_empty():
        return
    visits = visits.with_columns(arrival=-1 - pl.int_range(pl.len()).reverse())  # Unlike a login's.
    owned = joined(pl.concat([visits, logins])).filter(pl.col("arrival") < 0)
    moved = owned.join(visits, ["user_id", "arrival"], "anti")
    await store.merge(dict(histories(moved)), "join")

    right = {(user, event) for user, own in histories(owned) for event in own}
    left = {user: set(own) for user, own in histories(visits.join(moved, "arrival", "semi"))}
    sources = {visitor: [own] for visitor, own in left.items()}
    for user, visitor in logins.select("user_id", "anonymous_id").unique().iter_rows():
        if visitor in left:
            sources.setdefault(user, []).append(left[visitor])
    wrong = {
        user: [e for e in own if (user, e) not in right and any(e in s for s in sources[user])]
        for user, own in (await store.of(sources)).items()
    }
    await store.merge(wrong, "move")


def _in_doubt(view: View, posted: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Visitors' events, and the logins that decide whose they are. Older files are read only if
    two users have just logged in as one visitor."""
    time, visitor = pl.col("timestamp"), pl.col("anonymous_id")
    logins = view.scan().filter(IS_JOIN, time >= pl.lit(posted["timestamp"]).min()).collect()
    visits = posted.filter(pl.col("user_id").is_in(logins["anonymous_id"].implode()))
    shared = logins.filter(pl.col("user_id").n_unique().over(visitor) > 1)["anonymous_id"]
    if shared.is_empty():
        return visits, logins
    is_theirs = pl.col("user_id").is_in(shared.implode())
    theirs = view.scan().filter(is_theirs | IS_JOIN).collect()
    older = theirs.filter(is_theirs, time.is_not_null())  # An untimed row is known by its arrival.
    return pl.concat([visits.remove(is_theirs), older]), theirs.filter(IS_JOIN)


async def drop_visitor_ids(store: Histories, view: View, erased: Collection[str]) -> None:
    """From the events of the users that those visitors logged in as."""
    joins = view.joins()
    held = await store.of(linked(joins.filter(pl.col("anonymous_id").is_in(list(erased))), joins))
    bare = {
        user: [replace(event, anonymous_id="") for event in own if event.anonymous_id in erased]
        for user, own in held.items()
    }
    await store.merge(bare, "replace")
