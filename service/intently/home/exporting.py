"""The archive as files that import again."""

import polars as pl

from intently.domain.items import Item
from intently.domain.log import stitched
from intently.home.view import View
from intently.ingest.events import UNTIMED_COLUMN


def exported_events(view: View, user_id: str | None) -> pl.DataFrame:
    """All, or one user's together with what they did as a visitor."""
    log = view.scan().collect()
    if user_id is not None:
        own = stitched(log).filter(user_id=user_id)["arrival"]
        is_named = (pl.col("user_id") == user_id) | (pl.col("anonymous_id") == user_id)
        log = log.filter(is_named | pl.col("arrival").is_in(own.implode()))
    if 0 < log["timestamp"].null_count() < log.height:
        log = log.with_columns(pl.col("timestamp").is_null().alias(UNTIMED_COLUMN))
    return log.drop("repeat", "arrival")


def exported_items(view: View) -> list[Item]:
    """The whole catalogue as an item file would list it. Empty if it was never given."""
    items = view.items()
    if not items.listed and not items.deleted:
        return []
    named = view.scan().select(pl.col("item_id").drop_nulls().unique().sort()).collect()
    fields = {item_id: items.get(item_id) for item_id in (*items.listed, *named.to_series())}
    return [{"item_id": item_id} | own for item_id, own in fields.items() if own is not None]
