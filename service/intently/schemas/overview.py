"""What a server holds, in brief, for someone who is finding their way around it."""

from pydantic import BaseModel


class Catalogue(BaseModel, use_attribute_docstrings=True):
    available: int
    """How many items can be recommended."""
    fields: dict[str, int]
    """How many items have each field, the commonest first."""


class User(BaseModel, use_attribute_docstrings=True):
    user_id: str
    events: int
    """In the stored history."""


class Users(BaseModel):
    users: list[User]
