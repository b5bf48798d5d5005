"""The bodies of HTTP requests and answers."""

from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    Field,
    FiniteFloat,
    PlainValidator,
    StrictBool,
    model_validator,
)

from intently.contract.events import IDENTIFY, NOW, SEARCH, TIME_FORMS, VIEW, Event, parse_time
from intently.contract.settings import within_limit


def _id(value: Any) -> str:
    text = str(value) if type(value) is int else value
    if not isinstance(text, str) or not text:
        raise ValueError("must be text that is not empty, or an integer")
    within_limit(len(text.encode()), "max_id_bytes")
    return text


def _query(text: str) -> str:
    within_limit(len(text), "max_query_chars")
    return text.strip()


def _k(k: int) -> int:
    within_limit(k, "max_k")
    return k


def _few_enough(values: Any) -> Any:
    if isinstance(values, list):
        within_limit(len(values), "max_batch")
    return values


def _as_events(value: Any) -> Any:
    return _few_enough([value] if isinstance(value, dict) else value)


def _as_step(value: Any) -> Any:
    return value if isinstance(value, dict | BaseModel) else {"item_id": value}


Id = Annotated[str, PlainValidator(_id, json_schema_input_type=str | int)]
Ids = Annotated[list[Id], BeforeValidator(_few_enough)]
Time = Annotated[int, PlainValidator(parse_time, json_schema_input_type=str | float)]


class Body(BaseModel, extra="forbid", use_attribute_docstrings=True):
    pass


class HistoryEvent(Body):
    item_id: Id | None = None
    """Needed, except in a search without a click and in an `identify`."""
    type: Annotated[Id, AfterValidator(str.lower)] | None = None
    """`view` if absent. Case does not count."""
    timestamp: Time | None = Field(None, description=f"{TIME_FORMS}. The server's, if absent.")
    query: Annotated[str, AfterValidator(_query)] | None = None
    """What a `search` looked for."""
    event_id: Id | None = None
    """Makes the event safe to send again: a user's id counts once."""
    user_id: Id | None = None
    anonymous_id: Id | None = None
    """Stands in for `user_id` when that is absent."""
    value: FiniteFloat | None = Field(None, validation_alias=AliasChoices("value", "rating"))
    """A rating or an amount, kept in the archive."""

    @model_validator(mode="after")
    def _has_a_subject(self) -> Self:
        if self.type == SEARCH and not self.query:
            raise ValueError("a search needs a query")
        if self.type not in {SEARCH, IDENTIFY} and not self.item_id:
            raise ValueError("item_id is missing; every event but a search or identify needs one")
        return self

    def event(self) -> Event:
        return Event(
            NOW if self.timestamp is None else self.timestamp,
            self.item_id or "",
            self.type or VIEW,
            self.query or "",
            self.event_id or "",
            self.anonymous_id or "",
            self.value,
        )


class PostedEvent(HistoryEvent):
    @model_validator(mode="after")
    def _has_a_user(self) -> Self:
        if not self.user:
            raise ValueError("user_id is missing; give it, or an anonymous_id")
        return self

    @property
    def user(self) -> str:
        return self.user_id or self.anonymous_id or ""


PostedEvents = Annotated[
    list[PostedEvent],
    BeforeValidator(_as_events, json_schema_input_type=PostedEvent | list[PostedEvent]),
]
HistoryStep = Annotated[
    HistoryEvent, BeforeValidator(_as_step, json_schema_input_type=str | int | HistoryEvent)
]


class ListOptions(Body):
    k: Annotated[int, Field(ge=1), AfterValidator(_k)] = 10
    """How many items."""
    exclude: Ids = Field(default_factory=list)
    """Items to leave out, such as those of earlier pages."""
    exclude_seen: StrictBool | Ids = True
    """Leave out the user's items: all, none, or those with events of these types."""

    def seen(self) -> bool | list[str]:
        return self.exclude_seen


class TextOptions(ListOptions):
    """The list options as a query string or a command line gives them."""

    exclude_seen: Ids = Field(default_factory=list)
    """`true` (the default), `false`, or an event type; repeat it for several types."""

    def seen(self) -> bool | list[str]:
        word = " ".join(self.exclude_seen).lower() or "true"
        return word == "true" if word in {"true", "false"} else self.exclude_seen


class ListRequest(ListOptions):
    user_id: Id | None = None
    history: Annotated[list[HistoryStep], BeforeValidator(_few_enough)] | None = None
    """Item ids or events, oldest first. They follow the user's own, and are not stored."""

    @model_validator(mode="after")
    def _has_a_subject(self) -> Self:
        if self.user_id is None and self.history is None:
            raise ValueError("give user_id, history or both")
        return self


class ListItem(BaseModel, use_attribute_docstrings=True):
    item_id: str
    score: float
    """Above 0. Comparable within one list."""
    intent: int | None
    """Which of the user's intents found the item. Null in a fallback."""
    because: list[str]
    """The item of the history that this intent is anchored on."""


class ItemList(BaseModel, use_attribute_docstrings=True):
    items: list[ListItem]
    strategy: str
    """`personal`, or the fallback `trending`."""
    degraded: bool
    """True if the user's stored history could not be read."""
    model: str
    request_id: str


class Receipt(BaseModel):
    accepted: int
    duplicates: int


class StoredEvent(BaseModel):
    user_id: str
    item_id: str | None
    type: str
    timestamp: datetime | None
    query: str | None
    event_id: str | None
    anonymous_id: str | None
    value: float | None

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
        )


class UserEvents(BaseModel):
    events: list[StoredEvent]


class Health(BaseModel, use_attribute_docstrings=True):
    status: str
    """`ok`, `starting`, or `degraded` while Redis is down or being filled again."""
    model: str
    device: str
    redis: str
    """`ok`, `filling` or `down`."""


class FieldProblem(BaseModel):
    field: str
    message: str


class Problem(BaseModel):
    """RFC 9457 problem details."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[FieldProblem] = []
