"""Which items a user has hidden, as by a return or a dislike."""

import re
from collections.abc import Sequence
from typing import Final

from intently.domain.events import Event, role_of
from intently.domain.items import GROUP
from intently.engine.stock import Stock
from intently.util.slices import pausing

_BROWSING: Final = re.compile(r"view|click|search|detail|select|visit|^(open|pv)", re.IGNORECASE)
"""Types that are no change of mind: people open an item's page in order to return it."""


def hidden_items(events: Sequence[Event], stock: Stock) -> list[str]:
    """The newest word on an item or one of its variants holds. Any interest but browsing, such as
    a purchase or a like, lifts an earlier hide."""
    roles = [role_of(event.type, event.value) for event in events]
    if "hide" not in roles:
        return []
    hidden: dict[tuple[str, str], str] = {}
    for event, role in pausing(zip(events, roles, strict=True)):
        if role == "hide":
            hidden[_product(event.item_id, stock)] = event.item_id
        elif hidden and role == "interest" and not _BROWSING.search(event.type):
            hidden.pop(_product(event.item_id, stock), None)
    return list(hidden.values())


def _product(item_id: str, stock: Stock) -> tuple[str, str]:
    """The same for an item and its variants."""
    row = stock.vocabulary.rows.get(item_id)
    groups = [] if row is None else stock.keys(row, GROUP)
    return (GROUP, groups[0]) if groups else ("item_id", item_id)
