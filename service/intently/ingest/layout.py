"""Options for reading a file: its columns, header, encoding and date order."""

import re
from collections.abc import Mapping, Sequence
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
    "value": ("rating", "stars", "star_rating", "event_value"),
    "order": (),
    "order_id": ("order_number", "order_no", "invoice_no", "invoice_id", "invoice", "basket_id"),
    "quantity": ("qty",),
    "price": ("unit_price",),
    "context": (),
    "list_id": (),
}
"""The fields of an event file, and the other names that their columns are recognised by."""
ITEM_NAMES: Final = {
    "item_id": USUAL_NAMES["item_id"],
    "title": ("name", "product_name", "movie_title"),
    "description": (),
    "available": (),
    "group_id": (),
}
"""The fields of an item file, and the other names that their columns are recognised by."""
ITEMS: Final = "items."
"""The prefix that marks an item file's field in `--column`."""
REST: Final = "..."
"""The suffix in `--header` of a last column that takes all of a line's remaining cells."""

DateOrder = Literal["day-first", "month-first"]


@dataclass(frozen=True)
class Layout:
    columns: Mapping[str, str] = field(default_factory=dict)
    """The file's column for each field. An empty name means that the field is absent."""
    header: str | None = None
    items_header: str | None = None
    """Comma-separated column names for an event file (`header`) or item file that has none."""
    encoding: str | None = None
    dates: DateOrder | None = None
    null: str | None = None
    """A cell that stands for no value."""
    context: Sequence[str] = ()
    """The columns that make up an event's context."""


def plain(name: str) -> str:
    """Normalise a column's name: drop case, punctuation and RecBole's type suffixes."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.strip().casefold())
