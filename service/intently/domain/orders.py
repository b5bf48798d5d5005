"""Orders: which events are their lines, and what tells one line from another."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from intently.config.type_names import may_be_a_sale, names_a_line, usual_role
from intently.domain.events import PURCHASE, RETURN, Event


def type_and_sign(event_type: str | None, in_order: bool, is_negative: bool) -> tuple[str, int]:
    """The type of an event, or "" if it has none; and the sign of its `Event.line`. Any other
    event that names an order, such as a view, is no line, and so no copy of one."""
    event_type = event_type or (PURCHASE if in_order or is_negative else "")
    if is_negative and may_be_a_sale(event_type):
        event_type = RETURN
    if not in_order:
        return event_type, 0
    return event_type, -1 if usual_role(event_type) == "hide" else int(names_a_line(event_type))


def numbered(posted: Iterable[tuple[str, Event]]) -> Iterator[tuple[str, Event]]:
    """Users' events, in which the lines that repeat an item of their order count up from 1."""
    places: Counter[tuple[str, str, str, int]] = Counter()
    for user_id, event in posted:
        if event.line:
            places[key := (user_id, event.order_id, event.item_id, event.line)] += 1
            event = replace(event, line=event.line * places[key])
        yield user_id, event


def shuffled(lines: Iterable[Event]) -> list[Event]:
    """An order's lines in a random order that does not depend on the order that they came in."""
    return sorted(lines, key=lambda line: zlib.crc32((line.item_id + line.order_id).encode()))
