"""The bodies that hold events."""

import hashlib
import time
from datetime import datetime
from typing import Annotated, Any, Final, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    FiniteFloat,
    model_validator,
)

from intently.domain.context import decode_context, encode_context
from intently.domain.events import (
    IDENTIFY,
    MOST_AHEAD,
    NOW,
    PLACEHOLDERS,
    RATE,
    SEARCH,
    SECOND,
    TIME_FORMS,
    VIEW,
    Event,
    event_types,
)
from intently.domain.orders import type_and_sign
from intently.schemas.fields import Body, ContextJson, Id, Query, Time, as_array, at_most
from intently.util.slices import pause

_MOST: Final = 1e15
"""Bounds a quantity and a price, so that sums of their products stay finite."""


def _no_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


Amount = Annotated[float, Field(le=_MOST, allow_inf_nan=False), BeforeValidator(_no_boolean)]
OptionalId = Annotated[Id | None, AfterValidator(lambda id: None if id in PLACEHOLDERS else id)]


def _as_step(value: Any) -> Any:
    pause()
    return value if isinstance(value, dict | BaseModel) else {"item_id": value}


class HistoryEvent(Body):
    item_id: Id | None = None
    """The item. Needed, except in a search without a click and in an `identify`."""
    type: Annotated[Id, AfterValidator(str.lower)] | None = None
    """The event type, `view` if absent. Case does not count."""
    timestamp: Time | None = Field(
        None, description=f"{TIME_FORMS}. The server's, if absent or over a day ahead."
    )
    query: Query | None = None
    """What a `search` looked for."""
    event_id: OptionalId = None
    """Makes the event safe to send again: a user's id counts once for each item."""
    user_id: OptionalId = None
    anonymous_id: OptionalId = None
    """A visitor's id, used if `user_id` is absent. With both, the visitor is stitched to the
    user."""
    value: FiniteFloat | None = None
    """A rating or an amount."""
    rating: FiniteFloat | None = None
    """A `value` that is a rating. With no `type`, it is of the type that holds ratings."""
    order_id: OptionalId = None
    """Lines that share it are one order. With no `type`, such a line is a `purchase`."""
    quantity: Annotated[Amount, Field(ge=-_MOST)] | None = None
    """Units, 1 if absent. A negative quantity is a return."""
    price: Annotated[Amount, Field(ge=0)] | None = None
    """The price of one unit."""
    context: ContextJson | None = None
    """A few short values, such as `{"country": "DE", "device": "mobile"}`."""
    list_id: Id | None = None
    """The list in which the item was chosen."""

    @model_validator(mode="after")
    def _has_a_subject(self) -> Self:
        if self.type == SEARCH and not self.query:
            raise ValueError("a search needs a query")
        if self.type not in {SEARCH, IDENTIFY} and not self.item_id:
            raise ValueError("item_id is missing; every event but a search or identify needs one")
        if self.value is not None and self.rating is not None:
            raise ValueError("give value or rating, not both")
        return self

    def event(self) -> Event:
        moment, event_id = NOW if self.timestamp is None else self.timestamp, self.event_id
        if moment > time.time() * SECOND + MOST_AHEAD:
            # The event gets the server's time, so it needs an id to deduplicate a retry.
            content = repr((moment, self.item_id, self.type, self.query)).encode()
            moment, event_id = NOW, event_id or hashlib.sha256(content).hexdigest()[:32]
        event_type, sign = self.type, 0
        if self.rating is not None and not event_type:
            event_type = VIEW if event_types().is_rating(VIEW) else RATE
        if self.order_id or self.quantity:
            is_negative = (self.quantity or 0) < 0
            event_type, sign = type_and_sign(event_type, bool(self.order_id), is_negative)
        return Event(
            moment,
            self.item_id or "",
            event_type or VIEW,
            self.query or "",
            event_id or "",
            "" if self.anonymous_id == self.user_id else self.anonymous_id or "",
            self.value if self.rating is None else self.rating,
            encode_context(self.context) if self.context else "",
            self.order_id or "",
            sign,
            self.quantity,
            self.price,
            self.list_id or "",
        )


class PostedEvent(HistoryEvent):
    @model_validator(mode="after")
    def _has_a_user(self) -> Self:
        if not self.user:
            raise ValueError(
                "user_id is missing, or a placeholder such as null; give it, or an anonymous_id"
            )
        return self

    @property
    def user(self) -> str:
        return self.user_id or self.anonymous_id or ""


PostedEvents = Annotated[
    list[PostedEvent],
    Field(fail_fast=True),
    at_most("max_batch"),
    BeforeValidator(as_array, json_schema_input_type=PostedEvent | list[PostedEvent]),
]
HistoryStep = Annotated[
    HistoryEvent, BeforeValidator(_as_step, json_schema_input_type=str | int | HistoryEvent)
]


class PostOptions(BaseModel, use_attribute_docstrings=True):
    layout: str | None = None
    """The sender whose webhook the body is, such as `segment`."""


class Receipt(BaseModel):
    accepted: int
    duplicates: int
    ignored: int | None = Field(None, exclude_if=lambda ignored: ignored is None)
    """From a webhook, how many messages gave no event."""


class StoredEvent(BaseModel):
    user_id: str
    item_id: str | None
    type: str
    timestamp: datetime | None
    query: str | None
    event_id: str | None
    anonymous_id: str | None
    value: float | None
    order_id: str | None
    quantity: float | None
    price: float | None
    context: dict[str, str] | None
    list_id: str | None

    @classmethod
    def of(cls, user_id: str, event: Event) -> Self:
        return cls(
            user_id=user_id,
            item_id=event.item_id or None,
            type=event.type,
            timestamp=event.timestamp,
            query=event.query or None,
            event_id=event.event_id or None,
            anonymous_id=event.anonymous_id or None,
            value=event.value,
            order_id=event.order_id or None,
            quantity=1 if event.line and event.quantity is None else event.quantity,
            price=event.price,
            context={**decode_context(event.context)} or None,
            list_id=event.list_id or None,
        )


class UserEvents(BaseModel):
    events: list[StoredEvent]
