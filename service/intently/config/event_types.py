"""Event types: the role and weight of each, from the settings or guessed from its name."""

from collections.abc import Iterable
from typing import Annotated, Any, Final, Self

from pydantic import AfterValidator, BaseModel, Field, FiniteFloat, model_validator

from intently.config.type_names import Role as Role
from intently.config.type_names import bare_name as bare_name
from intently.config.type_names import names_a_rating
from intently.config.type_names import usual_role as usual_role

OTHER: Final = "*"
"""The key in INTENTLY_EVENT_TYPES for every type that has no other setting or usual role."""
NO_IMPORT: Final = 0
"""The import number for a file that added nothing, and so cannot be undone."""
_PROVISIONAL_THRESHOLD: Final = 3.0
"""The middle of five stars, which is assumed until a type's scale is known."""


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
    rated: dict[int, list[str]] = {}
    """The types that came with a column of ratings, by the number of their import."""
    rating_thresholds: dict[str, float | None] = {}
    """By type, the rating below which an event is only `seen`, unless the type has a `min_value`.
    None if its ratings look like counts."""

    def meaning(self, event_type: str) -> EventType:
        """Resolve a type's name: to its setting, in any spelling, or else to its usual role."""
        name, chosen = bare_name(event_type), self.chosen
        alike = (chosen[other] for other in chosen if name and bare_name(other) == name)
        if (resolved := chosen.get(event_type) or next(alike, None)) is None:
            role = usual_role(event_type)
            resolved = EventType(role=role) if role else chosen.get(OTHER, EventType())
        if resolved.min_value is None and self.is_rating(event_type):
            threshold = self.rating_thresholds.get(event_type, _PROVISIONAL_THRESHOLD)
            return resolved.model_copy(update={"min_value": threshold})
        return resolved

    def is_rating(self, event_type: str) -> bool:
        """Whether the `value` of such an event is a rating."""
        return self.is_rated_in_a_file(event_type) or names_a_rating(event_type)

    def is_rated_in_a_file(self, event_type: str) -> bool:
        return any(event_type in names for names in self.rated.values())

    def with_rated(self, names: Iterable[str], imported: int) -> Self:
        """Return a copy in which an import gave these types with ratings."""
        if imported == NO_IMPORT:  # A repeated file must not outlast the undoing of its import.
            names = (name for name in names if not self.is_rated_in_a_file(name))
        merged = sorted({*self.rated.get(imported, ()), *names})
        rated = self.rated | {imported: merged} if merged else self.rated
        return self.model_copy(update={"rated": rated})

    def without_import(self, imported: int) -> Self:
        """Return a copy that has forgotten which types an import gave with ratings."""
        rated = {number: names for number, names in self.rated.items() if number != imported}
        return self.model_copy(update={"rated": rated})
