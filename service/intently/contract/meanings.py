"""What each type of event means."""

from typing import Annotated, Any, Final, Literal

from pydantic import AfterValidator, BaseModel, Field, FiniteFloat, model_validator

Role = Literal["interest", "seen", "hide", "ignore"]
"""An interest steers lists and is learnt. What is merely seen only counts for `exclude_seen`.
A hidden item is never offered to that user again. An ignored event is archived, and no more."""
OTHER: Final = "*"


class Meaning(BaseModel, frozen=True, extra="forbid"):
    role: Role = "interest"
    weight: Annotated[float, Field(gt=0, le=1000)] = 1.0
    """How much predicting such an event counts in training, and the event in trending."""
    min_value: FiniteFloat | None = None
    """An interest with a lower `value` is merely seen."""

    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, given: Any) -> Any:
        if isinstance(given, dict | Meaning):
            return given
        return {"role" if isinstance(given, str) else "weight": given}

    def __str__(self) -> str:
        if self.role != "interest":
            return self.role
        low = "" if self.min_value is None else f", merely seen below {self.min_value:g}"
        return f"interest of weight {self.weight:g}{low}"


_DEFAULTS: Final = {
    OTHER: Meaning(),
    **dict.fromkeys(("dislike", "return"), Meaning(role="hide")),
    **dict.fromkeys(("impression", "remove_from_cart", "identify"), Meaning(role="ignore")),
}


def _over_defaults(given: dict[str, Meaning]) -> dict[str, Meaning]:
    return _DEFAULTS | {name.lower(): meaning for name, meaning in given.items()}


Meanings = Annotated[dict[str, Meaning], AfterValidator(_over_defaults)]
