"""What Redis must gain and lose to agree with the archive."""

from collections.abc import Iterator
from typing import Final

import polars as pl

from intently.contract.events import Event
from intently.contract.log import IS_JOIN, histories, joined, linked
from intently.home.view import View

_EVENTS_PER_CALL: Final = 4_000
"""Redis does nothing else during a script, so filling goes in calls of a few milliseconds."""


def difference(view: View, held_end: int | None) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows to remove, then those to add, if Redis holds the arrivals below `held_end`."""
    if held_end is None:  # A cluster may have lost only some of its shards.
        return view.scan(view.contents.withdrawn).collect(), view.events()
    new = view.scan().filter(pl.col("arrival") >= held_end).collect()
    withdrawn = view.scan([s for s in view.contents.withdrawn if s.end > held_end]).collect()
    # A join moves older events, and a withdrawal lets in those that the cap had pushed out.
    joins = view.joins()
    late = new.join(joins, left_on="user_id", right_on="anonymous_id", how="semi")
    changed = pl.concat([withdrawn, new.filter(IS_JOIN), late])
    is_tangled = pl.col("user_id").is_in(linked(changed, joins).implode())
    theirs = view.scan().filter(is_tangled).collect()
    right = joined(theirs)
    anywhere = pl.concat([theirs, withdrawn])
    anywhere = pl.concat([anywhere, joined(anywhere)])
    wrong = anywhere.join(right, on=["user_id", "arrival"], how="anti")
    return wrong, pl.concat([new.remove(is_tangled), right])


def in_calls(rows: pl.DataFrame) -> Iterator[dict[str, list[Event]]]:
    """Users' events, a few thousand at a time."""
    some, size = {}, 0
    for user_id, events in histories(rows):
        some[user_id], size = events, size + len(events)
        if size >= _EVENTS_PER_CALL:
            yield some
            some, size = {}, 0
    yield some
