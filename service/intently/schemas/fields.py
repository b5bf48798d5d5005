"""The validated field types that all bodies are made of."""

from numbers import Integral
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    PlainValidator,
)

from intently.config.settings import within_limit
from intently.domain.context import Context, parse_context
from intently.domain.events import parse_time
from intently.util.slices import pause


def _id(value: Any) -> str:
    pause()
    is_number = type(value) not in (str, bool) and isinstance(value, Integral)
    text = str(value) if is_number else value
    if not isinstance(text, str) or not text:
        raise ValueError("must be text that is not empty, or an integer")
    within_limit(len(text.encode()), "max_id_bytes")
    return text


def _query(text: str) -> str:
    within_limit(len(text), "max_query_chars")
    return text.strip()


def at_most(setting: str) -> BeforeValidator:
    """A validator that limits an array's or an object's length before any entry is validated."""

    def counted(values: Any) -> Any:
        if isinstance(values, list | dict):
            within_limit(len(values), setting)
        return values

    return BeforeValidator(counted)


def as_array(value: Any) -> Any:
    return [value] if isinstance(value, dict) else value


Id = Annotated[str, PlainValidator(_id, json_schema_input_type=str | int)]
Ids = Annotated[list[Id], Field(fail_fast=True), at_most("max_batch")]
Query = Annotated[str, AfterValidator(_query)]
ContextJson = Annotated[
    Context, PlainValidator(parse_context, json_schema_input_type=dict[str, str | float | bool])
]
Time = Annotated[int, PlainValidator(parse_time, json_schema_input_type=str | float)]


class Body(BaseModel, extra="forbid", use_attribute_docstrings=True):
    pass
