"""What a user can say about a file that does not say it itself."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Final, Literal

USUAL_NAMES: Final = {
    "user_id": ("user", "customer_id", "customer", "visitor_id", "client_id", "reviewer_id"),
    "item_id": ("item", "product_id", "sku", "movie_id", "stock_code", "article_id", "asin"),
    "timestamp": (
        *("time", "ts", "date", "datetime", "created_at", "occurred_at", "invoice_date"),
        *("event_time", "event_date", "event_timestamp", "order_date"),
    ),
    "type": ("event_type", "event", "event_name", "action"),
    "query": ("search_query",),
    "event_id": (),
    "anonymous_id": (),
    "value": ("rating", "event_value"),
    "order": (),
}
"""The fields of an event file, and the other names that their columns are recognised by."""
ITEM_NAMES: Final = {
    "item_id": USUAL_NAMES["item_id"],
    "title": ("name", "product_name", "movie_title"),
    "description": (),
    "available": (),
    "group_id": (),
}
"""The same for an item file."""
ITEMS: Final = "items."
"""In `--column`, starts the name of an item file's field."""
REST: Final = "..."
"""In `--header`, ends the name of a last column that takes all of a line's remaining cells."""

DateOrder = Literal["day-first", "month-first"]


@dataclass(frozen=True)
class Layout:
    columns: Mapping[str, str] = field(default_factory=dict)
    """Each field's column. An empty name means none."""
    header: str | None = None
    items_header: str | None = None
    """Column names, joined by commas, for a file without any."""
    encoding: str | None = None
    dates: DateOrder | None = None
    null: str | None = None
    """A cell that stands for no value."""


def plain(name: str) -> str:
    """Case, punctuation and RecBole's types do not count in a column's name."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.strip().casefold())
