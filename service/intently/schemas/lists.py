"""Requests for lists, and their answers."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    PlainValidator,
    StrictBool,
    model_validator,
)
from pydantic_core import from_json

from intently.config.settings import within_limit
from intently.domain.filters import Filter, parse_filter
from intently.schemas.events import HistoryStep
from intently.schemas.fields import Body, ContextJson, Id, Ids, Query, at_most


def _k(k: int) -> int:
    within_limit(k, "max_k")
    return k


def _json(text: str) -> Any:
    try:
        return from_json(text)
    except ValueError as error:
        raise ValueError(f"must be JSON, but has this fault: {error}") from None


def _json_array(texts: list[str]) -> list[Any]:
    """Each text is one element, or an array of them."""
    values = map(_json, texts)
    return [part for value in values for part in (value if isinstance(value, list) else [value])]


def _truth_or_types(texts: list[str]) -> Any:
    word = " ".join(texts).lower() or "true"
    return word in {"true", "1", "yes"} or (word != "false" and texts)


def _filled(query: str) -> str:
    if not query:
        raise ValueError("is empty; give the words to search for")
    return query


K = Annotated[int, Field(ge=1), AfterValidator(_k)]
Days = Annotated[float, Field(gt=0, le=36_500)]
FilterJson = Annotated[Filter, PlainValidator(parse_filter, json_schema_input_type=dict[str, Any])]
Caps = Annotated[dict[str, Annotated[int, Field(ge=1)]], at_most("max_filter_tests")]


class Boost(Body):
    filter: FilterJson
    factor: Annotated[float, Field(ge=1e-6, le=1e6)]
    """Multiplies the scores of the items that pass the filter."""


Boosts = Annotated[list[Boost], at_most("max_boosts")]


class ListOptions(Body):
    """The options of every list. The engine reads them as they are."""

    k: K = 10
    """How many items."""
    exclude: Ids = Field(default_factory=list)
    """Items to leave out, such as those of earlier pages."""
    exclude_seen: StrictBool | Ids = True
    """Leave out the user's items: all, none, or those with events of these types."""
    filter: FilterJson = Field(default_factory=tuple)
    """Conditions on item fields, such as `{"categories": "Shoes", "price": {"lte": 50}}`."""
    boost: Boosts = Field(default_factory=list)
    max_per: Caps = Field(default_factory=dict)
    """Most items for each value of a field, such as `{"brand": 2}`."""
    fields: Annotated[list[str], at_most("max_filter_tests")] = Field(default_factory=list)
    """Item fields to return."""
    only_seen: StrictBool | Ids = False
    """List only the user's items: all, or those with events of these types, such as `purchase`."""
    context: ContextJson = Field(default_factory=dict)
    """Facts about the visit, such as `{"country": "DE"}`. They override the user's newest."""
    diversity: Annotated[float, Field(ge=0, le=1)] = 0
    """Trades score for variety, so that each of the user's interests gets about its share."""

    @model_validator(mode="after")
    def _leaves_something(self) -> Self:
        if self.only_seen and self.exclude_seen is True:
            self.exclude_seen = False
        return self


class TextOptions(ListOptions):
    """The list options whose text, in a query string or a command line, differs from their JSON."""

    exclude_seen: Annotated[Ids, AfterValidator(_truth_or_types)] = Field([], validate_default=True)
    """`true` (the default), `false`, or an event type; repeat it for several types."""
    filter: Annotated[FilterJson, BeforeValidator(_json, str)] = Field(default_factory=tuple)
    """JSON, such as `{"categories": "Shoes", "price": {"lte": 50}}`."""
    boost: Annotated[Boosts, BeforeValidator(_json_array, list[str])] = Field(default_factory=list)
    """JSON, such as `{"filter": {"brand": "Acme"}, "factor": 1.5}`; repeatable."""
    max_per: Annotated[Caps, BeforeValidator(_json, str)] = Field(default_factory=dict)
    """JSON, such as `{"brand": 2}`."""
    only_seen: Annotated[Ids, AfterValidator(_truth_or_types)] = Field(
        ["false"], validate_default=True
    )
    """`true`, `false` (the default), or an event type; repeat it for several types."""
    context: Annotated[ContextJson, BeforeValidator(_json, str)] = Field(default_factory=dict)
    """JSON, such as `{"country": "DE"}`."""


