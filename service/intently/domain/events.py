"""The one definition of an event, its time, and its type's role and weight."""

import re
import zlib
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Final

import msgspec

from intently.config.event_types import EventType, EventTypes
from intently.config.settings import limits
from intently.config.type_names import Role, asks_for_item, undoes_hide

VIEW: Final = "view"
SEARCH: Final = "search"
IDENTIFY: Final = "identify"
RATE: Final = "rate"
PURCHASE: Final = "purchase"
RETURN: Final = "return"

PLACEHOLDERS: Final = frozenset(
    {"NULL", "null", "\\N", "undefined", "None", "NaN", "nan", "N/A", "(not set)", "<NA>"}
)
"""What exports and scripts write for a missing value. None of them is taken for an id."""

SHARDS: Final = 16
"""Users hash to this many shards, each with a stream in Redis. A round value, and part of the
stored format."""

SECOND: Final = 1_000_000
DAY: Final = 86_400 * SECOND
EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
NOW: Final = -1
"""The placeholder time of a posted event that the store has yet to timestamp."""
UNTIMED: Final = -(2**52)
"""Row n of the archive, if it has no time, sorts at UNTIMED + n: in order, before timed events."""
LAST_TIME: Final = 84_006 * DAY
"""The year 2200. Redis scripts count in doubles, which hold microseconds exactly until 2255."""
MOST_AHEAD: Final = DAY
"""A time further in the future is a wrong clock, and would stay its user's newest event. A round
value, beyond any time zone's offset."""
EPOCH_UNITS: Final = ((1e11, 1e6), (1e14, 1e3), (1e17, 1.0), (float("inf"), 1e-3))
"""(bound, microseconds per unit): a number is in the first unit whose bound it is under."""
COMPACT_DATE: Final = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)$"
"""20261005 is a date, not a moment in August 1970."""
TIME_FORMS: Final = (
    "ISO 8601, such as 2026-10-05T03:31:00Z, or seconds, milliseconds or microseconds since 1970"
)


class Event(msgspec.Struct, array_like=True, omit_defaults=True, frozen=True, gc=False):
    """One thing that one user did. Absent text is empty.

    Redis holds these as MessagePack arrays, so the order of fields is part of its format.
    """

    time: int
    """Microseconds since 1970. Negative when there is no time: see NOW and UNTIMED."""
    item_id: str = ""
    type: str = VIEW
    query: str = ""
    event_id: str = ""
    anonymous_id: str = ""
    value: float | None = None
    context: str = ""
    """As `domain.context.encode_context` writes it."""
    order_id: str = ""
    line: int = 0
    """For a line of an order, its place among those of its item, from 1; in a return, from -1."""
    quantity: float | None = None
    """None means one."""
    price: float | None = None
    list_id: str = ""

    @property
    def retry_id(self) -> str:
        """The id by which a retry is known, whatever its time. Empty if it has none."""
        return self.order_id if self.line else self.event_id

    @property
    def timestamp(self) -> datetime | None:
        return EPOCH + timedelta(microseconds=self.time) if self.time >= 0 else None

    @property
    def is_interest(self) -> bool:
        return role_of(self.type, self.value) == "interest"


_remembered = EventTypes()


def use_event_types(remembered: EventTypes) -> None:
    """Make a home's stored event types the ones that this process uses."""
    global _remembered
    if remembered != _remembered:
        _remembered = remembered
        meaning.cache_clear()
        role_of.cache_clear()
        lifts_hide.cache_clear()


def event_types() -> EventTypes:
    """The event types in force: the home's, overridden by INTENTLY_EVENT_TYPES if that is set."""
    if "event_types" in limits().model_fields_set:
        return _remembered.model_copy(update={"chosen": limits().event_types})
    return _remembered


@lru_cache(4_096)
def meaning(event_type: str) -> EventType:
    """Look up an event type's role, weight and rating threshold by its name."""
    return event_types().meaning(event_type)


@lru_cache(4_096)
def role_of(event_type: str, value: float | None) -> Role:
    """An event's role. An interest with a value below its type's threshold is only `seen`."""
    role, min_value = meaning(event_type).role, meaning(event_type).min_value
    is_low = value is not None and min_value is not None and value < min_value
    return "seen" if role == "interest" and is_low else role


@lru_cache(4_096)
def lifts_hide(event_type: str, value: float | None) -> bool:
    """Whether an event ends an earlier hide: it asks for the item again, or undoes a negative."""
    role = role_of(event_type, value)
    if role != "interest":
        return role != "hide" and undoes_hide(event_type)
    is_rated = value is not None and event_types().is_rating(event_type)
    is_heavy = meaning(event_type).weight > 1
    return is_rated or is_heavy or asks_for_item(event_type) or undoes_hide(event_type)


def shard_of(user_id: str) -> int:
    return zlib.crc32(user_id.encode()) % SHARDS


def parse_time(value: str | float) -> int:
    """Read one of TIME_FORMS as microseconds since 1970. A time without a zone is in UTC."""
    text = re.sub(COMPACT_DATE, r"\1-\2-\3", str(value))
    try:
        time = _from_number(float(text))
    except ValueError:
        time = _from_iso(text)
    if not 0 <= time < LAST_TIME:
        raise ValueError(f"must be between 1970 and 2200, given as {TIME_FORMS}")
    return round(time)


def _from_number(number: float) -> float:
    return next((number * unit for bound, unit in EPOCH_UNITS if number < bound), number)


def _from_iso(text: str) -> int:
    try:
        moment = datetime.fromisoformat(text.removesuffix(" UTC"))
    except ValueError:
        raise ValueError(f"must be {TIME_FORMS}") from None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1)
