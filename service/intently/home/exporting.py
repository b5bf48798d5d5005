"""Exporting the archive in a form that can be imported again."""

from typing import Final

import polars as pl

from intently.domain.items import Item
from intently.domain.log import stitched
from intently.home.view import View
from intently.ingest.events import UNTIMED_COLUMN

_OPTIONAL: Final = "context", "order_id", "quantity", "price", "list_id"
"""An export has these columns only if some event has a value in them."""


def exported_events(view: View, user_id: str | None) -> pl.DataFrame:
    """All events, or one user's together with the anonymous events stitched to them."""
    log = view.scan().collect()
    if user_id is not None:
        user_arrivals = stitched(log).filter(user_id=user_id)["arrival"]
        is_named = (pl.col("user_id") == user_id) | (pl.col("anonymous_id") == user_id)
        log = log.filter(is_named | pl.col("arrival").is_in(user_arrivals.implode()))
    if 0 < log["timestamp"].null_count() < log.height:
        log = log.with_columns(pl.col("timestamp").is_null().alias(UNTIMED_COLUMN))
    unused = [name for name in _OPTIONAL if not log[name].count()]
    return log.drop("line", "repeat", "arrival", *unused)


def exported_items(view: View) -> list[Item]:
    """The whole catalogue as an item file would list it. Empty if it was never given."""
    items = view.items()
    if not items.listed and not items.deleted:
        return []
    named = view.scan().select(pl.col("item_id").drop_nulls().unique().sort()).collect()
    fields = {item_id: items.get(item_id) for item_id in (*items.listed, *named.to_series())}
    return [{"item_id": item_id} | item for item_id, item in fields.items() if item is not None]