class SimilarOptions(TextOptions):
    user_id: Id | None = None
    """Whose seen and hidden items to leave out."""


class Span(Body):
    """Which events make an item popular."""

    type: Id | None = None
    """Count only events of this type, such as `purchase`."""
    days: Days | None = None
    """Count only so many days, back from the newest events. If absent, what is trending."""


class PopularRequest(ListOptions, Span):
    user_id: Id | None = None
    """Whose seen and hidden items to leave out."""


class PopularOptions(TextOptions, PopularRequest):
    pass


class TogetherRequest(ListOptions):
    items: Annotated[Ids, Field(min_length=1)]
    """A product, or a whole basket, in any order."""
    user_id: Id | None = None
    """Whose seen and hidden items to leave out."""


class UserRequest(ListOptions):
    user_id: Id | None = None
    history: Annotated[list[HistoryStep], Field(fail_fast=True), at_most("max_batch")] | None = None
    """Item ids or events, oldest first. They follow the user's own, and are not stored."""


class ListRequest(UserRequest):
    @model_validator(mode="after")
    def _has_a_subject(self) -> Self:
        if self.user_id is None and self.history is None:
            raise ValueError("give user_id, history or both")
        return self


class SearchRequest(UserRequest):
    query: Annotated[Query, AfterValidator(_filled), Field(json_schema_extra={"minLength": 1})]
    exclude_seen: StrictBool | Ids = False
    """Leave out the user's items: all and the hidden ones, none, or those of these event types."""


class RerankRequest(UserRequest):
    items: Ids
    """The candidates."""
    query: Query | None = None
    """Items that match more of it come first."""
    k: K = Field(default_factory=lambda: 2**31)
    """How many items; all of them if absent."""
    exclude_seen: StrictBool | Ids = False
    """Leave out the user's items: all, none, or those with events of these types."""


class BatchOptions(ListOptions, Span):
    """The options of batch output."""

    route: Literal["recommendations", "together", "popular"] = "recommendations"
    """The kind of list. `together` is for each user's newest order, or else their newest item."""
    reasons: bool = False
    """Add the column `because`."""
    active_days: Days | None = None
    """Leave out users with no interest in so many days, back from the newest events."""

    @model_validator(mode="after")
    def _counts_only_popular(self) -> Self:
        if (self.type or self.days) and self.route != "popular":
            raise ValueError("type and days count only if the route is popular")
        return self


class BatchText(TextOptions, BatchOptions):
    pass


class ListItem(BaseModel, use_attribute_docstrings=True):
    item_id: str
    score: float
    """Above 0. It depends on the history and the item, not on the rest of the list."""
    intent: int | None
    """Which of the user's intents found the item. Null in a fallback."""
    because: list[str]
    """The items of the history that did most for the score, the strongest first."""
    because_query: str | None = None
    """A search of the history, if it is among the strongest reasons."""
    fields: dict[str, Any] | None = None
    """The item fields that were asked for."""


class Served(BaseModel, use_attribute_docstrings=True):
    strategy: str
    """`personal`; or else `trending`, `popular`, `relevance`, `similar` or `together`."""
    degraded: bool
    """True if Redis is down or being filled, so stored events and item changes may be missing."""
    model: str
    request_id: str
    warnings: list[str] = Field(default_factory=list, exclude_if=lambda warnings: not warnings)
    """Options that are probably mistakes. Absent if there are none."""


class ItemList(Served):
    items: list[ListItem]


class Shelf(BaseModel, use_attribute_docstrings=True):
    label: str
    weight: float
    """The interest's share of the user's recent attention. A user's weights sum to 1."""
    items: list[ListItem]


class Shelves(Served):
    intents: list[Shelf]
