"""Event types: the role and weight of each, from the settings or guessed from its name."""

import re
from typing import Annotated, Any, Final, Literal

from pydantic import AfterValidator, BaseModel, Field, FiniteFloat, model_validator

Role = Literal["interest", "seen", "hide", "ignore"]
"""How an event is used. `interest` is positive feedback, which steers lists and is trained on.
`seen` only counts for `exclude_seen`. `hide` keeps the item from that user. `ignore` is only
archived."""
OTHER: Final = "*"
"""The key in INTENTLY_EVENT_TYPES for every type that has no other setting or usual role."""


def _whole_name(words: str) -> str:
    """A pattern for words too short to match inside a name, as `ping` is inside `shopping`. They
    match only with nothing around them but the usual nouns."""
    nouns = "(?:product|item|order|purchase|line|content|post|article|video|track|song|card|list"
    nouns += "|page|user|customer|recommendation|event|request(?:ed)?|created|completed|partial|s)*"
    return f"^{nouns}(?:{words}){nouns}$"


_USUAL_ROLES: Final[tuple[tuple[Role, str], ...]] = (
    # Taking back a negative signal.
    ("ignore", "un(?:dislike|hid|block)|(?:cancel|remov).*(?:return|dislike)|returncancel"),
    ("hide", "refund|chargeback|dislike|thumbs?down|downvote|notinterested|notforme"),
    (
        "hide",
        _whole_name("return(?:ed)?|cancel(?:l?ed|l?ation)?|void(?:ed)?|hid(?:e|den)|block(?:ed)?"),
    ),
    ("seen", "unlike|unfavou?rite|unfollow|unsubscri|unsave|unbookmark|cancel|skip|dismiss"),
    # What was merely on the screen, and tidying a basket.
    ("ignore", "impression|view(?:ed)?(?:item|product)?list|listview|remov|delet|heartbeat"),
    ("ignore", "view(?:ed)?promo|promo(?:tion)?view"),
    ("ignore", _whole_name("identify|shown|displayed|expos(?:ed|ure)|rendered|served|ping")),
)
"""The first pattern that is found in a type's `bare_name` gives its role."""
_RATING: Final = re.compile(_whole_name("rate|rated|rating|review|reviewed"))


class EventType(BaseModel, frozen=True, extra="forbid"):
    role: Role = "interest"
    weight: Annotated[float, Field(gt=0, le=1000)] = 1.0
    """The event's weight in the training loss and in trending counts."""
    min_value: FiniteFloat | None = None
    """An `interest` with a lower `value` counts only as `seen`."""

    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, given: Any) -> Any:
        if isinstance(given, dict | EventType):
            return given
        return {"role" if isinstance(given, str) else "weight": given}

    def __str__(self) -> str:
        if self.role != "interest":
            return self.role
        low = "" if self.min_value is None else f", merely seen below {self.min_value:g}"
        return f"interest of weight {self.weight:g}{low}"


def _in_lower_case(given: dict[str, EventType]) -> dict[str, EventType]:
    return {name.lower(): event_type for name, event_type in given.items()}


ChosenTypes = Annotated[dict[str, EventType], AfterValidator(_in_lower_case)]


class EventTypes(BaseModel, frozen=True):
    """The event type settings that a home stores in its archive's manifest."""

    chosen: dict[str, EventType] = {}
    """The last INTENTLY_EVENT_TYPES that the home was given."""
    rated: list[str] = []
    """The types that a file gave with a column of ratings."""
    rating_threshold: float | None = None
    """A lower rating counts only as `seen`, unless its type has a `min_value`."""

    def meaning(self, event_type: str) -> EventType:
        """Resolve a type's name: to its setting, in any spelling, or else to its usual role."""
        name, chosen = bare_name(event_type), self.chosen
        alike = (chosen[other] for other in chosen if name and bare_name(other) == name)
        if (resolved := chosen.get(event_type) or next(alike, None)) is None:
            role = usual_role(event_type)
            resolved = EventType(role=role) if role else chosen.get(OTHER, EventType())
        if resolved.min_value is None and self.is_rating(event_type):
            return resolved.model_copy(update={"min_value": self.rating_threshold})
        return resolved

    def is_rating(self, event_type: str) -> bool:
        """Whether the `value` of such an event is a rating."""
        return event_type in self.rated or bool(_RATING.search(bare_name(event_type)))


def usual_role(event_type: str) -> Role | None:
    """The role that a type's name suggests, unless that is an interest."""
    name = bare_name(event_type)
    return next((role for role, pattern in _USUAL_ROLES if re.search(pattern, name)), None)


def asks_for_item(event_type: str) -> bool:
    """Whether a type's name is that of a deliberate interest, such as a purchase."""
    words = "purchased?|buy|order|checkout|transaction|addto(?:cart|wishlist)|like|favou?rite"
    words += "|save|follow|subscribe|play|watch"
    return bool(re.search(_whole_name(words), bare_name(event_type)))


def undoes_hide(event_type: str) -> bool:
    """Whether a type's name takes back a negative signal."""
    return bool(re.search(f"undodislike|{_USUAL_ROLES[0][1]}", bare_name(event_type)))


def bare_name(event_type: str) -> str:
    """A type's letters and digits, which `Product Removed` and `product_removed` share."""
    return re.sub(r"[\W_]", "", event_type.lower())
