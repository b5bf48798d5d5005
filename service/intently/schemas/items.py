"""The bodies that hold items."""

from typing import Annotated, Self

import msgspec
from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    StrictBool,
    model_validator,
)

from intently.config.settings import within_limit
from intently.domain.items import Item
from intently.schemas.fields import Id, as_array, at_most


class ItemFields(BaseModel, extra="allow", use_attribute_docstrings=True):
    """An item's fields. Any others are attributes, each with one value or an array."""

    title: str | None = None
    description: str | None = None
    available: StrictBool | None = None
    """Whether the item may be recommended. True if absent."""
    group_id: Id | None = None
    """Items that share it are variants: a list shows one, and having seen one counts for all."""

    @model_validator(mode="after")
    def _can_be_stored(self) -> Self:
        within_limit(len(text := msgspec.json.encode(self.given())), "max_item_bytes")
        msgspec.json.decode(text)  # Refuses values that pydantic takes, such as a huge number.
        return self

    def given(self) -> Item:
        return self.model_dump(exclude_unset=True, exclude={"item_id"})


class ItemPatch(ItemFields):
    """The fields to change. Null removes one."""

    item_id: Id | None = None


class PostedItem(ItemFields):
    item_id: Id


PostedItems = Annotated[
    list[PostedItem],
    Field(fail_fast=True),
    at_most("max_batch"),
    BeforeValidator(as_array, json_schema_input_type=PostedItem | list[PostedItem]),
]


class Accepted(BaseModel):
    accepted: int
